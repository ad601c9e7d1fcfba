package expr_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/expr"
	"github.com/headwater-stream/headwater/internal/sql/expr/exprtest"
	"github.com/headwater-stream/headwater/internal/sql/function"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// must takes the results of a call that only a broken test can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func options(parameters ...*column.Vector) expr.Options {
	return expr.Options{Registry: must(function.Builtin()), Parameters: parameters}
}

func bind(sql string, row *column.Type, parameters ...*column.Vector) expr.Expr {
	return must(expr.Bind(must(syntax.ParseExpr(sql)), exprtest.Scope{Row: row}, options(parameters...)))
}

func cells(e expr.Expr, rows *column.Vector) string {
	return strings.Join(exprtest.Cells(e.Eval(rows)), " | ")
}

func TestFiles(t *testing.T) { exprtest.Run(t, must(function.Builtin()), "testdata/*.txt") }

func TestUsesOnlyWhatIsRead(t *testing.T) {
	row := must(exprtest.ParseRow("A ARRAY<INT>, R STRUCT<X INT, Y INT>, N INT"))
	paths := map[string][]int{"A": {0}, "X": {1, 0}, "Y": {1, 1}, "N": {2}}
	for sql, want := range map[string]string{
		"1 + 2":                                  "",
		"R->X":                                   "X",
		"R IS NULL":                              "XY",
		"TRANSFORM(A, n => n + R->Y)":            "AY",
		"N + 1 BETWEEN 0 AND R->X":               "NX",
		"CASE WHEN N = 1 THEN ABS(R->Y) END = 1": "NY",
	} {
		var p column.Projection
		bind(sql, row).Uses(&p)
		for name, path := range paths {
			if p.Touches(path) != strings.Contains(want, name) {
				t.Errorf("%s: uses %s is %v", sql, name, p.Touches(path))
			}
		}
	}
}

func TestConstantsAndColumns(t *testing.T) {
	row := must(exprtest.ParseRow("A INT, B INT"))
	if v, ok := expr.AsConstant(bind("LEN('ab') + ?", row, column.OfInts(column.BigInt, []int64{40}))); !ok || v.Ints[0] != 42 {
		t.Errorf("folded to %v, %v", v, ok)
	}
	for _, sql := range []string{"A", "1 / 0"} {
		if _, ok := expr.AsConstant(bind(sql, row)); ok {
			t.Errorf("%s is a constant", sql)
		}
	}
	if i, ok := expr.AsColumn(bind("B", row)); !ok || i != 1 {
		t.Errorf("B is column %d, %v", i, ok)
	}
	if _, ok := expr.AsColumn(bind("B + 0", row)); ok {
		t.Error("B + 0 is a column")
	}
}

