package exec

import (
	"context"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Push is a query that keeps running, and sends its rows to a caller rather than
// to a topic. It is a job for task.RunTransient.
type Push struct {
	Env
	Root Node
	From task.Place
	// Keys is nil for a stream. For a table, it says which of Root's columns
	// identify a row.
	Keys []bool
	// Yield takes each batch. deleted is nil, or says which rows have left the
	// table, and so have only their keys.
	Yield func(rows *column.Vector, deleted []bool) error
	// LeftOut takes the records that the query could not use.
	LeftOut func([]task.Reject)
}

// Open implements task.Job.
func (q *Push) Open(ctx context.Context, state store.State) (task.Worker, error) {
	r := &run{Env: q.Env, state: state, leftOut: q.LeftOut, transient: true}
	root, err := q.Root.open(ctx, r, Demand{})
	if err != nil {
		return nil, err
	}
	p := &Pipeline{run: r, root: operatorFunc(func(ctx context.Context, _ func(Batch) error) error { return root.pass(ctx, q.send) })}
	reader, err := task.NewReader(ctx, q.Store, q.Hub, p.Inputs(), q.From, p.Handle)
	return worker{Reader: reader, pipeline: p}, err
}

func (q *Push) send(b Batch) error {
	if b.Ops != nil {
		b = b.Keep(column.Where(b.Len(), func(i int) bool { return b.Ops[i] == Insert || b.Ops[i] == Delete && q.Keys != nil }))
	}
	if !slices.Contains(b.Ops, Delete) {
		return q.Yield(b.Rows, nil)
	}
	rows, deleted := column.New(b.Rows.Type, b.Len()), make([]bool, b.Len())
	for i, op := range b.Ops {
		deleted[i] = op == Delete
		for c, v := range b.Rows.Children {
			if !deleted[i] || q.Keys[c] {
				rows.Children[c].AppendFrom(v, i)
			}
		}
		rows.EndStruct()
	}
	return q.Yield(rows, deleted)
}
