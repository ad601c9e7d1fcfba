package headwater

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headwater-stream/headwater/internal/format/registry"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// While a backlog lasts, enrichers and folds commit this often. A fold's commits are
// larger, since each writes every key that changed.
const (
	stepLinger        = time.Second
	enrichCommitBytes = 4 << 20
	foldCommitBytes   = 24 << 20
)

// entry is a record of a part's input, decoded.
type entry[T any] struct {
	*Record
	value T
	err   error // Why it has no value.
}

// visitor is what an enricher or a fold does with its input, on the loop's goroutine.
type visitor[T any] interface {
	// visit takes the first of the entries, and returns about how many bytes that adds to
	// the commit. The others come next, and those with an error are passed over.
	visit(ctx context.Context, entries []entry[T]) (bytes int, err error)
	flush(tx *task.Tx) error
}

// stepper is the worker that hands a part's input to a visitor. Users' functions can be
// slow, and can fail often, so it commits between any two records and not only between
// the store's blocks.
type stepper[T any] struct {
	*task.Reader
	part    *part
	visitor visitor[T]
	// spoils says that a failed visit may have changed what earlier ones made, so that
	// nothing since the last commit can be kept.
	spoils bool

	pending []entry[T]
	place   []store.Offset // Where to go on while there are pending entries.
	failure error          // To report once the entries before it are committed.

	// These describe the open Tx.
	visits, bytes int
	since         time.Time
}

func newStepper[T any](ctx context.Context, p *part, state store.State, v visitor[T], spoils bool) (task.Worker, error) {
	s := &stepper[T]{part: p, visitor: v, spoils: spoils}
	saved, err := task.LoadPlace(ctx, state)
	if err != nil {
		return nil, err
	}
	bounds, err := p.store.Bounds(ctx, p.Input)
	if err != nil {
		return nil, err
	}
	for i, span := range bounds {
		s.place = append(s.place, saved.At(0, i, span))
	}
	s.Reader, err = p.read(ctx, state, func(records []Record) (task.Step, error) {
		entries := make([]entry[T], len(records))
		for i := range records {
			e := &entries[i]
			e.Record, e.err = &records[i], decode(ctx, p.formats, records[i].Value, &e.value)
			if e.err != nil && (errors.Is(e.err, registry.ErrUnavailable) || ctx.Err() != nil) {
				return nil, e.err
			}
		}
		return func(ctx context.Context, tx *task.Tx) error {
			tx.Counters.Read -= int64(len(entries)) // Each counts when it is visited.
			s.pending = entries
			return s.FollowUp(ctx, tx)
		}, nil
	})
	return s, err
}

// FollowUp visits pending entries until it is time to commit.
func (s *stepper[T]) FollowUp(ctx context.Context, tx *task.Tx) error {
	if s.part.ctx.Err() != nil && len(s.pending) > 0 {
		<-ctx.Done() // The task is about to be stopped, and then commits what was visited.
		tx.Again()
		return nil
	}
	if s.failure != nil || len(s.pending) == 0 {
		return s.failure
	}
	if s.visits == 0 {
		s.since = time.Now()
	}
	// The user's function gets the values of the caller's context.
	visiting, stop := context.WithCancel(s.part.ctx)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	err := task.Protect(func() error { return s.visitSome(visiting, tx) })
	if err != nil {
		r := s.pending[0]
		s.failure = fmt.Errorf("%s: %w", task.Position(s.part.Input, r.Partition, store.Offset(r.Offset)), err)
	}
	switch {
	case err != nil && (s.spoils || s.visits == 0):
		if s.part.ctx.Err() != nil {
			<-ctx.Done() // Being stopped is no failure to report.
		}
		return s.failure
	case len(s.pending) > 0:
		tx.Again()
	}
	return nil
}

func (s *stepper[T]) visitSome(ctx context.Context, tx *task.Tx) error {
	for len(s.pending) > 0 && ctx.Err() == nil {
		e := &s.pending[0]
		bytes, err := 0, Reject(e.err)
		if err == nil {
			bytes, err = s.visitor.visit(ctx, s.pending)
		}
		if err != nil {
			if !errors.Is(err, ErrRejected) {
				return err
			}
			s.part.program.list(tx, s.part.reject(*e.Record, err))
		}
		tx.Hold(bytes)
		tx.Counters.Read++
		s.place[e.Partition], s.pending = store.Offset(e.Offset)+1, s.pending[1:]
		if s.visits, s.bytes = s.visits+1, s.bytes+bytes; s.bytes >= s.part.program.commitBytes || time.Since(s.since) >= stepLinger {
			break
		}
	}
	return nil
}

func (s *stepper[T]) Flush(ctx context.Context, tx *task.Tx) error {
	if err := s.visitor.flush(tx); err != nil {
		return err
	}
	if s.visits, s.bytes = 0, 0; len(s.pending) > 0 {
		return task.Place{s.place}.WriteTo(&tx.State)
	}
	return s.Reader.Flush(ctx, tx)
}
