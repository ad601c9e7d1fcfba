package expr

import (
	"errors"
	"math"
	"math/bits"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/function"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/sql/types"
)

var errDivisionByZero = errors.New("division by zero")

func (b binder) unary(n *syntax.Unary) (Expr, error) {
	if n.Op == syntax.OpNot {
		e, err := b.condition("NOT", n.X)
		if err != nil {
			return nil, err
		}
		return negate(e, true), nil
	}
	e, err := b.bind(n.X)
	if err != nil {
		return nil, err
	}
	switch t := e.Type(); {
	case !t.IsNumeric() && t.Kind != column.KindNull:
		return nil, syntax.Errorf(n.Pos, "%s needs a number, but this is %s", n.Op, t).Hintf("Use CAST to make it one.")
	case n.Op == syntax.OpAdd || t.Kind == column.KindNull:
		return e, nil
	case t.Kind == column.KindDouble:
		return b.numeric("-", t, function.Map1(func(f float64) float64 { return -f }), e)
	case t.Kind == column.KindDecimal:
		return b.numeric("-", t, function.Map1(func(d apd.Decimal) apd.Decimal { d.Negative = !d.Negative; return d }), e)
	default:
		return b.numeric("-", t, function.Try1(func(n int64) (int64, error) { return subtract(0, n) }), e)
	}
}

func (b binder) arithmetic(at syntax.Pos, op syntax.Op, left, right Expr) (Expr, error) {
	l, r := left.Type(), right.Type()
	t := types.Common(l, r)
	switch {
	case t != nil && t.Kind == column.KindString && op == syntax.OpAdd:
		return b.concat(at, op, left, right)
	case t != nil && t.Kind == column.KindNull:
		return left, nil
	case t == nil || !t.IsNumeric():
		refusal := syntax.Errorf(at, "%s does not apply to %s and %s", op, l, r)
		if types.IsTime(l) || types.IsTime(r) {
			return nil, refusal.Hintf("Use TIMESTAMPADD or DATEADD to move a time, and UNIX_TIMESTAMP to get its milliseconds.")
		}
		return nil, refusal.Hintf("Use CAST to give both a numeric type.")
	case l.Kind == column.KindNull || r.Kind == column.KindNull:
		return Null(t), nil
	case t.Kind == column.KindDouble:
		return b.numeric(string(op), t, function.Try2(doubleOps[op]), convert(left, t), convert(right, t))
	case t.Kind != column.KindDecimal:
		return b.numeric(string(op), t, integerOp(op), left, right)
	}
	l, r = types.AsDecimal(l), types.AsDecimal(r)
	if t = decimalResult(op, l, r); t.Precision > types.MaxDigits {
		return nil, syntax.Errorf(at, "the result could have more than %d digits", types.MaxDigits).Hintf("CAST an operand to a smaller DECIMAL.")
	}
	return b.numeric(string(op), t, function.Try2(decimalOp(op, t)), convert(left, l), convert(right, r))
}

func (b binder) numeric(name string, t *column.Type, impl function.Impl, operands ...Expr) (Expr, error) {
	kernel, err := kernelOf(t, impl, operands)
	if err != nil {
		return nil, err
	}
	if b.nullFails {
		kernel = failOnNull(kernel)
	}
	if t.Kind == column.KindDecimal {
		return fold(&apply{name: name, typ: t, kernel: kernel, args: operands}, operands...), nil
	}
	return operator(name, t, kernel, operands...), nil
}

func failOnNull(kernel function.Kernel) function.Kernel {
	return func(in function.Input) (*column.Vector, []column.Fault) {
		out, faults := kernel(in)
		for i, null := range function.AnyNull(in.Args...) {
			if null {
				faults = append(faults, column.Fault{Row: i, Err: errNullOperand})
			}
		}
		return out, faults
	}
}

// integerOp first tries a loop without branches, and goes row by row only for a
// batch in which something may overflow.
func integerOp(op syntax.Op) function.Impl {
	careful := function.Try2(integerOps[op])
	if op == syntax.OpDiv || op == syntax.OpMod {
		return careful
	}
	return func(c *function.Call) (function.Kernel, error) {
		rowByRow, err := careful(c)
		return func(in function.Input) (*column.Vector, []column.Fault) {
			results, ok := quickIntegers(op, in.Args[0].Ints, in.Args[1].Ints)
			if !ok || c.Result.Kind == column.KindInt && !allFitInt(results) {
				return rowByRow(in)
			}
			return &column.Vector{Type: c.Result, Len: in.Len, Nulls: function.AnyNull(in.Args...), Ints: results}, nil
		}, err
	}
}

func quickIntegers(op syntax.Op, left, right []int64) (results []int64, ok bool) {
	results, right = make([]int64, len(left)), right[:len(left)]
	var overflow, leftBits, rightBits int64
	switch op {
	case syntax.OpAdd:
		for i, a := range left {
			sum := a + right[i]
			results[i], overflow = sum, overflow|(sum^a)&(sum^right[i])
		}
	case syntax.OpSub:
		for i, a := range left {
			difference := a - right[i]
			results[i], overflow = difference, overflow|(a^right[i])&(a^difference)
		}
	default:
		for i, a := range left {
			b := right[i]
			results[i], leftBits, rightBits = a*b, leftBits|(a^a>>63), rightBits|(b^b>>63)
		}
	}
	return results, overflow >= 0 && bits.Len64(uint64(leftBits))+bits.Len64(uint64(rightBits)) < 63
}

func allFitInt(numbers []int64) bool {
	var magnitude int64
	for _, n := range numbers {
		magnitude |= n ^ n>>63
	}
	return magnitude <= math.MaxInt32
}

