package engine

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/store"
)

// A query for plain columns of one key of a kept table is planned once for all keys.
// It is only a short cut: whatever is in doubt is left to the query's own plan.

// maxKeyQueries bounds the forms that are remembered.
const maxKeyQueries = 1024

// keyQueries has the forms that were asked under one catalog.
type keyQueries struct {
	mu      sync.Mutex
	catalog *catalog.Catalog
	byForm  map[string]*keyQuery // Nil for one that the short cut does not serve.
}

type keyQuery struct {
	table    *catalog.Relation
	declared *column.Type
	reader   *exec.KeyReader
	row      *column.Type
	columns  []int // The table's column for each of row's.
	// feeding are the inputs of the queries that feed the table, and freshAt their
	// bounds when it was last known to be up to date.
	feeding []string
	freshAt atomic.Pointer[[]store.Span]
}

// appendForm spells a query without its WHERE, or returns nil if it is not that simple.
func appendForm(form []byte, q *syntax.Query) []byte {
	if q.With != nil || len(q.Selects) != 1 || q.OrderBy != nil || q.Limit != nil || q.Offset != nil {
		return nil
	}
	sel := q.Selects[0]
	if sel.From == nil || sel.From.Query != nil || sel.From.Alias.Name != "" || sel.Where == nil || sel.Distinct ||
		sel.Joins != nil || sel.Window != nil || sel.GroupBy != nil || sel.PartitionBy != nil || sel.Having != nil {
		return nil
	}
	name := func(text string) { form = append(binary.AppendUvarint(form, uint64(len(text))), text...) }
	name(sel.From.Name.Name)
	for _, item := range sel.Items {
		switch ref, plain := item.Expr.(*syntax.ColumnRef); {
		case item.Star && item.Source == "":
			name("")
		case plain && ref.Source == "":
			name(ref.Name)
		default:
			return nil
		}
		name(item.Alias.Name)
	}
	return form
}

// answerByKey answers a query by the short cut, if that serves.
func (s *session) answerByKey(ctx context.Context, c *catalog.Catalog, q *syntax.Query) (answered bool, err error) {
	form := appendForm(make([]byte, 0, 128), q)
	if form == nil {
		return false, nil
	}
	table := c.Relations[q.Selects[0].From.Name.Name]
	if table == nil || table.Kind != catalog.Table || table.Window != nil {
		return false, nil
	}
	key := make([]*column.Vector, len(table.Columns))
	if !s.fillKey(c, table, key, q.Selects[0].Where) {
		return false, nil
	}
	for i, col := range table.Columns {
		if col.Role == catalog.RoleKey && key[i] == nil {
			return false, nil
		}
	}
	k := s.keyQuery(ctx, c, form, q)
	if k == nil {
		return false, nil
	}
	if err := s.freshenOnChange(ctx, c, k); err != nil {
		return true, err
	}
	found, sound, err := k.reader.Read(ctx, column.Rows(k.declared, 1, key...))
	if err != nil || !sound {
		return err != nil, err
	}
	if err := s.send(Event{Begin: k.row}); err != nil {
		return true, err
	}
	if found != nil {
		columns := make([]*column.Vector, len(k.columns))
		for i, from := range k.columns {
			columns[i] = found.Children[from]
		}
		if err := s.send(Event{Rows: column.Rows(k.row, 1, columns...)}); err != nil {
			return true, err
		}
	}
	return true, s.send(Event{End: true})
}

