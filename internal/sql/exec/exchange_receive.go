package exec

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// receiver reads the lanes that lead to a part, as task.Reader does a query's inputs.
//
// Where order matters, a poll notes the ends that the query's inputs have, and merges
// the rows that records before those ends led to. It takes a row only when every other
// lane has a later entry, or its sender has passed its end and the lane holds no more
// of what it had sent by then. That goes by the sender's count of entries and not by
// the lane's bounds, which on Kafka may show a commit later than the sender's state does.
//
// It stores, under the empty key and as varints, each lane's lanePlace.
type receiver struct {
	store store.Store
	part  catalog.Part
	lanes []*inLane
	// handle turns merged entries into a step. Calls overlap.
	handle func([]arrival) (task.Step, error)

	// These belong to the reader's goroutine.
	gathered  []arrival
	bytes     int
	rows      int64
	advanced  bool // Since the last step was queued.
	fruitless bool // The last poll took nothing, or had to give up.

	// These belong to the loop's.
	space   *space
	flow    *task.Flow
	applied []int64 // Nil if saved.
	trimmed time.Time
	trims   sync.WaitGroup
}

type arrival struct {
	*exchange
	entry []byte
}

// lanePlace is how far a lane has been taken.
type lanePlace struct {
	record  store.Offset // The last one that an entry was taken from.
	bytes   int          // Of its entries.
	entries int64        // In all.
}

// inLane is a partition of a repartition topic.
type inLane struct {
	*exchange
	at    store.Partition
	taken lanePlace

	// The rest of these fields are for merging.
	sender catalog.Part
	input  task.Input
	rank   int
	end    store.Offset // Of the sender's partition, for this poll.
	// passed is an offset before which the sender was seen to have finished all
	// records, and sent is how many entries the lane had by then.
	passed store.Offset
	sent   int64

	unread  store.Span
	next    func() (store.Block, error, bool) // Nil unless a read is open.
	stop    func()
	records store.Records // Loaded, and not yet begun.
	ahead   lanePlace     // After head.
	rest    []byte        // Of the record that head is in.
	head    []byte        // The next entry, or nil.
	entryHead
}

func (r *run) newReceiver(ctx context.Context, q *Persistent, flow *task.Flow) (*receiver, error) {
	c := &receiver{store: r.Store, part: q.Part, flow: flow, space: r.space(spaceReceiver)}
	for from, stage := range q.Split.Stages {
		if stage.To != q.Part.Stage {
			continue
		}
		for _, sender := range q.Split.PartsOf(from) {
			l := &inLane{exchange: r.exchanges[from], at: q.Split.Lane(sender, q.Part.Index), sender: sender, rank: len(c.lanes)}
			if c.lanes = append(c.lanes, l); !stage.Ordered {
				break
			}
			if l.input = r.scans[from].input; l.input.Table {
				l.rank -= len(q.Split.Stages) * store.MaxPartitions
			}
		}
	}
	stored, err := c.space.getNumbers(ctx)
	if err == nil && stored != nil && len(stored) != 3*len(c.lanes) {
		err = damaged("the place in a repartition topic", errCutShort)
	}
	for i := 0; err == nil && i < len(stored); i += 3 {
		l := c.lanes[i/3]
		l.taken = lanePlace{store.Offset(stored[i]), int(stored[i+1]), stored[i+2]}
		l.ahead, l.unread = l.taken, store.Span{Start: l.taken.record, End: l.taken.record}
	}
	return c, err
}

// errStalled ends a poll that a sender would hold up for long: one that fails, or
// waits for lookups. Its own status tells of that.
var errStalled = errors.New("a sender has stalled")

// Poll implements task.Worker.
func (c *receiver) Poll(ctx context.Context, q *task.Queue) error {
	defer func() {
		for _, l := range c.lanes {
			l.endRead()
		}
	}()
	c.fruitless = true
	err := c.noteEnds(ctx)
	if err == nil {
		err = c.merge(ctx, q)
	}
	stalled := errors.Is(err, errStalled)
	if err == nil || stalled {
		err = c.queue(ctx, q)
	}
	c.fruitless = c.fruitless || stalled
	return err
}

