package function

import (
	"bytes"
	"math"

	"github.com/headwater-stream/headwater/internal/column"
)

func basicAggregates() []Function {
	return []Function{
		Aggregate("AVG", "Returns the mean, or NULL if there are no values.",
			DefAggregate("(x BIGINT) DOUBLE", sumIntegers),
			DefAggregate("(x DOUBLE) DOUBLE", averageDoubles)),
		Aggregate("COUNT", "`COUNT(*)` counts rows, and `COUNT(x)` those in which x is not NULL.",
			DefAggregate("() BIGINT", count),
			DefAggregate("(x ANY) BIGINT", count)),
		Aggregate("MAX", "Returns the greatest value, or NULL if there are none. It cannot aggregate a table in a persistent query.",
			DefAggregate("(x SCALAR) SCALAR", extreme(+1))),
		Aggregate("MIN", "Returns the least value, or NULL if there are none. It cannot aggregate a table in a persistent query.",
			DefAggregate("(x SCALAR) SCALAR", extreme(-1))),
		Aggregate("SUM", "Adds the values up. In a persistent query the sum has their type, and is 0 if there are none. "+
			"Over history an INT gives a BIGINT, a DECIMAL gains 19 digits, and no values give NULL. "+
			"While a sum does not fit its type, it fails.",
			DefAggregate("(x INT) INT", sumIntegers).Returning(sumType),
			DefAggregate("(x BIGINT) BIGINT", sumIntegers),
			DefAggregate("(x DECIMAL) DECIMAL", sumDecimals).Returning(sumType),
			DefAggregate("(x DOUBLE) DOUBLE", sumDoubles)),
	}
}

func count(*Call) (Aggregator, error) {
	return Aggregator{New: func() Accumulators { return &counts{} }, CanRemove: true}, nil
}

// counts saves a varint.
type counts struct{ states[int64] }

func (c *counts) Add(groups []int32, args []*column.Vector) []column.Fault {
	c.step(groups, args, 1)
	return nil
}

func (c *counts) Remove(groups []int32, args []*column.Vector) []column.Fault {
	c.step(groups, args, -1)
	return nil
}

func (c *counts) step(groups []int32, args []*column.Vector, by int64) {
	all, nulls := c.all, AnyNull(args...)
	for i, g := range groups {
		if nulls == nil || !nulls[i] {
			all[g] += by
		}
	}
}

func (c *counts) Merge(dst, src int32) { c.all[dst] += c.all[src] }

func (c *counts) Result(groups []int32) (*column.Vector, []column.Fault) {
	return column.OfInts(column.BigInt, column.Pick(c.all, groups)), nil
}

func (c *counts) Save(dst []byte, group int32) []byte { return appendVarints(dst, c.all[group]) }

func (c *counts) Load(group int32, saved []byte) error { return readVarints(saved, &c.all[group]) }

// extreme implements MAX, for the sign +1, and MIN.
func extreme(sign int) AggregateImpl {
	return func(c *Call) (Aggregator, error) {
		if layout := c.Result.Layout(); layout != column.LayoutInts && layout != column.LayoutFloats {
			return Aggregator{New: func() Accumulators { return &extremeKeys{result: c.Result, sign: sign} }}, nil
		}
		var flip int64
		if sign < 0 {
			flip = -1
		}
		return Aggregator{New: func() Accumulators { return &extremeIntegers{result: c.Result, flip: flip} }}, nil
	}
}

// forwardOnly is the Remove of an aggregate that cannot undo.
type forwardOnly struct{}

func (forwardOnly) Remove(groups []int32, _ []*column.Vector) []column.Fault {
	faults := make([]column.Fault, len(groups))
	for i := range faults {
		faults[i] = column.Fault{Row: i, Err: errCannotRemove}
	}
	return faults
}

// extremeIntegers keeps the greatest of the values once they are XORed with
// flip, since flipping every bit reverses their order. It saves the value as a
// varint, and nothing for an empty group. A DOUBLE is held as its ordered bits.
type extremeIntegers struct {
	states[greatest]
	forwardOnly
	result *column.Type
	flip   int64
}

