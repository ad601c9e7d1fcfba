package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// A source commits often, so that a crash costs few requests. A query under a
// backlog commits seldom, since each commit writes every key that changed.
const (
	sourceLinger      = 10 * time.Millisecond
	sourceCommitBytes = 4 << 20
	queryLinger       = time.Second
	queryCommitBytes  = 24 << 20
)

// unit is one partition of a task that the catalog defines. The units of one task
// share all but owner.Partition, stage, inputs and config, and catch up in order of stage.
type unit struct {
	origin
	catalog.Definition
	name, kind string // As status shows them.
	serial     int64
	stage      int
	inputs     []task.Input // Only what Place.Lag needs.
	// config has the job and its pace, and is nil if the engine does not run the unit.
	// allStarted is closed once the units that start together are running.
	config func(h *hold, allStarted <-chan struct{}) task.Config
}

func (u unit) runnable() bool { return u.config != nil && !u.Paused && !u.Retired }

// origin is what a unit was made from. Entries of the catalog never change, so a
// task must start again exactly when its origin does.
type origin struct {
	owner   store.Owner
	source  *catalog.Relation
	parent  *catalog.Relation // Of a source with for_each, or the input of a sink.
	query   *catalog.Query
	program *catalog.Program
	sink    *catalog.Sink
}

// roster is a stored catalog with its units, which are asked for at every wait.
type roster struct {
	catalog *catalog.Catalog
	units   []unit
	byTask  map[string][]unit
}

func (e *Engine) newRoster(c *catalog.Catalog) *roster {
	r := &roster{c, e.units(c), map[string][]unit{}}
	for _, units := range tasksOf(r.units) {
		r.byTask[units[0].owner.Task] = units
	}
	return r
}

// units lists a catalog's units by creation, and then by partition. The caller must not
// change the list.
func (e *Engine) units(c *catalog.Catalog) (all []unit) {
	if r := e.roster.Load(); r.catalog == c {
		return r.units
	}
	for _, r := range c.Relations {
		if r.Source != nil {
			all = append(all, e.sourceUnit(c, r))
		}
	}
	for _, q := range c.Queries {
		all = append(all, e.queryUnits(q)...)
	}
	for _, s := range c.Sinks {
		all = append(all, e.sinkUnit(c, s))
	}
	for _, p := range c.Programs {
		all = append(all, programUnits(p)...)
	}
	slices.SortFunc(all, func(a, b unit) int {
		return cmp.Or(cmp.Compare(a.serial, b.serial), store.CompareOwners(a.owner, b.owner))
	})
	return all
}

// runs splits units wherever the key changes.
func runs[K comparable](units []unit, key func(unit) K) (all [][]unit) {
	for len(units) > 0 {
		n := 1
		for n < len(units) && key(units[n]) == key(units[0]) {
			n++
		}
		all, units = append(all, units[:n]), units[n:]
	}
	return all
}

func tasksOf(units []unit) [][]unit { return runs(units, func(u unit) string { return u.owner.Task }) }

func stages(units []unit) [][]unit { return runs(units, func(u unit) int { return u.stage }) }

func (e *Engine) sourceUnit(c *catalog.Catalog, r *catalog.Relation) unit {
	return unit{
		origin: origin{owner: r.SourceOwner(), source: r, parent: parentOf(c, r)}, Definition: r.Definition, name: r.Name, kind: "source", serial: r.ID,
		config: func(h *hold, _ <-chan struct{}) task.Config {
			return task.Config{Job: sourceJob{e, r, e.tasks.environOf(r, h)}, Linger: sourceLinger, CommitBytes: sourceCommitBytes}
		},
	}
}

func (e *Engine) queryUnits(q *catalog.Query) (units []unit) {
	for _, part := range q.Parts() {
		units = append(units, unit{
			origin: origin{owner: part.Owner, query: q}, Definition: q.Definition, name: q.Name(), kind: "query", serial: q.Serial, stage: part.Stage, inputs: partInputs(q, part),
			config: func(h *hold, allStarted <-chan struct{}) task.Config {
				return task.Config{Job: queryJob{e, q, part, h.environ, allStarted}, Linger: queryLinger, CommitBytes: partCommitBytes(q, part)}
			},
		})
	}
	return units
}

func programUnits(p *catalog.Program) (units []unit) {
	for _, o := range p.Owners() {
		u := unit{origin: origin{owner: o, program: p}, name: p.Name, kind: p.Kind, serial: p.Serial}
		if p.Input != "" {
			u.inputs = []task.Input{{Topic: p.Input, Partitions: p.Reads(o)}}
		}
		units = append(units, u)
	}
	return units
}

func (e *Engine) origins(c *catalog.Catalog) map[origin]bool {
	defined := map[origin]bool{}
	for _, u := range e.units(c) {
		defined[u.origin] = true
	}
	return defined
}

// outdatedBy returns a test for the running tasks that a catalog does not define.
func (e *Engine) outdatedBy(c *catalog.Catalog) func(*running) bool {
	defined := e.origins(c)
	return func(r *running) bool { return !defined[r.origin] }
}
