package function

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
)

// maxGoDepth bounds the nesting of a Go type, which may refer to itself.
const maxGoDepth = 32

// binding converts between a Go type and its SQL type. What it reads is a copy, which
// the user's function may keep.
type binding struct {
	goType reflect.Type
	sql    string
	read   func(dst reflect.Value, v *column.Vector, i int) error // Of a value that is not NULL.
	write  func(out *column.Vector, src reflect.Value) error
}

// load is read that makes NULL the zero value.
func (b binding) load(dst reflect.Value, v *column.Vector, i int) error {
	if v.IsNull(i) {
		dst.SetZero()
		return nil
	}
	return b.read(dst, v, i)
}

func bind(t reflect.Type, depth int) (b binding, err error) {
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case depth > maxGoDepth:
		return b, fmt.Errorf("%s is nested over %d deep", t, maxGoDepth)
	case t == reflect.TypeFor[time.Time]():
		b = plainBinding("TIMESTAMP",
			func(dst reflect.Value, v *column.Vector, i int) {
				dst.Set(reflect.ValueOf(time.UnixMilli(v.Ints[i]).UTC()))
			},
			func(out *column.Vector, src reflect.Value) { out.AppendInt(src.Interface().(time.Time).UnixMilli()) })
	case kind == reflect.Bool:
		b = plainBinding("BOOLEAN",
			func(dst reflect.Value, v *column.Vector, i int) { dst.SetBool(v.Bools[i]) },
			func(out *column.Vector, src reflect.Value) { out.AppendBool(src.Bool()) })
	case kind == reflect.String:
		b = plainBinding("STRING",
			func(dst reflect.Value, v *column.Vector, i int) { dst.SetString(string(v.Bytes(i))) },
			func(out *column.Vector, src reflect.Value) {
				out.AppendText(strings.ToValidUTF8(src.String(), "\uFFFD"))
			})
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		b = plainBinding("BYTES",
			func(dst reflect.Value, v *column.Vector, i int) { dst.SetBytes(bytes.Clone(v.Bytes(i))) },
			func(out *column.Vector, src reflect.Value) { out.AppendBytes(src.Bytes()) })
	case zero.CanFloat():
		b = plainBinding("DOUBLE",
			func(dst reflect.Value, v *column.Vector, i int) { dst.SetFloat(v.Floats[i]) },
			func(out *column.Vector, src reflect.Value) { out.AppendFloat(src.Float()) })
	case zero.CanInt(), zero.CanUint():
		b = binding{sql: "BIGINT", read: readInteger, write: writeInteger}
	case kind == reflect.Pointer:
		b, err = bindPointer(t, depth)
	case kind == reflect.Slice:
		b, err = bindSlice(t, depth)
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		b, err = bindMap(t, depth)
	case kind == reflect.Struct:
		b, err = bindStruct(t, depth)
	default:
		err = fmt.Errorf("%s has no SQL type", t)
	}
	b.goType = t
	return b, err
}

func plainBinding(sql string, read func(reflect.Value, *column.Vector, int), write func(*column.Vector, reflect.Value)) binding {
	return binding{
		sql:   sql,
		read:  func(dst reflect.Value, v *column.Vector, i int) error { read(dst, v, i); return nil },
		write: func(out *column.Vector, src reflect.Value) error { write(out, src); return nil },
	}
}

func readInteger(dst reflect.Value, v *column.Vector, i int) error {
	switch n := v.Ints[i]; {
	case dst.CanInt() && !dst.OverflowInt(n):
		dst.SetInt(n)
	case dst.CanUint() && n >= 0 && !dst.OverflowUint(uint64(n)):
		dst.SetUint(uint64(n))
	default:
		return fmt.Errorf("%d does not fit Go's %s", n, dst.Type())
	}
	return nil
}

func writeInteger(out *column.Vector, src reflect.Value) error {
	switch {
	case src.CanInt():
		out.AppendInt(src.Int())
	case src.Uint() <= math.MaxInt64:
		out.AppendInt(int64(src.Uint()))
	default:
		return fmt.Errorf("%d does not fit a BIGINT", src.Uint())
	}
	return nil
}

func bindPointer(t reflect.Type, depth int) (binding, error) {
	elem, err := bind(t.Elem(), depth+1)
	return binding{
		sql: elem.sql,
		read: func(dst reflect.Value, v *column.Vector, i int) error {
			dst.Set(reflect.New(t.Elem()))
			return elem.read(dst.Elem(), v, i)
		},
		write: func(out *column.Vector, src reflect.Value) error {
			if src.IsNil() {
				out.AppendNull()
				return nil
			}
			return elem.write(out, src.Elem())
		},
	}, err
}

func bindSlice(t reflect.Type, depth int) (binding, error) {
	elem, err := bind(t.Elem(), depth+1)
	return binding{
		sql: "ARRAY<" + elem.sql + ">",
		read: func(dst reflect.Value, v *column.Vector, i int) (err error) {
			from, to := v.Span(i)
			dst.Set(reflect.MakeSlice(t, to-from, to-from))
			for e := from; e < to && err == nil; e++ {
				err = elem.load(dst.Index(e-from), v.Children[0], e)
			}
			return err
		},
		write: func(out *column.Vector, src reflect.Value) (err error) {
			for e := 0; e < src.Len() && err == nil; e++ {
				err = elem.write(out.Children[0], src.Index(e))
			}
			out.EndList()
			return err
		},
	}, err
}

func bindMap(t reflect.Type, depth int) (binding, error) {
	key, _ := bind(t.Key(), depth+1) // It is a string.
	elem, err := bind(t.Elem(), depth+1)
	return binding{
		sql: "MAP<STRING, " + elem.sql + ">",
		read: func(dst reflect.Value, v *column.Vector, i int) (err error) {
			dst.Set(reflect.MakeMap(t))
			k, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for e, to := v.Span(i); e < to && err == nil; e++ {
				err = errors.Join(key.load(k, v.Children[0], e), elem.load(value, v.Children[1], e))
				dst.SetMapIndex(k, value)
			}
			return err
		},
		write: func(out *column.Vector, src reflect.Value) (err error) {
			keys := src.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
			for _, k := range keys {
				if err == nil {
					err = errors.Join(key.write(out.Children[0], k), elem.write(out.Children[1], src.MapIndex(k)))
				}
			}
			out.EndList()
			return err
		},
	}, err
}

func bindStruct(t reflect.Type, depth int) (binding, error) {
	var fields []binding
	var declared []string
	for f := range t.Fields() {
		if !f.IsExported() {
			return binding{}, fmt.Errorf("%s has the unexported field %s", t, f.Name)
		}
		b, err := bind(f.Type, depth+1)
		if err != nil {
			return b, err
		}
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !userName.MatchString(name) {
			name = f.Name
		}
		fields, declared = append(fields, b), append(declared, strings.ToUpper(name)+" "+b.sql)
	}
	return binding{
		sql: "STRUCT<" + strings.Join(declared, ", ") + ">",
		read: func(dst reflect.Value, v *column.Vector, i int) (err error) {
			for f := 0; f < len(fields) && err == nil; f++ {
				err = fields[f].load(dst.Field(f), v.Children[f], i)
			}
			return err
		},
		write: func(out *column.Vector, src reflect.Value) (err error) {
			for f := 0; f < len(fields) && err == nil; f++ {
				err = fields[f].write(out.Children[f], src.Field(f))
			}
			out.EndStruct()
			return err
		},
	}, nil
}
