package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// crew is what is known of a cluster's workers. reports is nil if they were not asked.
type crew struct {
	workers []string
	reports map[string]report
}

// Status implements Service.
func (e *Engine) Status(ctx context.Context) ([]TaskStatus, error) {
	if err := e.refresh(ctx); err != nil {
		return nil, err
	}
	var known crew
	var err error
	if known.workers, err = e.workers(ctx); len(known.workers) > 0 {
		known.reports, err = e.rollCall(ctx, known.workers)
	}
	if err != nil {
		return nil, err
	}
	return e.statuses(ctx, known)
}

func (e *Engine) statuses(ctx context.Context, known crew) (all []TaskStatus, err error) {
	c := e.Catalog()
	for units := e.units(c); len(units) > 0; {
		n := 1
		for n < len(units) && units[n].owner.Task == units[0].owner.Task {
			n++
		}
		s, err := e.sumUp(ctx, units[:n], known)
		if r := units[0].source; r != nil && err == nil {
			s.Lag, err = e.parentLag(ctx, c, r)
		}
		if err != nil {
			return nil, err
		}
		all, units = append(all, s), units[n:]
	}
	return all, nil
}

func (e *Engine) queryStatus(ctx context.Context, q *catalog.Query) (TaskStatus, error) {
	return e.taskStatus(ctx, e.queryUnits(q))
}

// taskStatus goes by what is stored for the units that other workers have.
func (e *Engine) taskStatus(ctx context.Context, units []unit) (TaskStatus, error) {
	workers, err := e.workers(ctx)
	if err != nil {
		return TaskStatus{}, err
	}
	return e.sumUp(ctx, units, crew{workers: workers})
}

// sumUp sums up the units of one task.
func (e *Engine) sumUp(ctx context.Context, units []unit, known crew) (TaskStatus, error) {
	sum := TaskStatus{Name: units[0].name, Kind: units[0].kind}
	elsewhere, err := e.runsElsewhere(ctx, units[0])
	if err != nil {
		return sum, err
	}
	placed := place(e.Catalog(), units, known.workers)
	for _, u := range units {
		worker := placed[u.owner]
		s, lag, err := e.unitStatus(ctx, u, elsewhere || worker != "", e.liveStatus(u, worker, known))
		if err != nil {
			return sum, err
		}
		if i, listed := slices.BinarySearch(sum.Workers, worker); !listed && worker != "" {
			sum.Workers = slices.Insert(sum.Workers, i, worker)
		}
		sum.Add(u.share(s))
		sum.Lag += lag
	}
	between, err := e.lagBetweenParts(ctx, units[0].query)
	sum.Lag += between
	return sum, err
}

// runsElsewhere reports whether some process runs a unit that this engine does not.
func (e *Engine) runsElsewhere(ctx context.Context, u unit) (bool, error) {
	if u.program == nil {
		return false, nil
	}
	members, err := e.env.Store.Members(ctx, u.program.Task())
	return len(members) > 0, err
}

// liveStatus returns a unit's status as whoever runs it has it, or nil.
func (e *Engine) liveStatus(u unit, worker string, known crew) *task.Status {
	if r := e.tasks.get(u.owner); r != nil {
		return new(r.Status())
	}
	if worker == "" || known.reports == nil {
		return nil
	}
	report, answered := known.reports[worker]
	if s, has := report.units[u.owner]; has {
		return &s
	}
	if _, members, _ := e.cluster.standing(); answered || worker == members.Self {
		return nil
	}
	return &task.Status{State: task.Waiting, WaitsFor: "the worker " + worker + ", which does not answer"}
}

func (e *Engine) unitStatus(ctx context.Context, u unit, elsewhere bool, live *task.Status) (s task.Status, lag int64, err error) {
	state, err := e.env.Store.Peek(ctx, u.owner)
	if err != nil {
		return s, 0, err
	}
	stored, err := task.StoredStatus(ctx, state)
	if err != nil {
		return s, 0, err
	}
	place, err := task.LoadPlace(ctx, state)
	if err != nil {
		return s, 0, err
	}
	// A program's input can be dropped without its knowing.
	if lag, err = place.Lag(ctx, e.env.Store, u.inputs); err != nil && (u.program == nil || !errors.Is(err, store.ErrNoTopic)) {
		return s, 0, err
	}
	switch {
	case live != nil:
		// The totals stay the stored ones, which are there even before the task has opened.
		s = *live
		s.Counters, s.Output, s.Rejects, s.Unfinished = stored.Counters, stored.Output, stored.Rejects, stored.Unfinished
	case u.Paused:
		s, s.State = stored, task.Paused
	case elsewhere:
		s = stored.Elsewhere(lag)
	default:
		s, s.Rate = stored, 0
	}
	return s, lag, nil
}
