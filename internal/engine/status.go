package engine

import (
	"context"
	"errors"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Status implements Service.
func (e *Engine) Status(ctx context.Context) (all []TaskStatus, err error) {
	c := e.Catalog()
	for units := e.units(c); len(units) > 0; {
		n := 1
		for n < len(units) && units[n].owner.Task == units[0].owner.Task {
			n++
		}
		s, err := e.taskStatus(ctx, units[:n])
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

// taskStatus sums up the units of one task.
func (e *Engine) taskStatus(ctx context.Context, units []unit) (TaskStatus, error) {
	sum := TaskStatus{Name: units[0].name, Kind: units[0].kind}
	elsewhere, err := e.runsElsewhere(ctx, units[0])
	if err != nil {
		return sum, err
	}
	for _, u := range units {
		s, lag, err := e.unitStatus(ctx, u, elsewhere)
		if err != nil {
			return sum, err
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

func (e *Engine) unitStatus(ctx context.Context, u unit, elsewhere bool) (s task.Status, lag int64, err error) {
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
	switch r := e.tasks.get(u.owner); {
	case r != nil:
		// The totals stay the stored ones, which are there even before the task has opened.
		s = r.Status()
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
