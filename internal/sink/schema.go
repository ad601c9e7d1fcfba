package sink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/record"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Schema describes the rows that a sink writes.
type Schema struct {
	// Row has the input's declared columns, and then the bounds of its window, if any.
	Row   *column.Type
	Table bool
	// Key lists the columns that identify a table's row, or that a stream is keyed by.
	// A table without any has at most one row.
	Key []int

	shape  string // What each Sum starts with.
	fields []int  // The place of each column in a record.RowType.
}

// SchemaOf returns the schema of a stream or table.
func SchemaOf(r *catalog.Relation) Schema {
	s := Schema{Row: r.Declared(), Table: r.Kind == catalog.Table, Key: r.Indexes(catalog.RoleKey)}
	for i := range r.Columns {
		s.fields = append(s.fields, i)
	}
	id := store.NewID([]byte(s.Row.String()))
	if s.shape = fmt.Sprintf("%x/", id[:4]); r.Window == nil {
		return s
	}
	whole := record.RowType(r)
	for _, name := range []string{catalog.WindowStart, catalog.WindowEnd} {
		// Only a session's end does not follow from its start.
		if name == catalog.WindowStart || r.Window.SizeMillis == 0 {
			s.Key = append(s.Key, len(s.fields))
		}
		i := whole.FieldIndex(name)
		s.fields, s.Row.Fields = append(s.fields, i), append(s.Row.Fields, whole.Fields[i])
	}
	return s
}

// Want returns what a sink decodes of its input's records.
func (s Schema) Want() *column.Projection {
	want := &column.Projection{}
	for _, i := range s.fields {
		want.Add(i)
	}
	return want
}

func (s Schema) rows(decoded task.Batch) *column.Vector {
	rows := column.Rows(s.Row, decoded.Len())
	for _, i := range s.fields {
		rows.Children = append(rows.Children, decoded.Rows.Children[i])
	}
	return rows
}

// batches cuts decoded records into batches within some limits.
func (s Schema) batches(decoded task.Batch, limits Limits) (batches []*Batch) {
	rows, faults := s.rows(decoded), decoded.Faults
	rowBytes := rows.Size()/decoded.Len() + 1
	step := max(1, min(limits.Rows, limits.Bytes/rowBytes))
	for from := 0; from < decoded.Len(); from += step {
		to := min(from+step, decoded.Len())
		b := &Batch{
			Rows: rows.Slice(from, to), Partitions: decoded.Partitions[from:to], Offsets: decoded.Offsets[from:to], Times: decoded.Times[from:to],
			last: map[int32]Mark{}, bytes: rowBytes * (to - from),
		}
		for ; len(faults) > 0 && faults[0].Row < to; faults = faults[1:] {
			b.Refuse(faults[0].Row-from, faults[0].Err.Error())
		}
		if s.Table {
			b.Deleted = record.NoValue(decoded.Rows)[from:to]
			s.refuseKeyless(b)
		}
		for row, p := range slices.Backward(b.Partitions) {
			if row+1 < b.Len() && p == b.Partitions[row+1] {
				continue
			}
			if _, seen := b.last[p]; !seen {
				b.last[p] = Mark{b.Offsets[row], s.sumOf(b.Rows, row)}
			}
		}
		batches = append(batches, b)
	}
	return batches
}

func (s Schema) refuseKeyless(b *Batch) {
	var keys []*column.Vector
	for _, i := range s.Key {
		keys = append(keys, b.Rows.Children[i])
	}
	for row, null := range record.AllNull(keys) {
		if null {
			b.Refuse(row, "a table's record needs a key, and this one has none")
		}
	}
}

// sumOf returns a Mark's Sum: a hash of the columns, a slash, and a hash of a row's values.
func (s Schema) sumOf(rows *column.Vector, row int) string {
	id := store.NewID(rows.AppendKey(nil, row))
	return fmt.Sprintf("%s%x", s.shape, id[:8])
}

// AppendKey appends bytes that are equal only for rows of one key.
func (s Schema) AppendKey(dst []byte, b *Batch, row int) []byte {
	for _, i := range s.Key {
		dst = b.Rows.Children[i].AppendKey(dst, row)
	}
	return dst
}

// Lowered returns a vector whose STRUCTs have those field names in lower case that
// SQL has put in upper case.
func Lowered(v *column.Vector) *column.Vector {
	if len(v.Children) == 0 {
		return v
	}
	out, t := *v, *v.Type
	out.Type, out.Children, t.Fields = &t, slices.Clone(v.Children), slices.Clone(t.Fields)
	for i, child := range v.Children {
		out.Children[i] = Lowered(child)
	}
	if t.Elem != nil {
		t.Elem = out.Children[len(out.Children)-1].Type
	}
	for i, f := range t.Fields {
		if lower := strings.ToLower(f.Name); f.Name == strings.ToUpper(f.Name) && v.Type.FieldIndex(lower) < 0 {
			t.Fields[i].Name = lower
		}
		t.Fields[i].Type = out.Children[i].Type
	}
	return &out
}
