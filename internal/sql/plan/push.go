package plan

import (
	"math"
	"slices"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// Push is a planned SELECT with EMIT.
type Push struct {
	Query
	Keys []bool // As in exec.Push.
	// Keyed says that Keys mark all of a table's key, and so tell its rows apart.
	Keyed bool
	Limit int64
}

// Push plans a query that keeps running, and sends its rows to the caller. Unlike
// a persistent one it may select any columns, and have a LIMIT.
func (p Planner) Push(q *syntax.Query) (*Push, error) {
	b, unlimited := &builder{Planner: p, push: true}, *q
	unlimited.Limit = nil
	f, items, err := b.endless(&unlimited)
	if err != nil {
		return nil, err
	}
	project := &exec.Project{Input: f.node}
	for _, it := range items {
		if slices.Contains(project.Names, it.name) {
			return nil, syntax.Errorf(it.Pos, "two columns are named %s", syntax.QuoteName(it.name)).Hintf("Give one another name with AS.")
		}
		project.Names = append(project.Names, it.name)
	}
	if project.Exprs, err = b.bindItems(f, items); err != nil {
		return nil, err
	}
	out := &Push{Query: Query{Root: project, Inputs: b.inputs, Lookups: b.lookups}}
	forms := f.forms(items)
	for i := 0; f.table && i < len(items); i++ {
		ref, isColumn := items[i].ast.(*syntax.ColumnRef)
		k := slices.IndexFunc(f.keys, func(k key) bool { return slices.Contains(k.forms, forms[i]) })
		// Of the columns that equal a join's key, the others are NULL where their side is missing.
		if k >= 0 && f.keys[k].value != nil && f.keys[k].place(forms) == i {
			project.Exprs[i] = f.keys[k].value
		}
		out.Keys = append(out.Keys, k >= 0 || isColumn && (ref.Name == catalog.WindowStart || ref.Name == catalog.WindowEnd))
	}
	out.Keyed = f.table && f.selectsKey(items, forms)
	out.Limit, err = b.count("LIMIT", q.Limit, math.MaxInt64)
	return out, err
}

// selectsKey reports whether the items have every part of a table's key.
func (f *frame) selectsKey(items []item, forms []string) bool {
	selects := func(name string) bool {
		return slices.ContainsFunc(items, func(it item) bool {
			ref, isColumn := it.ast.(*syntax.ColumnRef)
			return isColumn && ref.Name == name
		})
	}
	// One bound tells windows of a fixed size apart, but a session moves either.
	start, end := selects(catalog.WindowStart), selects(catalog.WindowEnd)
	if f.window != nil && (!start && !end || f.window.SizeMillis == 0 && start != end) {
		return false
	}
	return !slices.ContainsFunc(f.keys, func(k key) bool { return k.place(forms) < 0 })
}
