package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// batchBytes is where a batch from a topic is full. One block of the store may exceed it.
const batchBytes = 4 << 20

var noteKey = []byte("note")

// RunPartition consumes the partition of a topic that has the owner's number, until ctx
// ends or as Config.Once says.
func RunPartition(ctx context.Context, c Config, s store.Store, topic string, owner store.Owner) error {
	r := &runner{Config: c}
	r.topic = &partition{runner: r, store: s, at: store.Partition{Topic: topic, Index: owner.Partition}}
	r.shard, r.rejects = r.topic, rejecter{r.topic.describe, r.topic.list}
	return r.run(ctx, owner, s)
}

// partition is a topic's partition as a Shard. A record's sequence number is its offset,
// and the checkpoint is kept as the task's place: the next offset to read.
type partition struct {
	runner *runner
	store  store.Store
	at     store.Partition

	place store.Offset // As it is stored, or unplaced.
	note  string
	// last is the last record that was read, and next where reading goes on. Offsets
	// between them hold nothing, as after the marker of a Kafka transaction.
	last Position
	next store.Offset

	ahead   chan fetched // Nil unless a read is under way.
	cancel  context.CancelFunc
	reading sync.WaitGroup
}

const unplaced store.Offset = -1

type fetched struct {
	Batch
	next store.Offset
	err  error
}

func (p *partition) open(ctx context.Context, state store.State) error {
	place, err := task.LoadPlace(ctx, state)
	if err != nil {
		return err
	}
	note, err := state.Get(ctx, noteKey)
	if err != nil {
		return err
	}
	p.place, p.note = place.At(0, p.at.Index, store.Span{Start: unplaced}), string(note[0])
	return nil
}

func (p *partition) ID() string { return fmt.Sprintf("shardId-%012d", p.at.Index) }

func (p *partition) Start() Position {
	if p.place <= 0 {
		return Position{Sequence: TrimHorizon}
	}
	return Position{Sequence: strconv.FormatInt(int64(p.place-1), 10)}
}

// following returns the offset to read after a position that a session has checked.
func (p *partition) following(position Position) store.Offset {
	switch offset, err := strconv.ParseInt(position.Sequence, 10, 64); {
	case position == p.last:
		return p.next
	case err != nil:
		return p.place
	default:
		return store.Offset(offset) + 1
	}
}

func (p *partition) Checkpoint(_ context.Context, position Position) error {
	return p.save(p.following(position))
}

func (p *partition) save(next store.Offset) error {
	place := task.Place{make([]store.Offset, p.at.Index+1)}
	place[0][p.at.Index] = next
	if err := p.runner.commit(func(tx *task.Tx) error { return place.WriteTo(&tx.State) }); err != nil {
		return err
	}
	p.place = next
	return nil
}

func (p *partition) setNote(note string) error {
	p.note = note
	return p.runner.commit(func(tx *task.Tx) error {
		tx.State.Set(noteKey, []byte(note))
		return nil
	})
}

func (p *partition) describe(r Record) task.Reject {
	offset, _ := strconv.ParseInt(r.Sequence, 10, 64) // It was made from one.
	return task.Reject{Position: task.Position(p.at.Topic, p.at.Index, store.Offset(offset))}
}

func (p *partition) list(all []task.Reject) error {
	return p.runner.commit(func(tx *task.Tx) error {
		tx.Reject(all...)
		return nil
	})
}

func (p *partition) Wait(ctx context.Context) error {
	return p.store.Wait(ctx, map[store.Partition]store.Offset{p.at: p.next})
}

// Read reads ahead, up to the end that the partition had when it last caught up.
func (p *partition) Read(ctx context.Context, after Position) (Batch, error) {
	if p.ahead == nil || after != p.last {
		if err := p.startReading(ctx, after); err != nil {
			return Batch{}, err
		}
	}
	var f fetched
	select {
	case f = <-p.ahead:
	case <-ctx.Done():
		return Batch{}, ctx.Err()
	}
	if f.err != nil || f.CaughtUp {
		p.stopReading()
	}
	if f.err != nil {
		return Batch{}, fmt.Errorf("read topic %s: %w", p.at.Topic, f.err)
	}
	saved := p.next == max(p.place, 0)
	if p.next = f.next; len(f.Records) > 0 {
		p.last = f.Records[len(f.Records)-1].Position
	} else if saved && f.next > max(p.place, 0) {
		// No processor will checkpoint past offsets without records, which would show as lag.
		return f.Batch, p.save(f.next)
	}
	return f.Batch, nil
}

