package function

import (
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/types"
)

func roundingFunctions() []Function {
	const places = " Negative places count to the left of the point. Without places, a DECIMAL loses its scale."
	const carry = " A DECIMAL gets one more digit in a query over history, and elsewhere fails if it needs that digit."
	return withAliases(map[string][]string{"CEIL": {"CEILING"}},
		Scalar("CEIL", "Returns the smallest whole number that is not below x."+carry,
			rounding(func(negative bool, _ int) bool { return !negative }).keepingType(math.Ceil)...),
		Scalar("FLOOR", "Returns the largest whole number that is not above x."+carry,
			rounding(func(negative bool, _ int) bool { return negative }).keepingType(math.Floor)...),
		Scalar("ROUND", "Rounds to the nearest number with so many decimal places, or none. A half goes up, so -2.5 gives -2."+places+carry,
			rounding(func(negative bool, half int) bool { return half > 0 || half == 0 && !negative }).toPlaces()...),
		Scalar("TRUNC", "Drops the digits after so many decimal places, or after the point."+places,
			rounding(func(bool, int) bool { return false }).toPlaces()...),
	)
}

// rounding reports whether a number that loses digits moves away from zero.
// half compares what is lost with half of the last digit that is kept.
type rounding func(negative bool, half int) bool

func (r rounding) keepingType(double func(float64) float64) []Overload {
	return []Overload{
		Def("(x INT) INT", firstArgument()),
		Def("(x BIGINT) BIGINT", firstArgument()),
		Def("(x DECIMAL) DECIMAL", Map1(r.wholeDecimal)).Returning(r.resultType),
		Def("(x DOUBLE) DOUBLE", Map1(double)),
	}
}

func (r rounding) toPlaces() []Overload {
	return []Overload{
		Def("(x BIGINT) BIGINT", firstArgument()),
		Def("(x DECIMAL) DECIMAL", Map1(r.wholeDecimal)).Returning(func(c *Call) (*column.Type, error) {
			t, err := r.resultType(c)
			return column.Decimal(max(1, t.Precision-t.Scale), 0), err
		}),
		Def("(x DOUBLE) BIGINT", Try1(r.wholeDouble)),
		Def("(x BIGINT, places BIGINT) BIGINT", Try2(r.integer)),
		Def("(x DECIMAL, places BIGINT) DECIMAL", Map2(r.decimal)).Returning(r.resultType),
		Def("(x DOUBLE, places BIGINT) DOUBLE", Map2(r.double)),
	}
}

// resultType has room for 9.9 to become 10.0, and no more places than a constant
// asks for. ksqlDB's is its argument's.
func (r rounding) resultType(c *Call) (*column.Type, error) {
	if c.Dialect == types.KSQL {
		return c.Result, nil
	}
	whole, scale := c.Result.Precision-c.Result.Scale, c.Result.Scale
	if r(false, 1) || r(true, 1) {
		whole++
	}
	if len(c.Constants) > 1 && c.Constants[1] != nil && !c.Constants[1].IsNull(0) {
		scale = int(min(int64(scale), max(0, c.Constants[1].Ints[0])))
	}
	return column.Decimal(max(1, whole+scale), scale), nil
}

func (r rounding) wholeDecimal(d apd.Decimal) apd.Decimal { return r.decimal(d, 0) }

func (r rounding) decimal(d apd.Decimal, places int64) apd.Decimal {
	exponent := -min(max(places, -2*types.MaxDigits), 2*types.MaxDigits)
	lose := exponent - int64(d.Exponent)
	if lose <= 0 {
		return d
	}
	var lost apd.BigInt
	unit := types.Pow10(int(min(lose, int64(d.Coeff.BitLen()/3+2)))) // A larger one also loses all, and under a half.
	kept := apd.Decimal{Negative: d.Negative, Exponent: int32(exponent)}
	kept.Coeff.QuoRem(&d.Coeff, unit, &lost)
	if lost.Sign() != 0 && r(d.Negative, lost.Add(&lost, &lost).Cmp(unit)) {
		kept.Coeff.Add(&kept.Coeff, types.Pow10(0))
	}
	return kept
}

func (r rounding) integer(n, places int64) (int64, error) {
	if places >= 0 {
		return n, nil
	}
	d := r.decimal(*apd.New(n, 0), max(places, -20))
	rounded, err := d.Int64()
	if err != nil {
		return 0, types.Overflow(column.BigInt)
	}
	return rounded, nil
}

func (r rounding) whole(x float64) float64 {
	kept := math.Trunc(x)
	lost, half := math.Abs(x-kept), 0
	if lost < 0.5 {
		half = -1
	} else if lost > 0.5 {
		half = 1
	}
	if lost > 0 && r(x < 0, half) {
		kept += math.Copysign(1, x)
	}
	return kept + 0 // Adding 0 turns -0 into 0.
}

func (r rounding) wholeDouble(x float64) (int64, error) {
	if x >= -(1<<63) && x < 1<<63 {
		return int64(r.whole(x)), nil
	}
	return 0, types.Overflow(column.BigInt)
}

// double rounds the digits that x prints as, so that 1.005 gives 1.01, though
// the nearest DOUBLE is a little less than 1.005.
func (r rounding) double(x float64, places int64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return x
	}
	if places >= 0 && places <= 22 { // These powers of ten are exact.
		unit := math.Pow10(int(places))
		// Scaling is off by far less than margin, so it decides unless it is that close to a boundary.
		const margin = 1.0 / (1 << 8)
		if scaled := x * unit; math.Abs(scaled) < 1<<40 {
			if math.RoundToEven(scaled)/unit == x {
				return x + 0
			}
			if kept := r.whole(scaled - margin); kept == r.whole(scaled+margin) {
				return kept / unit
			}
		}
	}
	var d apd.Decimal
	_, _ = d.SetFloat64(x) // A finite number always converts.
	d = r.decimal(d, places)
	return types.Float(&d) + 0
}
