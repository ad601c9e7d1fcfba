package output

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/apd/v3"
	"github.com/parquet-go/parquet-go"

	"github.com/headwater-stream/headwater/internal/column"
)

// rowGroupBytes bounds the values of a row group, which is kept in memory until it is whole.
const rowGroupBytes = 32 << 20

type parquetFormat struct {
	schema  *parquet.Schema
	columns []*node
	leaves  int
	spare   []sync.Pool // Of *[]parquet.Value, for each leaf.
}

// node is a column, or a part of one.
type node struct {
	*column.Type
	children []*node
	from, to int         // Its leaves.
	repeats  int         // The level of repetition of an ARRAY's or MAP's further entries.
	required bool        // It is a MAP's key.
	width    int         // The bytes of a DECIMAL.
	limit    *apd.BigInt // The least number that a DECIMAL cannot hold, without its point.
}

// NewParquet returns Parquet with Snappy, in the encodings that every reader knows.
func NewParquet(row *column.Type) Format {
	f := &parquetFormat{}
	root, group := f.plan(row, 0)
	f.columns, f.schema, f.spare = root.children, parquet.NewSchema("row", group), make([]sync.Pool, f.leaves)
	return f
}

// orderedGroup is a group whose fields are not sorted by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (f *parquetFormat) plan(t *column.Type, repeats int) (n *node, schema parquet.Node) {
	n = &node{Type: t, from: f.leaves}
	child := func(t *column.Type) parquet.Node {
		c, schema := f.plan(t, max(repeats, n.repeats))
		n.children = append(n.children, c)
		return parquet.Optional(schema)
	}
	switch {
	case t.Kind == column.KindArray:
		n.repeats = repeats + 1
		schema = parquet.List(child(t.Elem))
	case t.Kind == column.KindMap:
		n.repeats = repeats + 1
		schema = parquet.Map(child(t.Key), child(t.Elem))
		n.children[0].required = true
	case len(t.Fields) > 0:
		group := orderedGroup{Group: parquet.Group{}}
		for _, field := range t.Fields {
			group.Group[field.Name] = child(field.Type)
			group.fields = append(group.fields, parquet.Group{field.Name: group.Group[field.Name]}.Fields()...)
		}
		schema = group
	default:
		f.leaves++
		schema = parquet.Encoded(n.leaf(), &parquet.Plain)
	}
	n.to = f.leaves
	return n, schema
}

func (n *node) leaf() parquet.Node {
	switch n.Kind {
	case column.KindBoolean:
		return parquet.Leaf(parquet.BooleanType)
	case column.KindInt:
		return parquet.Int(32)
	case column.KindBigInt:
		return parquet.Int(64)
	case column.KindDouble:
		return parquet.Leaf(parquet.DoubleType)
	case column.KindBytes:
		return parquet.Leaf(parquet.ByteArrayType)
	case column.KindDate:
		return parquet.Date()
	case column.KindTime:
		return parquet.TimeAdjusted(parquet.Millisecond, false)
	case column.KindTimestamp:
		return parquet.Timestamp(parquet.Millisecond)
	case column.KindDecimal:
		n.limit, _ = new(apd.BigInt).SetString("1"+strings.Repeat("0", n.Precision), 10)
		switch {
		case n.Precision <= 9:
			return parquet.Decimal(n.Scale, n.Precision, parquet.Int32Type)
		case n.Precision <= 18:
			return parquet.Decimal(n.Scale, n.Precision, parquet.Int64Type)
		}
		n.width = n.limit.BitLen()/8 + 1
		return parquet.Decimal(n.Scale, n.Precision, parquet.FixedLenByteArrayType(n.width))
	}
	return parquet.String() // Also for a STRUCT without fields, since no group may be empty.
}

// leafValues are those of one leaf, with their levels.
type leafValues struct {
	values []parquet.Value
	home   *sync.Pool
}

func (f *parquetFormat) Encode(rows *column.Vector) (Piece, []column.Fault) {
	p := Piece{leaves: make([]leafValues, f.leaves), bytes: rows.Size()}
	for i := range p.leaves {
		l := &p.leaves[i]
		l.home = &f.spare[i]
		if spare, ok := l.home.Get().(*[]parquet.Value); ok {
			l.values = *spare
		}
		l.values = slices.Grow(l.values, rows.Len)
	}
	var faults []column.Fault
	for c, n := range f.columns {
		if n.shredFlat(&p.leaves[n.from], rows.Children[c]) {
			continue
		}
		for row := range rows.Len {
			if err := n.shred(p.leaves, rows.Children[c], row, 0, 0); err != nil {
				faults = append(faults, column.Fault{Row: row, Err: fmt.Errorf("column %s: %w", rows.Type.Fields[c].Name, err)})
			}
		}
	}
	if faults != nil {
		return Piece{}, faults
	}
	return p, nil
}