func (p *partition) startReading(ctx context.Context, after Position) error {
	p.stopReading()
	bounds, err := p.store.Bounds(ctx, p.at.Topic)
	if err == nil && p.at.Index >= len(bounds) {
		err = store.ErrNoTopic
	}
	if err != nil {
		return fmt.Errorf("read topic %s: %w", p.at.Topic, err)
	}
	span, from := bounds[p.at.Index], p.following(after)
	switch advice := "To go on, use headwater reset " + p.runner.Name + " --to earliest"; {
	case from == unplaced:
		from = span.Start
	case from < span.Start:
		err = fmt.Errorf("its records from offset %d to %d were removed before they were consumed. %s", from, span.Start-1, advice)
	case from > span.End:
		err = fmt.Errorf("it ends at offset %d, before the checkpoint at %d, so it was made again or cut short. %s", span.End, from, advice)
	}
	if err != nil {
		return task.Permanent(fmt.Errorf("topic %s, partition %d: %w", p.at.Topic, p.at.Index, err))
	}
	ahead := make(chan fetched)
	ctx, p.cancel = context.WithCancel(p.runner.attempt)
	p.ahead, p.last, p.next = ahead, after, from
	p.reading.Go(func() {
		send := func(f fetched) error {
			select {
			case ahead <- f:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := p.fetch(ctx, store.Span{Start: from, End: span.End}, send); err != nil && !errors.Is(err, ctx.Err()) {
			_ = send(fetched{err: err}) // It fails only if nobody wants the error.
		}
	})
	return nil
}

func (p *partition) stopReading() {
	if p.ahead != nil {
		p.cancel()
		p.reading.Wait()
		p.ahead = nil
	}
}

// fetch sends the records of a span in batches, the last of which has caught up.
func (p *partition) fetch(ctx context.Context, span store.Span, send func(fetched) error) error {
	var records []Record
	if span.Start < span.End {
		bytes := 0
		for block, err := range p.store.Read(ctx, p.at, span) {
			if err != nil {
				return err
			}
			loaded, err := block.Load()
			if err != nil {
				return err
			}
			records, bytes = appendRecords(records, loaded), bytes+block.Bytes
			if len(records) == 0 || block.Next >= span.End || bytes < batchBytes && len(records) < p.runner.MaxRecords {
				continue
			}
			// A few records left over would be a batch, and a checkpoint, of their own.
			full, next := len(records), block.Next
			if over := full % p.runner.MaxRecords; over > 0 && over < min(full, loaded.Len()) {
				full, next = full-over, loaded.Offsets[loaded.Len()-over]
			}
			rest := append(make([]Record, 0, len(records)), records[full:]...)
			behind := max(1, time.Now().UnixMilli()-records[full-1].UnixMilli)
			if err := send(fetched{Batch: Batch{Records: records[:full], MillisBehindLatest: behind}, next: next}); err != nil {
				return err
			}
			records, bytes = rest, block.Bytes*(len(records)-full)/max(1, loaded.Len())
		}
	}
	return send(fetched{Batch: Batch{Records: records, CaughtUp: true}, next: span.End})
}

// appendRecords cuts the records' sequence numbers and keys from one string.
func appendRecords(records []Record, from store.Records) []Record {
	var text []byte
	ends := make([]int, 0, 2*from.Len())
	for i, offset := range from.Offsets {
		text = strconv.AppendInt(text, int64(offset), 10)
		if ends = append(ends, len(text)); from.Keys != nil {
			text = append(text, from.Keys.Bytes(i)...)
		}
		ends = append(ends, len(text))
	}
	records = slices.Grow(records, from.Len())
	all, start := string(text), 0
	for i := range from.Offsets {
		r := Record{Position: Position{Sequence: all[start:ends[2*i]]}, PartitionKey: all[ends[2*i]:ends[2*i+1]], UnixMilli: from.Times[i]}
		if !from.Values.IsNull(i) {
			if r.Data = from.Values.Bytes(i); r.Data == nil {
				r.Data = []byte{}
			}
		}
		records, start = append(records, r), ends[2*i+1]
	}
	return records
}
