package types

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/headwater-stream/headwater/internal/column"
)

// MaxDigits bounds the digits of a DECIMAL that a literal or arithmetic gives.
const MaxDigits = 10_000

// ErrOverflow is wrapped by the error for any number that its type cannot hold.
var ErrOverflow = errors.New("numeric overflow")

// Overflow returns the error for a value that does not fit t.
func Overflow(t *column.Type) error {
	return fmt.Errorf("%w: the value does not fit %s", ErrOverflow, t)
}

// FitsInt reports whether n is in the range of an INTEGER.
func FitsInt(n int64) bool { return n == int64(int32(n)) }

// AsDecimal returns the DECIMAL that holds any INTEGER or BIGINT, and any other
// type as it is.
func AsDecimal(t *column.Type) *column.Type {
	switch t.Kind {
	case column.KindInt:
		return column.Decimal(10, 0)
	case column.KindBigInt:
		return column.Decimal(19, 0)
	}
	return t
}

// DecimalOf returns the type of a DECIMAL literal with d's digits.
func DecimalOf(d *apd.Decimal) *column.Type {
	scale := max(0, int(-d.Exponent))
	return column.Decimal(max(1, int(d.NumDigits())+int(d.Exponent))+scale, scale)
}

// Fit gives d the scale of t, rounding halves away from zero. It fails if d
// then has more digits than t's precision.
func Fit(d *apd.Decimal, t *column.Type) error {
	if d.Form != apd.Finite {
		return Overflow(t)
	}
	// A digit holds more than three bits, which bounds their number without counting them.
	switch shift, bits := int(d.Exponent)+t.Scale, d.Coeff.BitLen(); {
	case bits == 0 || -shift > bits/3+1:
		d.SetFinite(0, 0)
	case shift > t.Precision:
		return Overflow(t)
	case shift > 0:
		d.Coeff.Mul(&d.Coeff, Pow10(shift))
	case shift < 0:
		var lost apd.BigInt
		unit := Pow10(-shift)
		if d.Coeff.QuoRem(&d.Coeff, unit, &lost); lost.Add(&lost, &lost).Cmp(unit) >= 0 {
			d.Coeff.Add(&d.Coeff, Pow10(0))
		}
	}
	bits := d.Coeff.BitLen()
	d.Exponent, d.Negative = int32(-t.Scale), d.Negative && bits > 0
	if bits > 3*t.Precision && d.Coeff.Cmp(Pow10(t.Precision)) >= 0 {
		return Overflow(t)
	}
	return nil
}

var powersOfTen = func() (powers [80]apd.BigInt) {
	powers[0].SetInt64(1)
	for n := 1; n < len(powers); n++ {
		powers[n].Mul(&powers[n-1], apd.NewBigInt(10))
	}
	return powers
}()

// Pow10 returns ten to the power of n, which is not negative. The result must not be changed.
func Pow10(n int) *apd.BigInt {
	if n < len(powersOfTen) {
		return &powersOfTen[n]
	}
	return new(apd.BigInt).Exp(&powersOfTen[1], apd.NewBigInt(int64(n)), nil)
}

// AppendFitted adds d to out once Fit has given it out's type. It changes d.
func AppendFitted(out *column.Vector, d *apd.Decimal) error {
	err := Fit(d, out.Type)
	if err == nil {
		out.AppendDecimal(d)
	}
	return err
}

// Float returns the DOUBLE nearest to d.
func Float(d *apd.Decimal) float64 {
	// Both operands are exact here, so the one division rounds correctly.
	if d.Coeff.BitLen() <= 53 && d.Exponent <= 0 && d.Exponent >= -22 {
		f := float64(d.Coeff.Int64()) / math.Pow10(int(-d.Exponent))
		if d.Negative {
			return -f
		}
		return f
	}
	f, _ := d.Float64() // The only error is for a value out of range, with an infinity.
	return f
}

// ParseDecimal reads a finite number, with or without a point and an exponent.
func ParseDecimal(d *apd.Decimal, text string) bool {
	if len(text) > MaxDigits {
		return false
	}
	_, _, err := d.SetString(strings.TrimSpace(text))
	return err == nil && d.Form == apd.Finite
}

// NumberType returns the narrowest type for a number written as text, or nil if
// the text is no number.
func NumberType(text string) *column.Type {
	var d apd.Decimal
	switch n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); {
	case err == nil && FitsInt(n):
		return column.Int
	case err == nil:
		return column.BigInt
	case ParseDecimal(&d, text) && DecimalOf(&d).Precision <= MaxDigits:
		return DecimalOf(&d)
	}
	return nil
}
