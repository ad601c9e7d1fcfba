// Package exec runs plans, on batches of typed columns.
//
// A plan is a tree of Nodes. Opening it gives a tree of operators, and a pass
// pulls batches through that tree. A persistent query makes one pass for each
// step of its task, in which every scan yields that step's records, and one more
// pass before each commit, in which operators emit and save what they have held
// back. A one-off query is a single pass that is both: its scans read all of
// history, and then everything is emitted.
//
// An operator with more to do than fits a commit records that in its state, and
// calls Tx.Again. After the commit comes a follow-up pass, in which scans yield
// nothing. There is one after every restart too.
//
// Work that needs no state is a stage. Stages directly above a scan become part
// of it, and so run in parallel, while the rest runs in order on one goroutine.
package exec

import (
	"context"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/columncache"
	"github.com/headwater-stream/headwater/internal/format/codecs"
	"github.com/headwater-stream/headwater/internal/lookup"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Node is a step of a plan. It never changes, and can be opened many times.
type Node interface {
	// Type is that of the rows that the node yields.
	Type() *column.Type
	// Explain returns a line for EXPLAIN, and the node's inputs.
	Explain() (string, []Node)
	open(ctx context.Context, r *run, d Demand) (operator, error)
}

// Demand is what a node's consumer needs of it.
type Demand struct {
	// Columns must be there. Others may be, or may be nil.
	Columns *column.Projection
	// Old asks a table for Retract rows.
	Old bool
}

// operator is an open node.
type operator interface {
	// pass yields the operator's rows for the run's present pass, in batches that
	// are not empty.
	pass(ctx context.Context, yield func(Batch) error) error
}

// Env is what plans run on.
type Env struct {
	Store   store.Store
	Hub     *task.Hub
	Formats *codecs.Set
	// Columns keeps what one-off queries decode. It may be nil.
	Columns *columncache.Cache
	// CacheBytes bounds the state that each operator keeps in memory.
	CacheBytes int
	// Lookups returns a lookup table as it is defined now.
	Lookups func(context.Context, *catalog.Relation) (*lookup.Table, error)
	// First has the topics that a join brings up to date before its other inputs.
	First []string
	// Scratch gives a one-off query empty state to spill to, which Release removes.
	Scratch func(context.Context) (store.Lease, error)
	// ScratchDir takes the files that a one-off query spills to. It is made when
	// needed. Empty means the system's directory for temporary files.
	ScratchDir string
}

// run is what the operators of one open plan share.
type run struct {
	Env
	oneOff bool
	// transient marks a push query, whose state no later version takes over.
	transient bool
	scans     []*scanner
	spaces    map[byte]byte // How many spaces of each kind were made.

	// cuts is nil unless the plan is split. exchanges has them by sending stage, once open.
	cuts      map[cutPoint]cut
	exchanges []*exchange

	state   store.State // What earlier commits or spills wrote.
	scratch store.Lease // Nil until a one-off query spills.
	tx      *task.Tx    // Takes the present pass's changes.
	rejects rejects     // Of the ordered part of the pass.

	// flushing is true in the pass before a commit, and in a one-off query.
	flushing bool
	// following is true in a follow-up pass, whose reads see every earlier write.
	following bool
	// caughtUpAt is set in the passes that let the wall clock close windows. All that
	// was stored by then has been read.
	caughtUpAt  time.Time
	idleTimeout time.Duration
	// firstRetained, if a window has a retention, gives the mark of the earliest
	// window whose row is still to be stored.
	firstRetained func() int64
	// prepared has each scan's rows for a persistent query's present pass.
	prepared []Batch
	// headers are those of the latest step's records, and of earlier ones whose
	// results a join is yielding.
	headers headers
	// kept has the type of the rows that operators keep in state, in order of opening.
	kept []*column.Type
	// rekeyed says that PARTITION BY made the key of the results.
	rekeyed bool
	// leftOut takes a one-off query's rejects.
	leftOut func([]task.Reject)
	once    *once // Nil in a persistent query.
}

// stage is work without state. It is not given an empty batch.
type stage func(Batch, *rejects) Batch

// then returns the operator that runs input and then a stage.
func (r *run) then(input operator, s stage) operator {
	if scan, ok := input.(*scanner); ok {
		scan.stages = append(scan.stages, s)
		return scan
	}
	return operatorFunc(func(ctx context.Context, yield func(Batch) error) error {
		return input.pass(ctx, func(b Batch) error {
			if b = s(b, &r.rejects); r.rejects.err != nil || b.Len() == 0 {
				return r.rejects.err
			}
			return yield(b)
		})
	})
}

type operatorFunc func(context.Context, func(Batch) error) error

func (f operatorFunc) pass(ctx context.Context, yield func(Batch) error) error { return f(ctx, yield) }

// report hands on the rejects gathered so far.
func (r *run) report(found *rejects) error {
	switch {
	case found.err != nil:
		return found.err
	case r.leftOut != nil:
		r.leftOut(found.list)
	default:
		r.tx.Reject(found.list...)
	}
	found.list = nil
	return nil
}