// fillKey reports whether a condition only gives key columns a value each, of their own kind.
func (s *session) fillKey(c *catalog.Catalog, table *catalog.Relation, key []*column.Vector, condition syntax.Expr) bool {
	term, ok := condition.(*syntax.Binary)
	if ok && term.Op == syntax.OpAnd {
		return s.fillKey(c, table, key, term.Left) && s.fillKey(c, table, key, term.Right)
	}
	if !ok || term.Op != syntax.OpEq {
		return false
	}
	ref, ok := term.Left.(*syntax.ColumnRef)
	if !ok || ref.Source != "" {
		return false
	}
	i := table.ColumnIndex(ref.Name)
	if i < 0 || table.Columns[i].Role != catalog.RoleKey || key[i] != nil {
		return false
	}
	var given column.Kind
	switch value := term.Right.(type) {
	case *syntax.Literal:
		if given = value.Kind; given == column.KindString && table.Columns[i].Type.Kind == given {
			key[i] = column.New(column.String, 1)
			key[i].AppendText(value.Text)
			return utf8.ValidString(value.Text)
		}
	case *syntax.Param:
		given = s.parameters[value.Index].Type.Kind
	}
	whole := func(k column.Kind) bool { return k == column.KindInt || k == column.KindBigInt }
	t := table.Columns[i].Type
	if (given != column.KindString || t.Kind != column.KindString) && (!whole(given) || !whole(t.Kind)) {
		return false
	}
	var err error
	key[i], err = s.planner(c).Constant(term.Right, t)
	// A format may write text that is not UTF-8 as some that is.
	return err == nil && !key[i].IsNull(0) && utf8.Valid(key[i].Data)
}

func (s *session) keyQuery(ctx context.Context, c *catalog.Catalog, form []byte, q *syntax.Query) *keyQuery {
	known := &s.keyQueries
	known.mu.Lock()
	k, seen := known.byForm[string(form)]
	seen = seen && known.catalog == c
	known.mu.Unlock()
	if seen {
		return k
	}
	k, err := s.prepareKeyQuery(ctx, c, q)
	if err != nil {
		return nil // The query's own plan meets the same error.
	}
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.catalog != c || len(known.byForm) >= maxKeyQueries {
		known.catalog, known.byForm = c, map[string]*keyQuery{}
	}
	known.byForm[string(form)] = k
	return k
}

// prepareKeyQuery takes from the query's plan the result's type and where the rows are.
func (s *session) prepareKeyQuery(ctx context.Context, c *catalog.Catalog, q *syntax.Query) (*keyQuery, error) {
	planned, err := s.planner(c).OneOff(q)
	if err != nil {
		return nil, err
	}
	node := planned.Root
	for _, inputs := node.Explain(); len(inputs) == 1; _, inputs = node.Explain() {
		node = inputs[0]
	}
	stored, ok := node.(*exec.Stored)
	if !ok || stored.Keys == nil {
		return nil, nil
	}
	k := &keyQuery{table: stored.Relation, declared: stored.Relation.Declared(), row: planned.Root.Type()}
	for _, item := range q.Selects[0].Items {
		if ref, plain := item.Expr.(*syntax.ColumnRef); plain {
			k.columns = append(k.columns, k.table.ColumnIndex(ref.Name))
			continue
		}
		for range k.table.Columns {
			if len(k.columns) < len(k.row.Fields) {
				k.columns = append(k.columns, k.table.ColumnIndex(k.row.Fields[len(k.columns)].Name))
			}
		}
	}
	if len(k.columns) != len(k.row.Fields) || slices.Contains(k.columns, -1) {
		return nil, nil
	}
	want := &column.Projection{}
	for _, i := range k.columns {
		want.Add(i)
	}
	for _, feeder := range c.Upstream(k.table.Topic) {
		k.feeding = append(k.feeding, feeder.Topics()...)
	}
	k.reader, err = stored.KeyReader(ctx, s.env, want)
	return k, err
}

// freshenOnChange is freshen, unless nothing has been appended since the last one that went well.
func (s *session) freshenOnChange(ctx context.Context, c *catalog.Catalog, k *keyQuery) error {
	var now []store.Span
	for _, topic := range k.feeding {
		bounds, err := s.env.Store.Bounds(ctx, topic)
		if err != nil {
			return err
		}
		now = append(now, bounds...)
	}
	if last := k.freshAt.Load(); last != nil && slices.Equal(*last, now) {
		return nil
	}
	warned := false
	watched := s.with(func(next *session) {
		next.send = func(e Event) error {
			warned = true
			return s.send(e)
		}
	})
	err := watched.freshen(ctx, c, []*catalog.Relation{k.table})
	if err == nil && !warned {
		k.freshAt.Store(new(slices.Clone(now)))
	}
	return err
}
