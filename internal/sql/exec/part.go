package exec

import (
	"context"
	"fmt"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// part is the worker of one of a split query's parts. It reads a partition of an
// input or its lanes, and writes to the next stage's lanes or the output.
type part struct {
	task.Worker
	pipeline *Pipeline
	flow     task.Flow
	counted  int64 // The entries that the stored flow has, sent and taken.
}

// prepareCuts has a run cut the plan as the query was split at its creation.
func (q *Persistent) prepareCuts(r *run) error {
	if q.Split == nil {
		return nil
	}
	layout, err := q.StoredLayout(q.Split.Stages)
	if err != nil {
		return task.Permanent(fmt.Errorf("the query cannot run in its parts, since %w: compute it again with --rebuild", err))
	}
	r.cuts, r.exchanges = layout.cuts, make([]*exchange, len(layout.Stages)-1)
	return nil
}

func (q *Persistent) openPart(ctx context.Context, state store.State, pipeline *Pipeline) (_ task.Worker, err error) {
	p, r := &part{pipeline: pipeline}, pipeline.run
	if p.flow, err = task.LoadFlow(ctx, state); err != nil {
		return nil, err
	}
	p.counted = p.entries()
	if q.Part.Stage < len(r.exchanges) {
		if pipeline.sender, err = r.newSender(ctx, q, &p.flow); err != nil {
			return nil, err
		}
		pipeline.root, pipeline.rows = pipeline.sender.input, nil
	}
	if q.Part.Stage < len(r.scans) {
		pipeline.home = q.Part.Index
		p.Worker, err = p.openReader(ctx, q, state)
		return p, err
	}
	c, err := r.newReceiver(ctx, q, &p.flow)
	c.handle, p.Worker = p.handleArrivals, c
	return p, err
}

// CheckSplit fails unless a stage that reads an input has a part for each of its partitions.
func CheckSplit(q *catalog.Query, stage, partitions int) error {
	if parts := q.Stages[stage].Parts; partitions != parts {
		return fmt.Errorf("the topic %s has %d partitions, and the query was split for %d: compute it again with --rebuild %s", q.Inputs[stage].Topic, partitions, parts, q.Output.Name)
	}
	return nil
}

func (p *part) openReader(ctx context.Context, q *Persistent, state store.State) (task.Worker, error) {
	scan := p.pipeline.run.scans[q.Part.Stage]
	input := scan.input
	input.Partitions = []int{q.Part.Index}
	bounds, err := q.Store.Bounds(ctx, input.Topic)
	if err != nil {
		return nil, err
	}
	if err := CheckSplit(q.Split, q.Part.Stage, len(bounds)); err != nil {
		return nil, task.Permanent(err)
	}
	place, err := task.LoadPlace(ctx, state)
	if err != nil {
		return nil, err
	}
	return task.NewReader(ctx, q.Store, q.Hub, []task.Input{input}, place, func(own []task.Batch) (task.Step, error) {
		batches := make([]task.Batch, len(p.pipeline.run.scans))
		batches[scan.index] = own[0]
		step, err := p.pipeline.Handle(batches)
		return func(ctx context.Context, tx *task.Tx) error {
			if s := p.pipeline.sender; s != nil {
				s.begin(own[0])
			}
			return step(ctx, tx)
		}, err
	})
}

// handleArrivals is Pipeline.Handle for the entries of lanes.
func (p *part) handleArrivals(entries []arrival) (task.Step, error) {
	r := p.pipeline.run
	gathered := make([]*arrivals, len(r.exchanges))
	var all headers
	for turn, e := range entries {
		from := e.from.number
		if gathered[from] == nil {
			gathered[from] = e.newArrivals(len(entries) - turn)
		}
		origin, own, err := gathered[from].add(e.entry, int32(turn))
		if err != nil {
			return nil, err
		}
		if own != nil && all == nil {
			all = headers{}
		}
		if own != nil {
			all[origin] = own
		}
	}
	found, prepared := &rejects{topics: r.rejects.topics}, make([]Batch, len(gathered))
	for from, a := range gathered {
		if a != nil {
			prepared[from] = a.inlet.runStages(a.finish(), found)
		}
	}
	return p.pipeline.step(prepared, all, found), nil
}

func (p *part) entries() int64 {
	entries := p.flow.Taken
	for _, sent := range p.flow.Sent {
		entries += sent
	}
	return entries
}

func (p *part) FollowUp(ctx context.Context, tx *task.Tx) error { return p.pipeline.FollowUp(ctx, tx) }

func (p *part) Flush(ctx context.Context, tx *task.Tx) error {
	if err := p.pipeline.Flush(ctx, tx); err != nil {
		return err
	}
	if err := p.Worker.Flush(ctx, tx); err != nil || p.entries() == p.counted {
		return err
	}
	p.counted = p.entries()
	return p.flow.WriteTo(&tx.State)
}
