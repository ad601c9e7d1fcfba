package task

import (
	"container/heap"
	"context"
	"iter"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// cursor is a lane that takes part in a merge. While its batch is being merged,
// the next one is decoded.
type cursor struct {
	*lane
	rank  int // Settles ties in time.
	pull  func() (*Piece, error, bool)
	ahead chan loaded // Nil after the last piece.
	loaded
	row int
}

type loaded struct {
	Batch
	next store.Offset
	err  error
}

// prefetch starts to decode the lane's next piece.
func (c *cursor) prefetch(q *Queue) error {
	p, err, ok := c.pull()
	if c.ahead = nil; !ok || err != nil {
		return err
	}
	ahead := make(chan loaded, 1)
	c.ahead = ahead
	q.preparing.Go(func() {
		l := loaded{next: p.Next}
		defer func() { ahead <- l }()
		defer catch(&l.err)
		l.Batch, l.err = p.Load()
	})
	return nil
}

// refill moves on to the next batch that has rows, and reports whether there is one.
func (c *cursor) refill(q *Queue) (bool, error) {
	for c.ahead != nil {
		if c.loaded, c.row = <-c.ahead, 0; c.err != nil {
			return false, c.err
		}
		if err := c.prefetch(q); err != nil || c.Len() > 0 {
			return true, err
		}
	}
	return false, nil
}

// position is the offset from which the lane would resume.
func (c *cursor) position() store.Offset {
	if c.row < c.Len() {
		return c.Offsets[c.row]
	}
	return c.next
}

// cursors is a heap with the earliest next row on top.
type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h cursors) Less(i, j int) bool {
	a, b := h[i].Times[h[i].row], h[j].Times[h[j].row]
	return a < b || a == b && h[i].rank < h[j].rank
}
func (h *cursors) Push(c any) { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// stretch is consecutive rows of one batch, in the merged order.
type stretch struct {
	input    int
	batch    *Batch
	from, to int
}

// merge queues the lanes' unread records, always taking the earliest next one.
// That choice depends only on each lane's place, so it is the same after a restart.
func (r *Reader) merge(ctx context.Context, q *Queue, lanes []*lane) error {
	var all, live cursors
	for i, l := range lanes {
		c := &cursor{lane: l, rank: i}
		if r.inputs[l.input].Table {
			c.rank -= len(lanes)
		}
		var stop func()
		c.pull, stop = iter.Pull2(r.pieces(ctx, l))
		defer stop()
		if err := c.prefetch(q); err != nil {
			return err
		}
		all = append(all, c)
	}
	for spent := all; len(spent) > 0; {
		for _, c := range spent {
			more, err := c.refill(q)
			if err != nil {
				return err
			}
			if more {
				heap.Push(&live, c)
			}
		}
		var stretches []stretch
		stretches, spent = takeUntilSpent(&live)
		advances := make([]advance, len(all))
		for i, c := range all {
			advances[i] = advance{c.lane, c.position()}
		}
		// The stretches keep their batches alive, about one of them for each step.
		var bytes int
		for _, c := range spent {
			bytes += c.Rows.Size()
		}
		if err := q.Go(ctx, bytes, func() (Step, error) { return r.step(r.join(stretches), advances) }); err != nil {
			return err
		}
	}
	return nil
}

// takeUntilSpent takes rows in order until a cursor's batch runs out, since that
// lane's next row may be the earliest.
func takeUntilSpent(live *cursors) (stretches []stretch, spent cursors) {
	batches := map[*cursor]*Batch{}
	for len(*live) > 0 {
		c := (*live)[0]
		if batches[c] == nil {
			batches[c] = new(c.Batch)
		}
		s := stretch{input: c.input, batch: batches[c], from: c.row}
		for (*live)[0] == c && spent == nil {
			if c.row++; c.row == c.Len() {
				spent = cursors{c}
			} else {
				heap.Fix(live, 0)
			}
		}
		s.to = c.row
		stretches = append(stretches, s)
		if spent != nil {
			// Pop compares the cursors that stay, never the one that goes.
			heap.Pop(live)
			break
		}
	}
	return stretches, spent
}

// join copies stretches into a batch for each input.
func (r *Reader) join(stretches []stretch) []Batch {
	batches := make([]Batch, len(r.inputs))
	var turn int32
	for _, s := range stretches {
		from, b := s.batch, &batches[s.input]
		if b.Rows == nil {
			b.Rows = column.NewProjected(from.Rows.Type, r.inputs[s.input].Want, s.to-s.from)
		}
		for _, f := range from.faultsIn(s.from, s.to) {
			f.Row += b.Len() - s.from
			b.Faults = append(b.Faults, f)
		}
		if b.Headers != nil || from.Headers != nil {
			b.Headers = append(b.Headers, make([][]store.Header, b.Len()+s.to-s.from-len(b.Headers))...)
			if from.Headers != nil {
				copy(b.Headers[b.Len():], from.Headers[s.from:s.to])
			}
		}
		b.Rows.AppendRange(from.Rows, s.from, s.to)
		b.Times = append(b.Times, from.Times[s.from:s.to]...)
		b.Partitions = append(b.Partitions, from.Partitions[s.from:s.to]...)
		b.Offsets = append(b.Offsets, from.Offsets[s.from:s.to]...)
		for range s.to - s.from {
			b.Turns = append(b.Turns, turn)
			turn++
		}
	}
	return batches
}
