package kinesis

// Workers agree only through the lease table. Each looks at it three times in a failover
// time, takes its part of the leases that are free or have expired, and otherwise steals
// one from a worker that has at least two more. A lease has expired if this worker has
// seen one counter in it for the failover time, so no two clocks are ever compared.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/shard"
	"github.com/headwater-stream/headwater/internal/task"
)

const renewalsPerFailover = 3

var _ consume.Feed = Feed{}

// Share implements headwater.Feed. A consumer calls it.
func (f Feed) Share(ctx context.Context, sub consume.Subscription, serve func(context.Context, consume.Shard) error) error {
	s, err := f.open(ctx, sub.Consumer, sub.Stream)
	if err != nil {
		return err
	}
	defer s.close()
	w := &worker{
		session: s, once: sub.Once, logger: sub.Logger, serve: serve,
		seen: map[string]sighting{}, serving: map[string]bool{}, done: map[string]bool{}, ended: make(chan ending),
	}
	// A misspelt stream is to leave no table behind.
	if err = w.list(ctx); err == nil {
		err = s.table.prepare(ctx)
	}
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	err = w.run(serving)
	stop()
	for len(w.serving) > 0 {
		err = errors.Join(err, w.hear(<-w.ended))
	}
	return err
}

// worker is one call of Share. Its fields belong to that call's goroutine.
type worker struct {
	*session
	once   bool
	logger *slog.Logger
	serve  func(context.Context, consume.Shard) error

	shards  []shard.Shard
	listed  time.Time
	agreed  time.Time // When the listing last had all shards that the table calls for.
	rounds  int
	seen    map[string]sighting
	serving map[string]bool
	done    map[string]bool // Under once, the shards that have caught up.
	ended   chan ending
}

// sighting says since when a lease has had a counter.
type sighting struct {
	counter int64
	since   time.Time
	renewed bool // It had another before.
}

// ending is the outcome of serving a shard.
type ending struct {
	shard string
	err   error
}