func (c *receiver) noteEnds(ctx context.Context) (err error) {
	var own, input []store.Span
	for _, l := range c.lanes {
		if l.sender.Index == 0 {
			if own, err = c.store.Bounds(ctx, l.at.Topic); err == nil && l.from.Ordered {
				input, err = c.store.Bounds(ctx, l.input.Topic)
			}
			if err != nil {
				return err
			}
		}
		if l.unread.End = own[l.at.Index].End; l.from.Ordered {
			l.end = input[l.sender.Index].End
		}
	}
	return nil
}

// laneHeap has the lane with the earliest head on top.
type laneHeap []*inLane

func (h laneHeap) Len() int      { return len(h) }
func (h laneHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h laneHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.input.First != b.input.First {
		return a.input.First
	}
	return a.order < b.order || a.order == b.order && a.rank < b.rank
}
func (h *laneHeap) Push(l any) { *h = append(*h, l.(*inLane)) }
func (h *laneHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (c *receiver) merge(ctx context.Context, q *task.Queue) error {
	var live laneHeap
	for _, l := range c.lanes {
		if more, err := c.await(ctx, q, l); err != nil {
			return err
		} else if more {
			heap.Push(&live, l)
		}
	}
	for len(live) > 0 {
		l := live[0]
		if l.flags&isPulse == 0 {
			c.gathered, c.bytes = append(c.gathered, arrival{l.exchange, l.head}), c.bytes+len(l.head)
		}
		if l.flags&(isPulse|isMark) == 0 {
			c.rows++
		}
		if l.taken, l.head, c.advanced = l.ahead, nil, true; len(c.gathered) == batchRows || c.bytes >= joinBatchBytes {
			if err := c.queue(ctx, q); err != nil {
				return err
			}
		}
		switch more, err := c.await(ctx, q, l); {
		case err != nil:
			return err
		case more:
			heap.Fix(&live, 0)
		default:
			heap.Pop(&live)
		}
	}
	return nil
}

// How long a receiver waits before it looks at a sender's state again.
const (
	firstLook   = 2 * time.Millisecond
	slowestLook = 100 * time.Millisecond
)

// await gives a lane its head, and reports whether that belongs to this poll.
func (c *receiver) await(ctx context.Context, q *task.Queue, l *inLane) (bool, error) {
	for look, stalled := time.Duration(0), false; ; look = min(max(2*look, firstLook), slowestLook) {
		switch err := l.advance(ctx, c.store); {
		case err != nil:
			return false, fmt.Errorf("read topic %s: %w", l.at.Topic, err)
		case l.head != nil:
			return !l.from.Ordered || l.offset < l.end, nil
		case !l.from.Ordered || l.complete():
			return false, nil
		case stalled:
			return false, errStalled
		}
		err := c.queue(ctx, q)
		if err == nil && look > 0 {
			err = c.waitAtMost(ctx, look, map[store.Partition]store.Offset{l.at: l.unread.Start})
		}
		if err == nil {
			stalled, err = c.lookAtSender(ctx, l)
		}
		if err != nil {
			return false, err
		}
	}
}

func (l *inLane) complete() bool { return l.passed >= l.end && l.taken.entries >= l.sent }

// lookAtSender learns how far a lane's sender has come, and then how far the lane has.
func (c *receiver) lookAtSender(ctx context.Context, l *inLane) (stalled bool, err error) {
	if l.passed < l.end {
		state, err := c.store.Peek(ctx, l.sender.Owner)
		if err != nil {
			return false, err
		}
		status, statusErr := task.StoredStatus(ctx, state)
		place, placeErr := task.LoadPlace(ctx, state)
		flow, flowErr := task.LoadFlow(ctx, state)
		input, err := c.store.Bounds(ctx, l.input.Topic)
		if err := errors.Join(statusErr, placeErr, flowErr, err); err != nil {
			return false, err
		}
		if !status.Unfinished {
			if l.passed = place.At(0, l.sender.Index, input[l.sender.Index]); flow.Sent != nil {
				l.sent = flow.Sent[c.part.Index]
			}
		}
		stalled = l.passed < l.end && (status.Unfinished || status.State == task.Failed)
	}
	if l.complete() {
		return false, nil
	}
	bounds, err := c.store.Bounds(ctx, l.at.Topic)
	if err == nil {
		l.unread.End = bounds[l.at.Index].End
	}
	return stalled, err
}

func (c *receiver) waitAtMost(ctx context.Context, d time.Duration, after map[store.Partition]store.Offset) error {
	limited, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	if err := c.store.Wait(limited, after); limited.Err() == nil {
		return err
	}
	return ctx.Err()
}

// advance sets the lane's head, unless it has one or there is none up to its known end.
func (l *inLane) advance(ctx context.Context, s store.Store) (err error) {
	for l.head == nil {
		switch {
		case len(l.rest) > 0:
			size := len(l.rest)
			if l.head, l.rest, err = cutSized(l.rest); err != nil {
				return damaged("a repartitioned row", err)
			}
			l.entryHead = (&unpacker{rest: l.head}).entryHead()
			l.ahead.bytes, l.ahead.entries = l.ahead.bytes+size-len(l.rest), l.ahead.entries+1
		case l.records.Len() > 0:
			if l.rest, err = entriesOf(l.records.Values.Bytes(0)); err != nil {
				return err
			}
			if offset := l.records.Offsets[0]; offset != l.ahead.record {
				l.ahead.record, l.ahead.bytes = offset, 0
			}
			l.rest, l.records = l.rest[min(l.ahead.bytes, len(l.rest)):], l.records.Slice(1, l.records.Len())
		case l.unread.Start < l.unread.End:
			if err := l.load(ctx, s); err != nil {
				return err
			}
		default:
			return nil
		}
	}
	return nil
}

func (l *inLane) load(ctx context.Context, s store.Store) error {
	if l.next == nil {
		l.next, l.stop = iter.Pull2(s.Read(ctx, l.at, l.unread))
	}
	block, err, ok := l.next()
	if !ok || err != nil {
		l.endRead()
		return err
	}
	l.unread.Start = block.Next
	l.records, err = block.Load()
	return err
}

func (l *inLane) endRead() {
	if l.next != nil {
		l.stop()
		l.next = nil
	}
}

// queue makes a step of the entries that were taken since the last.
func (c *receiver) queue(ctx context.Context, q *task.Queue) error {
	if !c.advanced {
		return nil
	}
	var place []int64
	var taken int64
	for _, l := range c.lanes {
		place, taken = append(place, int64(l.taken.record), int64(l.taken.bytes), l.taken.entries), taken+l.taken.entries
	}
	gathered, bytes, rows := c.gathered, c.bytes, c.rows
	c.gathered, c.bytes, c.rows, c.advanced, c.fruitless = make([]arrival, 0, len(gathered)), 0, 0, false, false
	return q.Go(ctx, bytes+bytesPerJoined*len(gathered), func() (task.Step, error) {
		work, err := c.handle(gathered)
		return func(ctx context.Context, tx *task.Tx) error {
			c.applied, c.flow.Taken = place, taken
			c.flow.TakenRows += rows
			tx.Counters.Read += rows
			return work(ctx, tx)
		}, err
	})
}

// Wait implements task.Worker.
func (c *receiver) Wait(ctx context.Context) error {
	after := map[store.Partition]store.Offset{}
	for _, l := range c.lanes {
		if l.head == nil {
			after[l.at] = l.unread.Start
		}
	}
	switch held := slices.ContainsFunc(c.lanes, func(l *inLane) bool { return l.head != nil }); {
	case !held:
		return c.store.Wait(ctx, after)
	case !c.fruitless:
		return nil
	}
	select {
	case <-time.After(slowestLook):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Flush implements task.Worker.
func (c *receiver) Flush(ctx context.Context, tx *task.Tx) error {
	if c.applied != nil {
		c.space.setNumbers(c.applied)
		c.trimAfter(ctx, tx)
		c.applied = nil
	}
	return nil
}

// trimInterval is the least time between two trims of a receiver's lanes.
const trimInterval = time.Minute

// trimAfter gives up what the commit leaves behind in the lanes, which no other part reads.
func (c *receiver) trimAfter(ctx context.Context, tx *task.Tx) {
	before := map[store.Partition]store.Offset{}
	for i, l := range c.lanes {
		if record := c.applied[3*i]; record > 0 {
			before[l.at] = store.Offset(record)
		}
	}
	if len(before) > 0 && time.Since(c.trimmed) >= trimInterval {
		c.trimmed = time.Now()
		tx.After(func() { c.trims.Go(func() { c.store.Trim(context.WithoutCancel(ctx), before) }) })
	}
}

// Close implements task.Worker.
func (c *receiver) Close() { c.trims.Wait() }
