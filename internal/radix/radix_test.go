package radix_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/headwater-stream/headwater/internal/radix"
)

func TestOrderIsThatOfAStableSort(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		// Keys grow from earlier ones, by few different bytes, so many are equal or prefixes.
		keys, want := [][]byte{nil}, []int32{0}
		for i := range r.IntN(500) {
			key := bytes.Clone(keys[r.IntN(len(keys))])
			for range r.IntN(1 + int(seed%12)) {
				key = append(key, []byte{0, 0, 0, 1, 255}[r.IntN(5)])
			}
			keys, want = append(keys, key), append(want, int32(i+1))
		}
		r.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		slices.SortStableFunc(want, func(a, b int32) int { return bytes.Compare(keys[a], keys[b]) })
		if got := radix.Order(len(keys), func(row int) []byte { return keys[row] }); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
