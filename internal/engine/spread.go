package engine

import (
	"cmp"
	"context"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// layOut returns how a query would be split now, or else why it would not be.
func (c *change) layOut(ctx context.Context, q *catalog.Query) (_ *exec.Layout, obstacle string, err error) {
	job, err := c.Job(q)
	if err != nil {
		return nil, "", err
	}
	partitions := make([]int, len(q.Inputs))
	for i, r := range q.Inputs {
		if partitions[i], _, err = c.topic(ctx, r.Topic); err != nil {
			return nil, "", err
		}
		partitions[i] = cmp.Or(partitions[i], r.Partitions)
	}
	layout, why := job.Layout(partitions)
	if why != nil {
		obstacle = why.Error()
	}
	return layout, obstacle, nil
}

// split gives a query that the draft has just made its stages and their topics, if
// the engine spreads queries and this one can be.
func (c *change) split(ctx context.Context, q *catalog.Query) error {
	if !c.spread {
		return nil
	}
	layout, _, err := c.layOut(ctx, q)
	if layout == nil {
		return err
	}
	q.Stages = layout.Stages
	for _, t := range q.Repartitions() {
		c.cat.Chores = append(c.cat.Chores, catalog.Chore{CreateTopic: &t})
	}
	return nil
}

// splitObstacle says why a query cannot take over an old one's parts, or returns "".
func (e *Engine) splitObstacle(old, next *catalog.Query) string {
	if old.Stages == nil {
		return ""
	}
	job, err := e.Job(next)
	if err == nil {
		_, err = job.StoredLayout(old.Stages)
	}
	if err != nil {
		return "it runs in parts, and now " + err.Error()
	}
	return ""
}

// explainSplit says how a persistent query is split, or why it is not. An engine
// that splits no queries says nothing of those that are whole.
func (s *session) explainSplit(ctx context.Context, stmt *syntax.Explain) (notes []string, err error) {
	c := s.draft()
	var q *catalog.Query
	switch inner := stmt.Statement.(type) {
	case nil:
		for _, stored := range c.cat.QueryList() {
			if isQuery(stored, stmt.ID) {
				q = cmp.Or(q, stored)
			}
		}
	case *syntax.CreateAs:
		if s.spread {
			_, q, err = c.planCreateAs(ctx, inner, c.cat.Relations[inner.Name.Name])
		}
	case *syntax.InsertQuery:
		if s.spread {
			q, err = c.insertQuery(ctx, inner)
		}
	}
	if err != nil || q == nil || q.Stages == nil && !s.spread {
		return nil, err
	}
	if q.Stages != nil {
		return s.stageNotes(q)
	}
	switch layout, obstacle, err := c.layOut(ctx, q); {
	case layout == nil:
		return []string{"one task, since " + obstacle}, err
	case stmt.Statement == nil:
		return []string{"one task, as it was created; --rebuild " + q.Output.Name + " would split it"}, nil
	default:
		return layout.Notes, nil
	}
}

func (e *Engine) stageNotes(q *catalog.Query) ([]string, error) {
	job, err := e.Job(q)
	if err != nil {
		return nil, err
	}
	layout, err := job.StoredLayout(q.Stages)
	if err != nil {
		return nil, err
	}
	return layout.Notes, nil
}

// PartJob plans one of a stored query's parts.
func (e *Engine) PartJob(q *catalog.Query, part catalog.Part) (*exec.Persistent, error) {
	job, err := e.Job(q)
	if err == nil && q.Stages != nil {
		// One worker may run all of a stage's parts, so they share the cache's size.
		job.Split, job.Part, job.CacheBytes = q, part, max(1, job.CacheBytes/q.Stages[part.Stage].Parts)
	}
	return job, err
}

// partCommitBytes shares out a query's commits too, but keeps them worth their cost.
func partCommitBytes(q *catalog.Query, part catalog.Part) int {
	if q.Stages == nil {
		return queryCommitBytes
	}
	return max(queryCommitBytes/q.Stages[part.Stage].Parts, sourceCommitBytes)
}

// inputsOf returns those of a query's inputs that a part reads.
func inputsOf(q *catalog.Query, part catalog.Part) []*catalog.Relation {
	switch {
	case q.Stages == nil:
		return q.Inputs
	case part.Stage < len(q.Inputs):
		return q.Inputs[part.Stage:][:1]
	}
	return nil
}

// partInputs returns what Place.Lag needs of a part.
func partInputs(q *catalog.Query, part catalog.Part) (inputs []task.Input) {
	for _, r := range inputsOf(q, part) {
		input := task.Input{Topic: r.Topic}
		if q.Stages != nil {
			input.Partitions = []int{part.Index}
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// share returns what a unit adds to its task's status. Rows that pass between a
// query's parts count as neither read nor written.
func (u unit) share(s task.Status) task.Status {
	q := u.query
	if q == nil || q.Stages == nil {
		return s
	}
	if len(u.inputs) == 0 {
		s.Read, s.Rate = 0, 0
	}
	if u.owner.Partition < q.PartsOf(len(q.Stages) - 1)[0].Owner.Partition {
		s.Output.Stored = 0
	}
	return s
}

// lagBetweenParts returns how many rows wait in the repartition topics of a query,
// which may be nil. It is at least 1 while marks wait, since those close windows.
func lagBetweenParts(ctx context.Context, s store.Store, q *catalog.Query) (int64, error) {
	if q == nil || len(q.Stages) < 2 {
		return 0, nil
	}
	rows, entries := make([]int64, len(q.Stages)), make([]int64, len(q.Stages))
	for _, part := range q.Parts() {
		state, err := s.Peek(ctx, part.Owner)
		if err != nil {
			return 0, err
		}
		flow, err := task.LoadFlow(ctx, state)
		if err != nil {
			return 0, err
		}
		to := q.Stages[part.Stage].To
		rows[part.Stage], entries[part.Stage] = rows[part.Stage]-flow.TakenRows, entries[part.Stage]-flow.Taken
		rows[to] += flow.SentRows
		for _, sent := range flow.Sent {
			entries[to] += sent
		}
	}
	var lag int64
	for stage := range rows {
		lag += max(0, rows[stage], min(entries[stage], 1))
	}
	return lag, nil
}
