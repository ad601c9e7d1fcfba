package headwater

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/format/codecs"
	"github.com/headwater-stream/headwater/internal/format/registry"
	"github.com/headwater-stream/headwater/internal/task"
)

// Shard is a topic's partition or a Kinesis shard, as a consumer's hooks see it. Its
// checkpoints can be made only during a call of a hook or an updater.
type Shard struct {
	session *consume.Session
	never   bool
	behind  time.Duration
	one     *consume.Position // The record on offer, while a failed batch is sorted out.
}

// ID is the shard's id in Kinesis. A topic's partition 3 is "shardId-000000000003".
func (s *Shard) ID() string { return s.session.ShardID() }

// Logger writes to the consumer's log, and names the shard.
func (s *Shard) Logger() *slog.Logger { return s.session.Logger }

// Behind is about how far the latest batch was behind the newest record.
func (s *Shard) Behind() time.Duration { return s.behind }

// Checkpoint durably saves that all the records delivered are done with, including those of
// the present call of Process.
func (s *Shard) Checkpoint() error {
	if s.one != nil {
		return s.save(*s.one)
	}
	return s.save(s.session.Delivered())
}

// CheckpointAt is Checkpoint for the records up to and including one. It cannot go back.
func (s *Shard) CheckpointAt(p Position) error {
	return s.save(consume.Position{Sequence: p.SequenceNumber, Subsequence: p.SubsequenceNumber})
}

func (s *Shard) save(p consume.Position) error {
	if s.never {
		return task.Permanent(errors.New("the consumer's Checkpoint is Never: use ByHand"))
	}
	return s.session.Checkpoint(p)
}

const (
	// triesBeforeReject is below task.MaxAttempts, so that a consumer under Once gets that far.
	triesBeforeReject = 3
	// decodeRun is the fewest records that are worth a goroutine.
	decodeRun = 64
)

// hooks is a Consumer at work on one shard: a consume.Processor.
type hooks[T any] struct {
	Consumer[T]
	shard   *Shard
	formats *codecs.Set
	turn    *sync.Mutex // Held during a user's call.

	saved    time.Time   // When the last automatic checkpoint was made.
	updated  []time.Time // By updater.
	failures int         // Of Process, in a row.
}

func (h *hooks[T]) call(name string, hook func() error) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	return consume.Guard(name, hook)
}

func (h *hooks[T]) initialize(ctx context.Context) (err error) {
	if h.Initialize != nil {
		err = h.call("Initialize", func() error { return h.Initialize(ctx, h.shard) })
	}
	h.saved = time.Now()
	h.updated = slices.Repeat([]time.Time{h.saved}, len(h.Updaters))
	return err
}

func (h *hooks[T]) Process(ctx context.Context, b consume.Batch) error {
	h.shard.behind = time.Duration(b.MillisBehindLatest) * time.Millisecond
	batch, faults, err := h.decode(ctx, b.Records)
	if err != nil {
		return err
	}
	if h.RejectFailures && h.failures >= triesBeforeReject {
		return h.sortOut(ctx, b.Records, batch, faults)
	}
	if slices.ContainsFunc(faults, func(err error) bool { return err != nil }) {
		if err := h.shard.session.Reject(b.Records, faults); err != nil {
			return err
		}
		kept := batch[:0]
		for i, d := range batch {
			if faults[i] == nil {
				kept = append(kept, d)
			}
		}
		batch = kept
	}
	if len(batch) > 0 {
		err = h.process(ctx, batch)
	}
	if errors.Is(err, ErrRejected) {
		// Process may have changed the batch.
		if batch, faults, err = h.decode(ctx, b.Records); err == nil {
			err = h.sortOut(ctx, b.Records, batch, faults)
		}
		return err
	}
	if h.failures++; err == nil {
		h.failures = 0
	}
	return err
}

func (h *hooks[T]) process(ctx context.Context, batch []Delivery[T]) error {
	return h.call("Process", func() error { return h.Consumer.Process(ctx, h.shard, batch) })
}

