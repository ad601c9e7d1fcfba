package exec

import (
	"context"
	"errors"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/record"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Persistent is a query from topics to a topic. It is a task.Job.
type Persistent struct {
	Env
	// Root yields rows for record.Codec.Encode.
	Root   Node
	Output *catalog.Relation
	// IdleTimeout, if set, lets the wall clock close windows.
	IdleTimeout time.Duration
	// Split, if set, is the query with its Stages, of which the job is one Part.
	Split *catalog.Query
	Part  catalog.Part
}

// Pipeline is an open persistent query, to be fed with decoded records.
type Pipeline struct {
	run    *run
	root   operator
	output *catalog.Relation
	rows   *keptRows // Nil unless the output is a table.
	sender *sender   // Takes the rows instead of the output, in all but a split query's last stage.
	home   int       // The partition for records without a key.
}

// encodedRow is the type of the rows that reach the end of a pipeline.
var encodedRow = column.Struct(column.Field{Name: "KEY", Type: column.Bytes}, column.Field{Name: "VALUE", Type: column.Bytes})

// Pipeline opens the query on its state.
func (q *Persistent) Pipeline(ctx context.Context, state store.State) (*Pipeline, error) {
	r := &run{Env: q.Env, state: state, idleTimeout: q.IdleTimeout}
	if err := q.prepareCuts(r); err != nil {
		return nil, err
	}
	root, err := q.Root.open(ctx, r, Demand{})
	if err != nil {
		return nil, err
	}
	codec, err := record.NewCodec(ctx, q.Formats, q.Output)
	if err != nil {
		return nil, err
	}
	codec.ComputedKeys = r.rekeyed
	end := exchange{row: encodedRow, headers: true}
	if q.Output.Kind == catalog.Table && q.Output.Window != nil {
		end.suffix = record.WindowBytes(q.Output.Window)
	}
	p := &Pipeline{run: r, root: r.cross(cutPoint{}, r.then(root, encodeStage(codec)), end), output: q.Output}
	if q.Output.Kind == catalog.Table {
		p.rows, err = r.newKeptRows(ctx, q.Output)
	}
	return p, err
}

func encodeStage(codec *record.Codec) stage {
	return func(b Batch, found *rejects) Batch {
		var absent []bool
		if b.Ops != nil {
			b = b.Keep(column.Where(b.Len(), func(i int) bool { return b.Ops[i] != Retract }))
			absent = make([]bool, b.Len())
			for i, op := range b.Ops {
				absent[i] = op == Delete
			}
		}
		records, faults := codec.Encode(b.Rows, absent, b.Times)
		found.add(b, faults, leftOut)
		return Batch{Rows: column.Rows(encodedRow, b.Len(), records.Keys, records.Values), Times: records.Times, Origins: b.Origins}.without(faults)
	}
}

// Inputs returns the topics that the query reads, in the order of its text.
func (p *Pipeline) Inputs() []task.Input {
	inputs := make([]task.Input, len(p.run.scans))
	for i, s := range p.run.scans {
		inputs[i] = s.input
	}
	return inputs
}

// Handle is the task.Handler for Inputs.
func (p *Pipeline) Handle(batches []task.Batch) (task.Step, error) {
	found := &rejects{topics: p.run.rejects.topics}
	prepared := make([]Batch, len(batches))
	for i, s := range p.run.scans {
		prepared[i] = s.prepare(batches[i], found)
	}
	return p.step(prepared, headersOf(batches), found), nil
}

func (p *Pipeline) step(prepared []Batch, headers headers, found *rejects) task.Step {
	return func(ctx context.Context, tx *task.Tx) error {
		p.run.headers = headers
		p.run.tx, p.run.prepared, p.run.flushing, p.run.following = tx, prepared, false, false
		// With many queries, the rows that each saw last would add up.
		defer func() { p.run.prepared = nil }()
		return errors.Join(p.run.report(found), p.pass(ctx))
	}
}

// Flush emits and saves what operators have held back since the last commit.
func (p *Pipeline) Flush(ctx context.Context, tx *task.Tx) error {
	p.run.tx, p.run.prepared, p.run.flushing, p.run.following = tx, nil, true, false
	return p.pass(ctx)
}

// FollowUp implements task.Follower.
func (p *Pipeline) FollowUp(ctx context.Context, tx *task.Tx) error {
	p.run.tx, p.run.prepared, p.run.flushing, p.run.following = tx, nil, false, true
	return p.pass(ctx)
}

func (p *Pipeline) pass(ctx context.Context) error {
	if err := p.rows.expire(ctx); err != nil {
		return err
	}
	if err := p.root.pass(ctx, p.write); err != nil {
		return err
	}
	if p.run.flushing {
		if p.sender != nil {
			p.sender.save()
		}
		if err := p.rows.save(ctx); err != nil {
			return err
		}
	}
	return p.run.report(&p.run.rejects)
}

func (p *Pipeline) write(b Batch) error {
	if p.sender != nil {
		return p.sender.send(b)
	}
	records := store.Records{Keys: b.Rows.Children[0], Values: b.Rows.Children[1], Times: b.Times, Headers: p.run.headers.of(b.Origins)}
	for _, a := range store.RouteFrom(store.Partition{Topic: p.output.Topic, Index: p.home}, p.output.Partitions, records, nil) {
		p.run.tx.Append(a, nil)
	}
	if p.rows != nil {
		p.rows.keep(records)
	}
	return nil
}

// Open implements task.Job.
func (q *Persistent) Open(ctx context.Context, state store.State) (task.Worker, error) {
	p, err := q.Pipeline(ctx, state)
	if err != nil {
		return nil, err
	}
	if q.Split != nil {
		return q.openPart(ctx, state, p)
	}
	place, err := task.LoadPlace(ctx, state)
	if err != nil {
		return nil, err
	}
	reader, err := task.NewReader(ctx, q.Store, q.Hub, p.Inputs(), place, p.Handle)
	return worker{reader, p, time.Now()}, err
}

type worker struct {
	*task.Reader
	pipeline *Pipeline
	opened   time.Time
}

// Poll also shows the wall clock to a query with an idle timeout. Its sources may
// have records to fetch that came while nothing ran, so that waits until somebody
// has brought them up to date and asks for a poll, or they have had the timeout to.
func (w worker) Poll(ctx context.Context, q *task.Queue) error {
	began, r := time.Now(), w.pipeline.run
	err := w.Reader.Poll(ctx, q)
	if err != nil || r.idleTimeout == 0 || !q.Asked() && began.Sub(w.opened) < r.idleTimeout {
		return err
	}
	return q.Do(ctx, 0, func(ctx context.Context, tx *task.Tx) error {
		r.tx, r.prepared, r.flushing, r.following, r.caughtUpAt = tx, nil, false, false, began
		defer func() { r.caughtUpAt = time.Time{} }()
		return w.pipeline.pass(ctx)
	})
}

// minIdleCheck bounds how often a query with an idle timeout looks at the clock.
const minIdleCheck = 50 * time.Millisecond

func (w worker) Wait(ctx context.Context) error {
	timeout := w.pipeline.run.idleTimeout
	if timeout == 0 {
		return w.Reader.Wait(ctx)
	}
	untilCheck, cancel := context.WithTimeout(ctx, max(timeout/4, minIdleCheck))
	defer cancel()
	if err := w.Reader.Wait(untilCheck); untilCheck.Err() == nil {
		return err
	}
	return ctx.Err()
}

func (w worker) FollowUp(ctx context.Context, tx *task.Tx) error { return w.pipeline.FollowUp(ctx, tx) }

func (w worker) Flush(ctx context.Context, tx *task.Tx) error {
	if err := w.pipeline.Flush(ctx, tx); err != nil {
		return err
	}
	return w.Reader.Flush(ctx, tx)
}

// Reads returns what the query decodes of each input: the columns for whose faults
// it rejects a record.
func (q *Persistent) Reads(ctx context.Context) ([]*column.Projection, error) {
	p, err := q.Pipeline(ctx, store.NoState{})
	if err != nil {
		return nil, err
	}
	var reads []*column.Projection
	for _, input := range p.Inputs() {
		reads = append(reads, input.Want)
	}
	return reads, nil
}
