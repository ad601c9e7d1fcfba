package sink

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/types"
)

// takes reports whether a column of the class can hold values of a kind. Single
// values may still not fit.
func (c Class) takes(k column.Kind) bool {
	is := func(classes ...Class) bool { return slices.Contains(classes, c) }
	switch {
	case c == ClassAny:
		return true
	case k == column.KindBytes:
		return c == ClassBytes
	case c == ClassText:
		return true
	}
	switch k {
	case column.KindBoolean:
		return is(ClassBoolean, ClassInteger)
	case column.KindInt, column.KindBigInt:
		return is(ClassInteger, ClassDecimal, ClassSingle, ClassDouble)
	case column.KindDouble, column.KindDecimal:
		return is(ClassDecimal, ClassSingle, ClassDouble)
	case column.KindString:
		return is(ClassOther, ClassJSON)
	case column.KindDate:
		return is(ClassDate, ClassTimestamp)
	case column.KindTime:
		return c == ClassTime
	case column.KindTimestamp:
		return c == ClassTimestamp
	}
	return c == ClassJSON
}

// binding writes one of the input's columns to a Column that takes its kind.
type binding struct {
	Column
	server *Server
	key    bool
}

// appendText appends a value as the database reads it from text, and BYTES as they are.
func (c *binding) appendText(dst []byte, v *column.Vector, i int) []byte {
	switch kind := v.Type.Kind; {
	case kind == column.KindBytes:
		return append(dst, v.Bytes(i)...)
	case kind == column.KindBoolean && c.Class != ClassText:
		if v.Bools[i] {
			return append(dst, '1')
		}
		return append(dst, '0')
	case c.Class == ClassTimestamp, kind == column.KindTimestamp && c.Class == ClassAny:
		millis, start := v.Ints[i], len(dst)
		if kind == column.KindDate {
			millis *= column.MillisPerDay
		}
		dst = column.AppendTimestamp(dst, millis)
		dst[start+bytes.IndexByte(dst[start:], 'T')] = ' '
		return append(dst, c.server.Zone...)
	case types.IsNested(v.Type):
		return json.Encoder{TimesAsText: true, PlainDoubles: true}.Append(dst, v, i)
	}
	return types.AppendText(dst, v, i)
}

// argument returns a value as a statement's parameter, given its text.
func (c *binding) argument(v *column.Vector, i int, text []byte) any {
	switch kind := v.Type.Kind; {
	case kind == column.KindBytes:
		return append([]byte{}, text...) // To a driver, nil is NULL.
	case c.Class == ClassText, c.server.TextArguments:
	case kind == column.KindBoolean:
		return int64(text[0] - '0')
	case kind == column.KindInt, kind == column.KindBigInt:
		return v.Ints[i]
	case kind == column.KindDouble:
		return v.Floats[i]
	}
	return string(text)
}

// The days that every database spells alike: those of the years 1 to 9999.
const firstDay, lastDay = -719162, 2932896

// check refuses a value that the database would change without a word. What it
// refuses by itself is left to it.
func (c *binding) check(v *column.Vector, i int, text []byte) error {
	switch kind := v.Type.Kind; {
	case c.Class == ClassText, kind == column.KindBytes:
		return c.checkLength(text)
	case kind == column.KindString && c.Coerces:
		if _, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64); err == nil {
			return errors.New("would become a number")
		}
	case v.Type.IsNumeric():
		return c.checkNumber(v, i, text)
	case kind == column.KindDate:
		if v.Ints[i] < firstDay || v.Ints[i] > lastDay {
			return errYear
		}
	case kind == column.KindTimestamp && (v.Ints[i] < firstDay*column.MillisPerDay || v.Ints[i] >= (lastDay+1)*column.MillisPerDay):
		return errYear
	case types.IsTime(v.Type) && c.Digits >= 0 && c.Digits < 3 && v.Ints[i]%[]int64{1000, 100, 10}[c.Digits] != 0:
		return errRounded
	}
	return nil
}

var (
	errYear    = errors.New("is outside the years 1 to 9999")
	errRounded = errors.New("would be rounded")
)