// sortOut offers the records of a batch that was rejected, or keeps failing, one by one. Each that fails is
// listed before the next is offered, whose checkpoint may pass it.
func (h *hooks[T]) sortOut(ctx context.Context, records []consume.Record, batch []Delivery[T], faults []error) error {
	defer func() { h.shard.one = nil }()
	for i, err := range faults {
		if records[i].Compare(h.shard.session.Saved()) <= 0 {
			continue // Process has checkpointed it.
		}
		if h.shard.one = &records[i].Position; err == nil {
			err = h.process(ctx, batch[i:i+1:i+1])
			givenUp := h.RejectFailures && h.failures >= triesBeforeReject && !task.IsPermanent(err) && !errors.Is(err, consume.ErrLost) && ctx.Err() == nil
			if err != nil && !givenUp && !errors.Is(err, ErrRejected) {
				h.failures++
				return err
			}
		}
		if err := h.shard.session.Reject(records[i:i+1], []error{err}); err != nil {
			return err
		}
	}
	h.failures = 0
	return nil
}

// decode returns a delivery for each record, and a fault for each that is not a T.
func (h *hooks[T]) decode(ctx context.Context, records []consume.Record) (batch []Delivery[T], faults []error, err error) {
	batch, faults = make([]Delivery[T], len(records)), make([]error, len(records))
	run := max(decodeRun, len(records)/runtime.GOMAXPROCS(0)+1)
	var runs errgroup.Group
	for from := 0; from < len(records); from += run {
		runs.Go(func() error {
			return consume.Guard("decoding", func() error {
				for i := from; i < min(from+run, len(records)); i++ {
					r, d := &records[i], &batch[i]
					d.Data, d.PartitionKey, d.Position, d.Time = r.Data, r.PartitionKey, Position{r.Sequence, r.Subsequence}, time.UnixMilli(r.UnixMilli)
					if faults[i] = decode(ctx, h.formats, r.Data, &d.Value); faults[i] != nil && (errors.Is(faults[i], registry.ErrUnavailable) || ctx.Err() != nil) {
						return faults[i]
					}
				}
				return nil
			})
		})
	}
	return batch, faults, runs.Wait()
}

func (h *hooks[T]) Between(ctx context.Context, done <-chan struct{}) error {
	for {
		if err := h.doDue(ctx); err != nil {
			return err
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return nil
		case <-h.nextDue():
		}
	}
}

func (h *hooks[T]) owesCheckpoint() bool {
	return h.Checkpoint.mode == atIntervals && h.shard.session.Unsaved()
}

func (h *hooks[T]) doDue(ctx context.Context) error {
	if h.owesCheckpoint() && time.Since(h.saved) >= h.Checkpoint.every {
		if err := h.shard.Checkpoint(); err != nil {
			return err
		}
		h.saved = time.Now()
	}
	for i, u := range h.Updaters {
		if time.Since(h.updated[i]) < u.Every || ctx.Err() != nil {
			continue
		}
		if err := h.call("an updater", func() error { return u.Update(ctx, h.shard) }); err != nil {
			return err
		}
		h.updated[i] = time.Now()
	}
	return nil
}

// nextDue returns a channel that fires when doDue has work, or nil.
func (h *hooks[T]) nextDue() <-chan time.Time {
	var times []time.Time
	if h.owesCheckpoint() {
		times = append(times, h.saved.Add(h.Checkpoint.every))
	}
	for i, u := range h.Updaters {
		times = append(times, h.updated[i].Add(u.Every))
	}
	if times == nil {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(times, time.Time.Compare)))
}

func (h *hooks[T]) End(ctx context.Context, why consume.Reason) error {
	if h.Shutdown != nil {
		if err := h.call("Shutdown", func() error { return h.Shutdown(ctx, h.shard, why) }); err != nil && why == Stopped {
			return task.Permanent(err)
		} else if err != nil {
			return err
		}
	}
	if s := h.shard.session; why == ShardEnded || why == Stopped && h.owesCheckpoint() {
		return s.Checkpoint(s.Delivered())
	}
	return nil
}

func (*hooks[T]) Close() {}