var integerOps = map[syntax.Op]func(a, b int64) (int64, error){
	syntax.OpAdd: func(a, b int64) (int64, error) { return checked(a+b, (a+b > a) == (b > 0)) },
	syntax.OpSub: subtract,
	syntax.OpMul: func(a, b int64) (int64, error) {
		return checked(a*b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64))
	},
	syntax.OpDiv: func(a, b int64) (int64, error) {
		if b == 0 {
			return 0, errDivisionByZero
		}
		return checked(a/b, a != math.MinInt64 || b != -1)
	},
	syntax.OpMod: func(a, b int64) (int64, error) {
		if b == 0 {
			return 0, errDivisionByZero
		}
		return a % b, nil
	},
}

func subtract(a, b int64) (int64, error) { return checked(a-b, (a-b < a) == (b > 0)) }

func checked(n int64, fits bool) (int64, error) {
	if !fits {
		return 0, types.Overflow(column.BigInt)
	}
	return n, nil
}

var doubleOps = map[syntax.Op]func(a, b float64) (float64, error){
	syntax.OpAdd: func(a, b float64) (float64, error) { return a + b, nil },
	syntax.OpSub: func(a, b float64) (float64, error) { return a - b, nil },
	syntax.OpMul: func(a, b float64) (float64, error) { return a * b, nil },
	syntax.OpDiv: func(a, b float64) (float64, error) { return a / b, nonZero(b) },
	syntax.OpMod: func(a, b float64) (float64, error) { return math.Mod(a, b), nonZero(b) },
}

func nonZero(divisor float64) error {
	if divisor == 0 {
		return errDivisionByZero
	}
	return nil
}

// decimalResult has room for every result. Only a quotient is ever rounded.
func decimalResult(op syntax.Op, l, r *column.Type) *column.Type {
	leftWhole, rightWhole, scale := l.Precision-l.Scale, r.Precision-r.Scale, max(l.Scale, r.Scale)
	switch op {
	case syntax.OpMul:
		return column.Decimal(l.Precision+r.Precision+1, l.Scale+r.Scale)
	case syntax.OpDiv:
		scale = max(6, l.Scale+r.Precision+1)
		return column.Decimal(leftWhole+r.Scale+scale, scale)
	case syntax.OpMod:
		return column.Decimal(min(leftWhole, rightWhole)+scale, scale)
	}
	return column.Decimal(max(leftWhole, rightWhole)+scale+1, scale)
}

func decimalOp(op syntax.Op, result *column.Type) func(a, b apd.Decimal) (apd.Decimal, error) {
	exact := &apd.BaseContext                         // Its precision of 0 never rounds.
	roomy := exact.WithPrecision(2 * types.MaxDigits) // Rem needs room for the whole quotient.
	return func(a, b apd.Decimal) (d apd.Decimal, err error) {
		switch {
		case op == syntax.OpAdd:
			_, err = exact.Add(&d, &a, &b)
		case op == syntax.OpSub:
			_, err = exact.Sub(&d, &a, &b)
		case op == syntax.OpMul:
			_, err = exact.Mul(&d, &a, &b)
		case b.IsZero():
			err = errDivisionByZero
		case op == syntax.OpDiv:
			// A quotient that is cut one digit late still rounds correctly to the result's scale.
			divide(&d, &a, &b, result.Scale+1)
		default:
			_, err = roomy.Rem(&d, &a, &b)
		}
		return d, err
	}
}

// divide sets d to a over b, cut after so many decimal places.
func divide(d, a, b *apd.Decimal, places int) {
	d.Negative, d.Exponent = a.Negative != b.Negative, int32(-places)
	var scaled apd.BigInt
	if shift := int(a.Exponent-b.Exponent) + places; shift >= 0 {
		d.Coeff.Quo(scaled.Mul(&a.Coeff, types.Pow10(shift)), &b.Coeff)
	} else {
		d.Coeff.Quo(&a.Coeff, scaled.Mul(&b.Coeff, types.Pow10(-shift)))
	}
}

// concat joins text. In the KSQL dialect || is CONCAT, which skips a NULL.
func (b binder) concat(at syntax.Pos, op syntax.Op, left, right Expr) (Expr, error) {
	t := types.Common(left.Type(), right.Type())
	if t != nil && t.Kind == column.KindNull {
		t = column.String
	}
	if t == nil || t.Layout() != column.LayoutData {
		return nil, syntax.Errorf(at, "%s does not apply to %s and %s", op, left.Type(), right.Type()).Hintf("Use CAST(… AS STRING).")
	}
	impl := function.Rows(function.Concat)
	if op == syntax.OpConcat && b.Dialect == types.KSQL {
		impl = function.NullableRows(function.Concat)
	}
	return adapted(string(op), t, impl, convert(left, t), convert(right, t))
}

// atTimeZone gives the TIMESTAMP that reads, in UTC, as the zone's clocks did.
func (b binder) atTimeZone(n *syntax.AtTimeZone) (Expr, error) {
	e, err := b.typed("AT TIME ZONE", n.X, column.Timestamp, "Use CAST or FROM_UNIXTIME to make it one.")
	if err != nil {
		return nil, err
	}
	zone, err := column.Zone(n.Zone)
	if err != nil {
		return nil, syntax.Errorf(n.Pos, "there is no such time zone").Hintf("Write one like 'Europe/Paris' or '+02:00'.")
	}
	return adapted("AT TIME ZONE", column.Timestamp, function.Map1(func(millis int64) int64 {
		_, seconds := time.UnixMilli(millis).In(zone).Zone()
		return millis + 1000*int64(seconds)
	}), e)
}
