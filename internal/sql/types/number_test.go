package types_test

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/apd/v3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/types"
)

func TestFitRoundsAsExactFractionsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		size := []int{4, 25, 100}[random.IntN(3)]
		digits := make([]byte, 1+random.IntN(size))
		for i := range digits {
			digits[i] = "0045999"[random.IntN(7)]
		}
		d := apd.Decimal{Negative: random.IntN(2) == 0, Exponent: int32(random.IntN(3*size) - 2*size)}
		d.Coeff.SetString(string(digits), 10)
		precision := 1 + random.IntN(size)
		to, given := column.Decimal(precision, random.IntN(precision+1)), d.Text('f')

		exact, _ := new(big.Rat).SetString(given)
		want := exact.FloatString(to.Scale)
		significant := strings.TrimLeft(strings.Replace(want, ".", "", 1), "-0")
		if significant == "" {
			want = strings.TrimPrefix(want, "-")
		}
		err := types.Fit(&d, to)
		if fits := len(significant) <= precision; fits != (err == nil) || fits && d.Text('f') != want {
			t.Fatalf("%s as %s is %s, %v; it rounds to %s", given, to, d.Text('f'), err, want)
		}
	}
}
