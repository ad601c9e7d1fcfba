package record

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
)

// Encode makes records of rows that have the relation's declared columns and,
// if it is windowed, then the window's start and end. Where absent is true, the
// record gets no value; nil means nowhere. The faults are in row order, and their
// records must not be stored.
func (c *Codec) Encode(rows *column.Vector, absent []bool, times []int64) (store.Records, []column.Fault) {
	var records store.Records
	var faults, more []column.Fault
	records.Times, faults = c.clock.times(rows, absent, times)
	faults = append(faults, c.negativeTimes(records.Times, absent)...)
	records.Keys, more = c.EncodeKeys(rows)
	faults = append(faults, more...)

	values := c.value.of(rows)
	values.Nulls = absent
	records.Values, more = c.value.Encode(values)
	faults = append(faults, more...)

	if records.Size() > MaxKeyBytes {
		faults = append(faults, oversized(records)...)
	}
	slices.SortStableFunc(faults, func(x, y column.Fault) int { return x.Row - y.Row })
	return records, faults
}

// negativeTimes finds the rows whose time is a negative BIGINT, which in results
// is a stand-in such as -1 far more often than a time before 1970.
func (c *Codec) negativeTimes(times []int64, absent []bool) (faults []column.Fault) {
	place := c.Relation.ColumnIndex(c.Relation.Timestamp.Column)
	if !c.Relation.Derived || place < 0 || c.Relation.Columns[place].Type.Kind != column.KindBigInt {
		return nil
	}
	for i, time := range times {
		if time < 0 && (absent == nil || !absent[i]) {
			faults = append(faults, column.Fault{Row: i, Err: fmt.Errorf(
				"timestamp column %s: it is negative (for a time before 1970, use a TIMESTAMP column)", column.QuoteName(c.Relation.Timestamp.Column))})
		}
	}
	return faults
}

// MaxKeyBytes bounds a record's key, so that it also fits in a task's state.
const MaxKeyBytes = store.MaxStateKeyBytes / 2

func oversized(records store.Records) (faults []column.Fault) {
	for i := range records.Len() {
		if size := records.RecordSize(i); size > store.MaxRecordBytes {
			faults = append(faults, column.Fault{Row: i, Err: fmt.Errorf("the result has %d bytes, and a record may have %d", size, store.MaxRecordBytes)})
		} else if records.Keys != nil && len(records.Keys.Bytes(i)) > MaxKeyBytes {
			faults = append(faults, column.Fault{Row: i, Err: fmt.Errorf("the key has %d bytes, and may have %d", len(records.Keys.Bytes(i)), MaxKeyBytes)})
		}
	}
	return faults
}

// EncodeKeys is Encode for the keys alone. It returns nil if there are none.
func (c *Codec) EncodeKeys(rows *column.Vector) (keys *column.Vector, faults []column.Fault) {
	switch {
	case len(c.key.columns) > 0:
		fields := c.key.of(rows)
		if !c.ComputedKeys || len(c.key.columns) == 1 {
			fields.Nulls = AllNull(fields.Children)
		}
		keys, faults = c.key.Encode(fields)
	case c.Relation.Kind == catalog.Table:
		// A global aggregate has one row, and a compacted topic needs a key for it.
		keys = &column.Vector{Type: column.Bytes, Len: rows.Len, Offsets: make([]uint32, rows.Len+1)}
	}
	if w := c.Relation.Window; w != nil {
		declared := len(c.Relation.Columns)
		keys = withWindows(keys, rows.Children[declared], rows.Children[declared+1], w)
	}
	return keys, faults
}

// AllNull says for each row whether all of the columns are NULL, or returns nil
// if that is nowhere so.
func AllNull(columns []*column.Vector) []bool {
	if len(columns) == 0 || slices.ContainsFunc(columns, func(v *column.Vector) bool { return v.Nulls == nil }) {
		return nil
	}
	nulls := slices.Clone(columns[0].Nulls)
	for _, v := range columns[1:] {
		for i := range nulls {
			nulls[i] = nulls[i] && v.Nulls[i]
		}
	}
	return nulls
}

func (p part) of(rows *column.Vector) *column.Vector {
	fields := make([]*column.Vector, len(p.columns))
	for field, i := range p.columns {
		fields[field] = rows.Children[i]
	}
	return column.Rows(p.row, rows.Len, fields...)
}

func withWindows(keys, starts, ends *column.Vector, w *catalog.Window) *column.Vector {
	out := column.New(column.Bytes, keys.Len)
	out.Data = make([]byte, 0, len(keys.Data)+keys.Len*WindowBytes(w))
	for i := range keys.Len {
		if keys.IsNull(i) {
			out.AppendNull()
			continue
		}
		out.Data = append(out.Data, keys.Bytes(i)...)
		if WindowBytes(w) == 16 {
			out.Data = binary.BigEndian.AppendUint64(out.Data, uint64(ends.Ints[i]))
		}
		out.Data = binary.BigEndian.AppendUint64(out.Data, uint64(starts.Ints[i]))
		out.EndBytes()
	}
	return out
}