func (w *worker) run(ctx context.Context) error {
	for {
		waiting, err := w.round(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && (w.once || task.IsPermanent(err)):
			return shard.Advise(err, resetCommand)
		case err != nil:
			w.logger.Warn(fmt.Sprintf("cannot share out the shards, and will try again: %v", err))
		case w.once && !waiting && len(w.serving) == 0:
			return nil
		}
		select {
		case e := <-w.ended:
			if err := w.hear(e); err != nil {
				return err
			}
		case <-time.After(w.Failover / renewalsPerFailover):
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *worker) hear(e ending) error {
	delete(w.serving, e.shard)
	if errors.Is(e.err, consume.ErrLost) {
		w.logger.Info("lost the lease of " + e.shard)
		return nil
	}
	w.done[e.shard] = w.once
	return e.err
}

func (w *worker) list(ctx context.Context) error {
	shards, err := w.stream.Shards(ctx)
	if err == nil {
		w.shards, w.listed = shards, time.Now()
	}
	return err
}

func positionsOf(leases map[string]lease) map[string]shard.Position {
	positions := make(map[string]shard.Position, len(leases))
	for id, l := range leases {
		positions[id] = l.position
	}
	return positions
}

// round brings the table up to date, and takes the leases that fall to this worker.
// It reports whether it is too early to say that no other will.
func (w *worker) round(ctx context.Context) (waiting bool, err error) {
	began := time.Now()
	leases, err := w.table.scan(ctx)
	if err != nil {
		return false, err
	}
	w.watch(leases)
	plan := shard.MakePlan(w.shards, positionsOf(leases), w.Start, w.stream.Now())
	if plan.Stale || time.Since(w.listed) > w.ShardSync {
		if err := w.list(ctx); err != nil {
			return false, err
		}
		plan = shard.MakePlan(w.shards, positionsOf(leases), w.Start, w.stream.Now())
	}
	if plan.Err != nil {
		return false, plan.Err
	}
	if err := w.tend(ctx, plan, leases); err != nil {
		return false, err
	}
	wanted, waiting := w.choose(plan.Ready, leases, began)
	w.rounds++
	for _, s := range wanted {
		h, err := w.take(ctx, s, leases[s.ID])
		if waiting = true; errors.Is(err, errChanged) {
			continue
		} else if err != nil {
			return false, err
		}
		w.logger.Info(fmt.Sprintf("took the lease of %s, at %s", s.ID, h.start.checkpoint.Sequence))
		w.serving[s.ID] = true
		go func() { w.ended <- ending{s.ID, w.hold(ctx, h)} }()
	}
	return waiting || plan.Stale, w.checkStale(plan.Stale)
}

// checkStale reports a listing that lags the table for longer than a reshard explains.
func (w *worker) checkStale(stale bool) error {
	if !stale || w.agreed.IsZero() {
		w.agreed = time.Now()
	}
	if time.Since(w.agreed) < 3*w.Failover {
		return nil
	}
	w.agreed = time.Now()
	return fmt.Errorf("the leases in the table %s do not fit the stream's shards: if they are of another or an earlier stream, use %s earliest", w.Table, resetCommand)
}

func (w *worker) watch(leases map[string]lease) {
	maps.DeleteFunc(w.seen, func(id string, _ sighting) bool { _, there := leases[id]; return !there })
	for id, l := range leases {
		if before, met := w.seen[id]; !met || before.counter != l.counter {
			w.seen[id] = sighting{l.counter, time.Now(), met}
		}
	}
}

// tend adds the leases of new shards, also to the map, and deletes those of expired ones.
func (w *worker) tend(ctx context.Context, plan shard.Plan, leases map[string]lease) error {
	for _, s := range plan.Ready {
		if p, isNew := plan.New[s.ID]; isNew {
			m := firstMark(p, w.Start)
			if err := w.table.create(ctx, s, m); err == nil {
				leases[s.ID] = lease{shard: s.ID, mark: m}
			} else if !errors.Is(err, errChanged) {
				return err
			}
		}
	}
	for _, id := range plan.Gone {
		if err := w.table.delete(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the shards to take, given the leases as they were at some time. Under
// once, it is waiting while an owner has shown no sign of life or death.
func (w *worker) choose(ready []shard.Shard, leases map[string]lease, at time.Time) (wanted []shard.Shard, waiting bool) {
	var free, busiest []shard.Shard
	others, mine := map[string][]shard.Shard{}, 0
	for _, s := range ready {
		l, exists := leases[s.ID]
		switch seen := w.seen[s.ID]; {
		case w.serving[s.ID] || w.done[s.ID]:
			mine++
		case !exists:
			waiting = true // Another worker has just made it.
		// What has this worker's name when it starts, it owned before a restart.
		case l.owner == "" || at.Sub(seen.since) >= w.Failover || l.owner == w.Worker && w.rounds == 0:
			free = append(free, s)
		default:
			if others[l.owner] = append(others[l.owner], s); len(others[l.owner]) > len(busiest) {
				busiest = others[l.owner]
			}
			waiting = waiting || !seen.renewed
		}
	}
	switch part := (len(ready) + len(others)) / (len(others) + 1); {
	case w.once:
		return free, waiting
	case len(free) > 0:
		// Workers that start together then seldom reach for the same ones.
		rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
		return free[:min(len(free), max(0, part-mine))], false
	case len(busiest) >= mine+2:
		return []shard.Shard{busiest[rand.N(len(busiest))]}, false
	}
	return nil, false
}

// hold serves a shard while its lease lasts, and then frees the lease for the next worker.
func (w *worker) hold(ctx context.Context, h *held) error {
	serving, end := context.WithCancelCause(ctx)
	defer end(nil)
	// The lease outlasts ctx, for a last checkpoint.
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		h.keep(keeping, w.logger, func() { end(consume.ErrLost) })
	}()
	err := w.serve(serving, h)
	stop()
	<-kept
	if failed := h.renew(context.WithoutCancel(ctx), true); failed != nil && !errors.Is(failed, consume.ErrLost) {
		w.logger.Warn(fmt.Sprintf("cannot free the lease of %s, which is left to expire: %v", h.shard.ID, failed))
	}
	if cause := context.Cause(serving); err == nil && errors.Is(cause, consume.ErrLost) {
		return cause
	}
	return err
}
