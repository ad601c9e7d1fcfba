package headwater

import (
	stdjson "encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/output"
)

// Column describes a column of an answer.
type Column struct {
	Name string
	Type string // As SQL, such as "BIGINT" or "ARRAY<STRING>".
}

func columnsOf(row *column.Type) []Column {
	columns := make([]Column, len(row.Fields))
	for i, f := range row.Fields {
		columns[i] = Column{f.Name, f.Type.String()}
	}
	return columns
}

// Row is a row of an answer.
type Row struct {
	rows    *column.Vector
	index   int
	deleted bool
}

// Deleted reports whether a SELECT with EMIT sends the row because it has left its
// table. Only its key columns then have values.
func (r Row) Deleted() bool { return r.deleted }

// Columns describes the row's columns.
func (r Row) Columns() []Column { return columnsOf(r.rows.Type) }

// Value returns column i, counted from 0, as one of:
//
//	NULL               nil
//	BOOLEAN            bool
//	INTEGER, BIGINT    int64
//	DOUBLE             float64
//	DECIMAL            encoding/json.Number, which is its exact text
//	STRING, BYTES      string, []byte
//	DATE, TIMESTAMP    time.Time, in UTC
//	TIME               time.Duration, since midnight
//	ARRAY              []any
//	MAP, STRUCT        map[string]any
func (r Row) Value(i int) any { return goValue(r.rows.Children[i], r.index) }

// Get is [Row.Value] by name, in any letter case. It returns nil if there is no such column.
func (r Row) Get(name string) any {
	if i := r.rows.Type.FieldIndex(name); i >= 0 {
		return r.Value(i)
	}
	for i, f := range r.rows.Type.Fields {
		if strings.EqualFold(f.Name, name) {
			return r.Value(i)
		}
	}
	return nil
}

// IsNull reports whether column i is NULL.
func (r Row) IsNull(i int) bool { return r.rows.Children[i].IsNull(r.index) }

// AppendJSON appends the row as a JSON object with every column, in order. Times
// are ISO 8601 text in UTC, without a zone. A deleted row ends in "$deleted":true.
func (r Row) AppendJSON(dst []byte) []byte {
	if dst = output.AppendJSON(dst, r.rows, r.index); r.deleted {
		return append(dst[:len(dst)-1], `,"$deleted":true}`...)
	}
	return dst
}

// AppendText appends column i as it stands in JSON, but a string without its
// quotes and escapes, and NULL as nothing.
func (r Row) AppendText(dst []byte, i int) []byte {
	return output.AppendText(dst, r.rows.Children[i], r.index)
}

// String returns the row as JSON.
func (r Row) String() string { return string(r.AppendJSON(nil)) }

func goValue(v *column.Vector, i int) any {
	if v.IsNull(i) {
		return nil
	}
	switch v.Type.Kind {
	case column.KindBoolean:
		return v.Bools[i]
	case column.KindInt, column.KindBigInt:
		return v.Ints[i]
	case column.KindDouble:
		return v.Floats[i]
	case column.KindDecimal:
		return stdjson.Number(v.Decimals[i].Text('f'))
	case column.KindString:
		return string(v.Bytes(i))
	case column.KindBytes:
		return append([]byte{}, v.Bytes(i)...)
	case column.KindDate:
		return time.Unix(v.Ints[i]*24*60*60, 0).UTC()
	case column.KindTime:
		return time.Duration(v.Ints[i]) * time.Millisecond
	case column.KindTimestamp:
		return time.UnixMilli(v.Ints[i]).UTC()
	case column.KindArray:
		from, to := v.Span(i)
		items := make([]any, to-from)
		for e := range items {
			items[e] = goValue(v.Children[0], from+e)
		}
		return items
	case column.KindMap:
		entries := map[string]any{}
		for e, to := v.Span(i); e < to; e++ {
			entries[string(output.AppendText(nil, v.Children[0], e))] = goValue(v.Children[1], e)
		}
		return entries
	}
	fields := make(map[string]any, len(v.Children))
	for c, f := range v.Type.Fields {
		fields[f.Name] = goValue(v.Children[c], i)
	}
	return fields
}

// parameter returns a vector of the one value that an argument gives a ?.
func parameter(arg any) (*column.Vector, error) {
	var v *column.Vector
	switch value := reflect.ValueOf(arg); {
	case arg == nil || value.Kind() == reflect.Pointer && value.IsNil():
		return column.AllNull(column.Null, 1), nil
	case value.Kind() == reflect.Pointer:
		return parameter(value.Elem().Interface())
	case value.Type() == reflect.TypeFor[time.Time]():
		return column.OfInts(column.Timestamp, []int64{arg.(time.Time).UnixMilli()}), nil
	case value.CanInt():
		return column.OfInts(column.BigInt, []int64{value.Int()}), nil
	case value.CanUint() && int64(value.Uint()) >= 0:
		return column.OfInts(column.BigInt, []int64{int64(value.Uint())}), nil
	case value.CanFloat():
		v = column.New(column.Double, 1)
		v.AppendFloat(value.Float())
	case value.Kind() == reflect.Bool:
		v = column.New(column.Boolean, 1)
		v.AppendBool(value.Bool())
	case value.Kind() == reflect.String:
		v = column.New(column.String, 1)
		v.AppendText(value.String())
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8:
		v = column.New(column.Bytes, 1)
		v.AppendBytes(value.Bytes())
	default:
		return nil, fmt.Errorf("this %T has no SQL value: pass a number that fits a BIGINT or a DOUBLE, a bool, a string, []byte, a time.Time or nil", arg)
	}
	return v, nil
}
