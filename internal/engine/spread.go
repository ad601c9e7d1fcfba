package engine

import (
	"context"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/task"
)

// PartJob plans one of a stored query's parts.
func (e *Engine) PartJob(q *catalog.Query, part catalog.Part) (*exec.Persistent, error) {
	job, err := e.Job(q)
	if err == nil && q.Stages != nil {
		// One worker may run all of a stage's parts, so they share the cache's size.
		job.Split, job.Part, job.CacheBytes = q, part, max(1, job.CacheBytes/q.Stages[part.Stage].Parts)
	}
	return job, err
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
func (e *Engine) lagBetweenParts(ctx context.Context, q *catalog.Query) (int64, error) {
	if q == nil || len(q.Stages) < 2 {
		return 0, nil
	}
	rows, entries := make([]int64, len(q.Stages)), make([]int64, len(q.Stages))
	for _, part := range q.Parts() {
		state, err := e.env.Store.Peek(ctx, part.Owner)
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