// ordered maps a DOUBLE's bits to an integer that orders as it does, and back.
func ordered(bits int64) int64 { return bits ^ bits>>63&math.MaxInt64 }

type greatest struct {
	value int64
	set   bool
}

func (g *greatest) offer(value int64) {
	// Which is greater is hard to predict, and max does not branch on it.
	if g.set {
		value = max(value, g.value)
	}
	*g = greatest{value, true}
}

func (e *extremeIntegers) Add(groups []int32, args []*column.Vector) []column.Fault {
	all, flip, nulls, ints := e.all, e.flip, args[0].Nulls, args[0].Ints
	if e.result.Kind == column.KindDouble {
		ints = make([]int64, len(groups))
		for i, f := range args[0].Floats {
			if math.IsNaN(f) {
				f = math.NaN() // This one is above infinity.
			}
			ints[i] = ordered(int64(math.Float64bits(f)))
		}
	}
	for i, g := range groups {
		if nulls == nil || !nulls[i] {
			all[g].offer(ints[i] ^ flip)
		}
	}
	return nil
}

func (e *extremeIntegers) Merge(dst, src int32) {
	if e.all[src].set {
		e.all[dst].offer(e.all[src].value)
	}
}

func (e *extremeIntegers) Result(groups []int32) (*column.Vector, []column.Fault) {
	return e.results(e.result, groups, func(out *column.Vector, g *greatest) error {
		switch {
		case !g.set:
			return ErrNull
		case e.result.Kind == column.KindDouble:
			out.AppendFloat(math.Float64frombits(uint64(ordered(g.value ^ e.flip))))
		default:
			out.AppendInt(g.value ^ e.flip)
		}
		return nil
	})
}

func (e *extremeIntegers) Save(dst []byte, group int32) []byte {
	if !e.all[group].set {
		return dst
	}
	return appendVarints(dst, e.all[group].value^e.flip)
}

func (e *extremeIntegers) Load(group int32, saved []byte) error {
	if e.Reset(group); len(saved) == 0 {
		return nil
	}
	var value int64
	err := readVarints(saved, &value)
	e.all[group].offer(value ^ e.flip)
	return err
}

// extremeKeys keeps and saves a value of any type in its key encoding, which
// orders as values do. An empty group has no bytes.
type extremeKeys struct {
	states[[]byte]
	forwardOnly
	result    *column.Type
	sign      int
	heapBytes int
}

func (e *extremeKeys) offer(group int32, key []byte) {
	if best := e.all[group]; len(best) == 0 || bytes.Compare(key, best) == e.sign {
		e.all[group] = append(best[:0], key...)
		e.heapBytes += cap(e.all[group]) - cap(best)
	}
}

func (e *extremeKeys) Add(groups []int32, args []*column.Vector) []column.Fault {
	var key []byte
	for i, g := range groups {
		if !args[0].IsNull(i) {
			key = args[0].AppendKey(key[:0], i)
			e.offer(g, key)
		}
	}
	return nil
}

func (e *extremeKeys) Merge(dst, src int32) {
	if len(e.all[src]) > 0 {
		e.offer(dst, e.all[src])
	}
}

func (e *extremeKeys) Reset(group int32) {
	e.heapBytes -= cap(e.all[group])
	e.states.Reset(group)
}

func (e *extremeKeys) Result(groups []int32) (*column.Vector, []column.Fault) {
	return e.results(e.result, groups, func(out *column.Vector, key *[]byte) error {
		if len(*key) == 0 {
			return ErrNull
		}
		_, err := out.ReadKey(*key)
		return err
	})
}

func (e *extremeKeys) Save(dst []byte, group int32) []byte { return append(dst, e.all[group]...) }

func (e *extremeKeys) Load(group int32, saved []byte) error {
	if e.Reset(group); len(saved) == 0 {
		return nil
	}
	if rest, err := column.New(e.result, 1).ReadKey(saved); err != nil || len(rest) > 0 {
		return ErrBadState
	}
	e.offer(group, saved)
	return nil
}

func (e *extremeKeys) Size() int { return e.states.Size() + e.heapBytes }