func (c *binding) checkLength(text []byte) error {
	switch {
	// Databases cut spaces off silently, and refuse only other characters.
	case c.Length > 0 && len(text) > c.Length && utf8.RuneCount(text) > c.Length, c.Bytes > 0 && len(text) > c.Bytes:
		return errors.New("is too long")
	case c.Padded && c.Class == ClassBytes && len(text) < c.Bytes:
		return errors.New("would be filled up with zero bytes")
	case c.Padded && c.Class == ClassText && bytes.HasSuffix(text, []byte(" ")):
		return errors.New("would lose the space at its end")
	}
	return nil
}

func (c *binding) checkNumber(v *column.Vector, i int, text []byte) error {
	kind := v.Type.Kind
	if kind == column.KindDouble && (math.IsNaN(v.Floats[i]) || math.IsInf(v.Floats[i], 0)) {
		if c.server.Finite {
			return errors.New("cannot be stored")
		}
		return nil
	}
	bits := 0 // Of the float that it must survive.
	switch {
	case c.Class == ClassSingle:
		bits = 32
	case c.Class == ClassDouble && kind != column.KindDouble, c.Coerces && kind == column.KindDecimal:
		bits = 64
	}
	scaled := c.Digits >= 0 && (kind == column.KindDouble || v.Type.Scale > c.Digits)
	if bits == 0 && !scaled {
		return nil
	}
	var exact, kept apd.Decimal
	types.ParseDecimal(&exact, string(text))
	if exact.Reduce(&exact); scaled && int(-exact.Exponent) > c.Digits {
		return errRounded
	}
	if bits > 0 {
		f, err := strconv.ParseFloat(string(text), bits)
		if err != nil || !types.ParseDecimal(&kept, strconv.FormatFloat(f, 'e', -1, bits)) || kept.Cmp(&exact) != 0 {
			return errRounded
		}
	}
	return nil
}

// encoded is a batch's rows, either as the lines of a COPY or as parameters.
type encoded struct {
	lines []byte
	args  []any // One for each row and column.
	ends  []int // Where each row starts in lines, or would, and where the last ends.
}

func (t *databaseTarget) Encode(b *Batch) {
	rows, width := Lowered(b.Rows), len(t.columns)
	e := &encoded{ends: make([]int, b.Len()+1)}
	if t.copier != nil {
		e.lines = make([]byte, 0, b.bytes+b.bytes/2)
	} else {
		e.args = make([]any, b.Len()*width)
	}
	var text []byte
	for row := range b.Len() {
		size := 0
		for i := 0; i < width && !b.Refused(row); i++ {
			c, v := &t.columns[i], rows.Children[i]
			if v.IsNull(row) || b.IsDeletion(row) && !c.key {
				if c.key {
					b.Refuse(row, fmt.Sprintf("the column %s is NULL, and is part of the key", c.Name))
				} else if t.copier != nil {
					e.lines = append(e.lines, '\\', 'N', '\t')
				}
				continue
			}
			text = c.appendText(text[:0], v, row)
			if err := c.check(v, row, text); err != nil {
				b.Refuse(row, fmt.Sprintf("the column %s is %s, in which %.80q %v", c.Name, c.Declared, text, err))
			} else if t.copier != nil {
				e.lines = append(appendCopyField(e.lines, v.Type.Kind, text), '\t')
			} else {
				e.args[row*width+i], size = c.argument(v, row, text), size+len(text)+16
			}
		}
		if limit := t.server.MaxBytes; limit > 0 && size > limit {
			b.Refuse(row, fmt.Sprintf("the row has %d bytes, and the server takes at most %d at once", size, limit))
		}
		switch {
		case t.copier == nil:
			e.ends[row+1] = e.ends[row] + size
		case b.Refused(row):
			e.lines, e.ends[row+1] = e.lines[:e.ends[row]], e.ends[row]
		default:
			e.lines[len(e.lines)-1], e.ends[row+1] = '\n', len(e.lines)
		}
	}
	b.Encoded = e
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendCopyField(dst []byte, kind column.Kind, text []byte) []byte {
	if kind == column.KindBytes {
		return hex.AppendEncode(append(dst, `\\x`...), text)
	}
	from := 0
	for i, c := range text {
		if escape := copyEscapes[c]; escape != 0 {
			dst, from = append(append(dst, text[from:i]...), '\\', escape), i+1
		}
	}
	return append(dst, text[from:]...)
}
