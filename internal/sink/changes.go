package sink

import (
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
)

// logType returns the type of the rows in a file or a request. Their names are as Lowered
// gives them. A table's are changes, which end in _deleted and _offset.
func (s Schema) logType() *column.Type {
	t := Lowered(column.New(s.Row, 0)).Type
	if !s.Table {
		return t
	}
	fields := slices.Clone(t.Fields)
	for _, f := range []column.Field{{Name: "_deleted", Type: column.Boolean}, {Name: "_offset", Type: column.BigInt}} {
		for t.FieldIndex(f.Name) >= 0 {
			f.Name = "_" + f.Name
		}
		fields = append(fields, f)
	}
	return column.Struct(fields...)
}

// logRows returns a batch as rows of the logType t.
func logRows(t *column.Type, b *Batch) *column.Vector {
	rows := column.Rows(t, b.Len(), slices.Clip(Lowered(b.Rows).Children)...)
	if b.Deleted != nil {
		offsets := make([]int64, b.Len())
		for row, offset := range b.Offsets {
			offsets[row] = int64(offset)
		}
		rows.Children = append(rows.Children, &column.Vector{Type: column.Boolean, Len: b.Len(), Bools: b.Deleted}, column.OfInts(column.BigInt, offsets))
	}
	return rows
}
