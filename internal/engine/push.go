package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/sql/plan"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/task"
)

// push answers a SELECT with EMIT, until its LIMIT or the end of ctx.
func (s *session) push(ctx context.Context, q *syntax.Query) error {
	c := s.Catalog()
	planned, err := s.planner(c).Push(q)
	if err != nil {
		return err
	}
	if err := s.checkLookups(q, &planned.Query); err != nil {
		return err
	}
	defer s.holdUpstream(s.environ, (&catalog.Query{Inputs: planned.Inputs}).Topics()...)()
	if err := s.freshen(ctx, c, planned.Inputs); err != nil {
		return err
	}
	job := &exec.Push{Env: s.envFor(s.environ), Root: planned.Root, Keys: planned.Keys}
	job.Store, job.First = s.steady(), firstTopics(c, planned.Inputs)
	if job.From, err = s.startingPlace(ctx, asChanges(planned)); err != nil {
		return err
	}
	left, warned := planned.Limit, false
	job.Yield = func(rows *column.Vector, deleted []bool) error {
		n := int(min(left, int64(rows.Len)))
		if err := s.send(Event{Rows: rows.Slice(0, n), Deleted: deleted}); err != nil {
			return err
		}
		if left -= int64(n); left == 0 {
			return errEnough
		}
		return nil
	}
	job.LeftOut = func(rejects []task.Reject) {
		if !warned && len(rejects) > 0 {
			// If the caller has gone, the next rows find out.
			_ = s.send(Event{Warning: fmt.Sprintf("the query cannot use every record in full. The first: %s: %s", rejects[0].Position, rejects[0].Reason)})
			warned = true
		}
	}
	begin := Event{Begin: planned.Root.Type(), Endless: true}
	if planned.Keyed {
		begin.Keys = planned.Keys
	}
	if err := s.send(begin); err != nil {
		return err
	}
	if left > 0 {
		followed, err := job.Follow(ctx, &s.tails)
		if !followed {
			config := task.Config{Job: job, Hub: s.env.Hub, Logger: s.logger, Linger: queryLinger, CommitBytes: queryCommitBytes}
			err = task.RunTransient(ctx, config, s.env.Scratch)
		}
		if !errors.Is(err, errEnough) {
			return err
		}
	}
	return s.send(Event{End: true})
}

// asChanges returns a query's inputs, but a table that is only filtered and projected
// as a stream of its changes, since no result then depends on its old rows.
func asChanges(planned *plan.Push) []*catalog.Relation {
	for node := planned.Root; ; {
		switch n := node.(type) {
		case *exec.Scan:
			return []*catalog.Relation{{Kind: catalog.Stream, Topic: n.Relation.Topic}}
		case *exec.Project, *exec.Filter, *exec.Latest, *exec.Extend:
			_, inputs := n.Explain()
			node = inputs[0]
		default:
			return planned.Inputs
		}
	}
}