// shredFlat is a quicker shred of a whole column. It reports whether that is of a type
// that has no parts and no faults.
func (n *node) shredFlat(leaf *leafValues, v *column.Vector) bool {
	values := leaf.values[:v.Len]
	switch n.Kind {
	case column.KindBigInt, column.KindTimestamp:
		for i := range values {
			values[i] = parquet.Int64Value(v.Ints[i]).Level(0, 1, n.from)
		}
	case column.KindDouble:
		for i := range values {
			values[i] = parquet.DoubleValue(v.Floats[i]).Level(0, 1, n.from)
		}
	case column.KindString:
		for i := range values {
			values[i] = parquet.ByteArrayValue(validText(v.Bytes(i))).Level(0, 1, n.from)
		}
	default:
		return false
	}
	for i, null := range v.Nulls {
		if null {
			values[i] = parquet.NullValue().Level(0, 0, n.from)
		}
	}
	leaf.values = values
	return true
}

// shred adds value i of v to the leaves, given the levels that lead to it.
func (n *node) shred(leaves []leafValues, v *column.Vector, i, repeats, defined int) error {
	switch null := v.IsNull(i); {
	case null && n.required:
		return errors.New("a MAP in Parquet cannot have a NULL key")
	case null:
		n.absent(leaves, repeats, defined)
		return nil
	case !n.required:
		defined++
	}
	if n.children == nil {
		value, err := n.value(v, i)
		leaves[n.from].values = append(leaves[n.from].values, value.Level(repeats, defined, n.from))
		return err
	}
	from, to := i, i+1
	if n.Kind != column.KindStruct {
		if from, to = v.Span(i); from == to {
			n.absent(leaves, repeats, defined)
		}
		defined++
	}
	for entry := from; entry < to; entry, repeats = entry+1, n.repeats {
		for c, child := range n.children {
			if err := child.shred(leaves, v.Children[c], entry, repeats, defined); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) absent(leaves []leafValues, repeats, defined int) {
	for leaf := n.from; leaf < n.to; leaf++ {
		leaves[leaf].values = append(leaves[leaf].values, parquet.NullValue().Level(repeats, defined, leaf))
	}
}

func (n *node) value(v *column.Vector, i int) (parquet.Value, error) {
	switch n.Kind {
	case column.KindBoolean:
		return parquet.BooleanValue(v.Bools[i]), nil
	case column.KindInt, column.KindDate, column.KindTime:
		if v.Ints[i] < math.MinInt32 || v.Ints[i] > math.MaxInt32 {
			return parquet.Value{}, fmt.Errorf("the value is past the range of Parquet's %s", n.Type)
		}
		return parquet.Int32Value(int32(v.Ints[i])), nil
	case column.KindBigInt, column.KindTimestamp:
		return parquet.Int64Value(v.Ints[i]), nil
	case column.KindDouble:
		return parquet.DoubleValue(v.Floats[i]), nil
	case column.KindDecimal:
		return n.decimal(&v.Decimals[i])
	case column.KindString:
		return parquet.ByteArrayValue(validText(v.Bytes(i))), nil
	case column.KindBytes:
		return parquet.ByteArrayValue(v.Bytes(i)), nil
	}
	return parquet.ByteArrayValue(AppendJSON(nil, v, i)), nil
}

func (n *node) decimal(d *apd.Decimal) (parquet.Value, error) {
	exact := true
	if int(d.Exponent) != -n.Scale {
		scaled := new(apd.Decimal)
		condition, err := apd.BaseContext.WithPrecision(uint32(n.Precision)).Quantize(scaled, d, int32(-n.Scale))
		d, exact = scaled, err == nil && !condition.Inexact()
	}
	if !exact || d.Coeff.Cmp(n.limit) >= 0 {
		return parquet.Value{}, fmt.Errorf("the value has more digits than %s", n.Type)
	}
	if n.width == 0 {
		digits := d.Coeff.Int64()
		if d.Negative {
			digits = -digits
		}
		if n.Precision <= 9 {
			return parquet.Int32Value(int32(digits)), nil
		}
		return parquet.Int64Value(digits), nil
	}
	digits := d.Coeff.FillBytes(make([]byte, n.width))
	for i, carry := n.width-1, true; d.Negative && i >= 0; i-- { // Two's complement.
		if digits[i] = ^digits[i]; carry {
			digits[i]++
			carry = digits[i] == 0
		}
	}
	return parquet.FixedLenByteArrayValue(digits), nil
}

type parquetFile struct {
	w     *parquet.GenericWriter[any]
	bytes int // Of the open row group.
}

func (f *parquetFormat) Create(w io.Writer) File {
	return &parquetFile{w: parquet.NewGenericWriter[any](w, f.schema, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1))}
}

func (f *parquetFile) Add(p Piece) error {
	writers := f.w.ColumnWriters()
	for i, l := range p.leaves {
		if _, err := writers[i].WriteRowValues(l.values); err != nil {
			return err
		}
		l.home.Put(new(l.values[:0]))
	}
	if f.bytes += p.bytes; f.bytes < rowGroupBytes {
		return nil
	}
	f.bytes = 0
	return f.w.Flush()
}

func (f *parquetFile) Size() int64 { return f.w.Size() }
func (f *parquetFile) End() error  { return f.w.Close() }