func TestCoerce(t *testing.T) {
	row := must(exprtest.ParseRow("L BIGINT"))
	rows := column.Rows(row, 1, column.OfInts(column.BigInt, []int64{1000}))
	for _, c := range [][3]string{
		{"L", "DOUBLE", "1000.0"},
		{"L", "DECIMAL(3, 0)", "NULL !CAST: numeric overflow: the value does not fit DECIMAL(3, 0)"},
		{"L", "INT", "BIGINT does not convert to INTEGER without CAST"},
		{"CAST(5 AS BIGINT)", "INT", "5"},
		{"1.5", "INT", "INTEGER cannot hold every digit of this number"},
		{"1.5", "DECIMAL(4, 2)", "1.50"},
		{"1.555", "DECIMAL(4, 2)", "DECIMAL(4, 2) cannot hold every digit of this number"},
		{"100", "DECIMAL(4, 2)", "numeric overflow: the value does not fit DECIMAL(4, 2)"},
		{"1", "STRING", "INTEGER does not convert to STRING without CAST"},
		{"'secret'", "DATE", "this text is not a valid DATE, such as '2024-12-31'"},
		{"STRUCT(B := 1)", "STRUCT<A INT>", "STRUCT<B INTEGER> does not convert to STRUCT<A INTEGER> without CAST"},
		{"MAP('a' := ARRAY[1])", "MAP<STRING, ARRAY<DOUBLE>>", "{'a': [1.0]}"},
	} {
		e, err := expr.Coerce(bind(c[0], row), must(must(syntax.ParseType(c[1])).Resolve(nil)))
		got := fmt.Sprint(err)
		if err == nil {
			got = cells(e, rows)
		}
		if got != c[2] {
			t.Errorf("%s as %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

// groupScope maps whole expressions to columns, as a planner does for GROUP BY.
type groupScope map[string]expr.Expr

func (s groupScope) Resolve(node syntax.Expr) (expr.Expr, bool, error) {
	e, ok := s[syntax.Format(node)]
	return e, ok, nil
}

func TestScopeComesFirstButLambdasShadowIt(t *testing.T) {
	scope := groupScope{}
	for i, sql := range []string{"X + 1", "SUM(Y)"} {
		scope[syntax.Format(must(syntax.ParseExpr(sql)))] = expr.Column(i, column.BigInt)
	}
	rows := column.Rows(must(exprtest.ParseRow("K BIGINT, S BIGINT")), 1,
		column.OfInts(column.BigInt, []int64{100}), column.OfInts(column.BigInt, []int64{1000}))
	e := must(expr.Bind(must(syntax.ParseExpr("TRANSFORM(ARRAY[x + 1, 5], x => x + 1 + SUM(y))")), scope, options()))
	if got := cells(e, rows); got != "[1101, 1006]" {
		t.Errorf("got %s", got)
	}
}

func TestFilter(t *testing.T) {
	row := must(exprtest.ParseRow("A INT"))
	a := column.OfInts(column.Int, []int64{1, 2, 1})
	a.Nulls = []bool{false, false, true}
	rows := column.Rows(row, 3, a)
	if got, _ := expr.Filter(bind("A = 1", row), rows); !slices.Equal(got, []int32{0}) {
		t.Errorf("kept rows %v", got)
	}
	if _, err := expr.BindCondition("WHERE", must(syntax.ParseExpr("A")), exprtest.Scope{Row: row}, options()); !strings.Contains(fmt.Sprint(err), "WHERE needs a BOOLEAN") {
		t.Errorf("got %v", err)
	}
}

func TestIntegerArithmeticIsExactOrFails(t *testing.T) {
	random, row := rand.New(rand.NewPCG(1, 2)), must(exprtest.ParseRow("A BIGINT, B BIGINT"))
	number := func() int64 {
		return []int64{int64(random.Uint64()) >> random.IntN(64), math.MinInt64 >> random.IntN(64), math.MaxInt64 >> random.IntN(64)}[random.IntN(3)]
	}
	var z big.Int
	for op, exact := range map[string]func(a, b *big.Int) *big.Int{"+": z.Add, "-": z.Sub, "*": z.Mul} {
		e := bind("A "+op+" B", row)
		for range 20_000 {
			a, b := number(), number()
			got, faults := e.Eval(column.Rows(row, 1, column.OfInts(column.BigInt, []int64{a}), column.OfInts(column.BigInt, []int64{b})))
			want := exact(big.NewInt(a), big.NewInt(b))
			if fits := want.IsInt64(); fits == got.IsNull(0) || fits != (len(faults) == 0) || fits && got.Ints[0] != want.Int64() {
				t.Fatalf("%d %s %d gave %v, want %v", a, op, b, exprtest.Cells(got, faults), want)
			}
		}
	}
}

// Lining a large value up with each row or element must not hold all the copies at once.
func TestDecimalQuotientsAreRoundedOnce(t *testing.T) {
	random, row := rand.New(rand.NewPCG(1, 2)), must(exprtest.ParseRow("A STRING, B STRING"))
	for _, digits := range [][2]int{{1, 1}, {3, 12}, {12, 3}, {18, 18}, {60, 40}} {
		number := func(places int) string {
			return fmt.Sprintf("%d.%0*d", random.IntN(200)-100, places, random.Int64N(int64(math.Pow10(min(places, 18))))>>random.IntN(40))
		}
		e := bind(fmt.Sprintf("CAST(A AS DECIMAL(%d, %d)) / CAST(B AS DECIMAL(%d, %d))", digits[0]+3, digits[0], digits[1]+3, digits[1]), row)
		for range 2000 {
			texts := []*column.Vector{column.New(column.String, 1), column.New(column.String, 1)}
			var exact [2]big.Rat
			for i, text := range texts {
				text.AppendText(number(digits[i]))
				exact[i].SetString(text.Text(0))
			}
			want := "NULL !/: division by zero"
			if exact[1].Sign() != 0 {
				want = new(big.Rat).Quo(&exact[0], &exact[1]).FloatString(e.Type().Scale)
			}
			if got := cells(e, column.Rows(row, 1, texts...)); got != want {
				t.Fatalf("%s / %s gave %s, want %s", texts[0].Text(0), texts[1].Text(0), got, want)
			}
		}
	}
}

func TestLargeValuesAreCopiedInParts(t *testing.T) {
	const n = 600
	large := column.New(column.String, 1)
	large.AppendText(strings.Repeat("x", 100_000))
	numbers := column.OfInts(column.Int, make([]int64, n))
	for i := range numbers.Ints {
		numbers.Ints[i] = int64(n - 1 - i)
	}
	registry, largest := must(function.Builtin()), 0
	if err := registry.Add("Test", function.Scalar("PROBE", "", function.Def("(s STRING, n INT) INT",
		function.Vectors(func(_ *column.Type, in function.Input) (*column.Vector, []column.Fault) {
			largest = max(largest, in.Args[0].Size())
			return in.Args[1], nil
		})))); err != nil {
		t.Fatal(err)
	}
	array := &column.Vector{Type: column.Array(column.Int), Len: 1, Offsets: []uint32{0, n}, Children: []*column.Vector{numbers}}
	for sql, rows := range map[string]*column.Vector{
		"PROBE(?, 600 / N)":                    column.Rows(must(exprtest.ParseRow("N INT")), n, numbers),
		"TRANSFORM(A, n => PROBE(S, 600 / n))": column.Rows(must(exprtest.ParseRow("A ARRAY<INT>, S STRING")), 1, array, large),
	} {
		e := must(expr.Bind(must(syntax.ParseExpr(sql)), exprtest.Scope{Row: rows.Type}, expr.Options{Registry: registry, Parameters: []*column.Vector{large}}))
		v, faults := e.Eval(rows)
		if v.Children != nil {
			v = v.Children[0]
		}
		if v.Len != n || v.Ints[0] != 1 || v.Ints[n-2] != n || !v.IsNull(n-1) || len(faults) != 1 || faults[0].Row != rows.Len-1 {
			t.Errorf("%s gave %d values and the faults %v", sql, v.Len, faults)
		}
		if largest > 5<<20 {
			t.Errorf("%s made a vector of %d bytes", sql, largest)
		}
	}
}

func TestLambdaDepth(t *testing.T) {
	sql := "1"
	for depth := 1; depth <= 13; depth++ {
		sql = fmt.Sprintf("TRANSFORM(ARRAY[1], x%d => %s)", depth, sql)
		if _, err := expr.Bind(must(syntax.ParseExpr(sql)), nil, options()); (err != nil) != (depth > 12) {
			t.Errorf("at depth %d: %v", depth, err)
		}
	}
}

func TestConcurrentEval(t *testing.T) {
	rows := events(200)
	e := bind("CASE WHEN N + 1 IN (1, 2, M) OR TYPE LIKE 'P_sh%' THEN UCASE(TYPE) + '!' ELSE CAST(N * 1.5 AS STRING) END", rows.Type)
	want := exprtest.Cells(e.Eval(rows.Slice(0, 100)))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for n := 100; n < rows.Len; n += 5 {
				if got := exprtest.Cells(e.Eval(rows.Slice(0, n))); !slices.Equal(got[:100], want) {
					t.Errorf("%d rows gave %v", n, got)
				}
				runtime.Gosched()
			}
		})
	}
	group.Wait()
}

func events(n int) *column.Vector {
	random := rand.New(rand.NewPCG(3, 4))
	rows := column.New(must(exprtest.ParseRow("TYPE STRING, N BIGINT, M BIGINT, D DOUBLE")), n)
	for range n {
		rows.Children[0].AppendText([]string{"PushEvent", "PushEvent", "ForkEvent", "WatchEvent", "PullRequestEvent"}[random.IntN(5)])
		rows.Children[1].AppendInt(random.Int64N(1000))
		rows.Children[2].AppendInt(1 + random.Int64N(1000))
		rows.Children[3].AppendFloat(random.Float64())
		rows.EndStruct()
	}
	return rows
}

func perRow(b *testing.B, rows int, run func()) {
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
}

func BenchmarkEval(b *testing.B) {
	rows := events(4096)
	for _, sql := range []string{
		"TYPE = 'PushEvent'", "N > 500", "N + M", "N * M", "N / M", "D * 2", "N > 500 AND M < 500", "N > 1.5", "N * 1.5",
		"N IN (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)", "TYPE IN ('PushEvent', 'ForkEvent')", "TYPE LIKE 'P%'",
		"CASE WHEN N > 500 THEN 1 ELSE 0 END", "CASE WHEN N > 500 THEN TYPE ELSE 'low' END", "UCASE(TYPE)", "LEN(TYPE)",
	} {
		e := bind(sql, rows.Type)
		b.Run(sql, func(b *testing.B) { perRow(b, rows.Len, func() { e.Eval(rows) }) })
	}
}

func BenchmarkAggregate(b *testing.B) {
	rows := events(4096)
	groups := make([]int32, rows.Len)
	for i, n := range rows.Children[2].Ints {
		groups[i] = int32(n)
	}
	for _, sql := range []string{"COUNT(*)", "SUM(N)", "MAX(N)", "SUM(D)", "MAX(D)", "MAX(TYPE)", "COUNT(DISTINCT N)"} {
		a := must(expr.BindAggregate(must(syntax.ParseExpr(sql)).(*syntax.Call), exprtest.Scope{Row: rows.Type}, options()))
		var args []*column.Vector
		for _, arg := range a.Args {
			v, _ := arg.Eval(rows)
			args = append(args, v)
		}
		acc := a.New()
		acc.Grow(1001)
		b.Run(sql, func(b *testing.B) { perRow(b, rows.Len, func() { acc.Add(groups, args) }) })
	}
}
