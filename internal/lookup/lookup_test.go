package lookup_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/lookup"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
)

// counter answers for even keys. It has no lock, since calls must not overlap.
type counter struct {
	asked  map[int64]int
	during func()
}

func (c *counter) Ask(_ context.Context, keys *column.Vector, row int) ([]byte, error) {
	key := keys.Children[0].Ints[row]
	if c.asked[key]++; c.during != nil {
		c.during()
	}
	return document(key), nil
}

func (*counter) Quota() (int64, bool) { return 0, false }
func (*counter) Close()               {}

func document(key int64) []byte {
	if key%2 != 0 {
		return nil
	}
	return fmt.Appendf(nil, `{"n":%d}`, key)
}

var owner = store.Owner{Task: "lookup/T"}

func open(t *testing.T) (*lookup.Table, *counter, store.Store) {
	s, err := embedded.Open("data", embedded.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	c := &counter{asked: map[int64]int{}}
	table := &lookup.Table{Asker: c, Cache: lookup.NewCache(s, owner, false), TTL: time.Hour}
	t.Cleanup(func() {
		table.Cache.Close()
		s.Close()
	})
	return table, c, s
}

// find checks the answers for the keys from one up to another.
func find(ctx context.Context, t *testing.T, table *lookup.Table, from, to int64) {
	for from < to {
		var keys []int64
		for key := from; key < to; key++ {
			keys = append(keys, key)
		}
		answers, err := table.Find(ctx, column.Rows(column.Struct(column.Field{Name: "K", Type: column.BigInt}), len(keys), column.OfInts(column.BigInt, keys)))
		if err != nil {
			t.Error(err)
			return
		}
		for _, a := range answers {
			if string(a.Document) != string(document(from)) {
				t.Errorf("the answer for %d is %q", from, a.Document)
			}
			from++
		}
	}
}

func (c *counter) expect(t *testing.T, keys, times int) {
	t.Helper()
	for key := range int64(keys) {
		if c.asked[key] != times {
			t.Fatalf("%d was asked for %d times, want %d", key, c.asked[key], times)
		}
	}
}

func TestCallersShareEachRequest(t *testing.T) {
	table, c, _ := open(t)
	var callers sync.WaitGroup
	for i := range int64(8) {
		callers.Go(func() { find(t.Context(), t, table, i*10, i*10+50) })
	}
	callers.Wait()
	c.expect(t, 120, 1)

	table.Edition = "another"
	find(t.Context(), t, table, 0, 120)
	c.expect(t, 120, 2)
}

func TestAnAnswerOutlivesItsCaller(t *testing.T) {
	table, c, s := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	c.during = cancel
	find(ctx, t, table, 0, 1)
	table.Cache.Close()
	table.Cache = lookup.NewCache(s, owner, false)
	find(t.Context(), t, table, 0, 1)
	c.expect(t, 1, 1)
}

func TestCachedKeysDoNotWaitForRequests(t *testing.T) {
	table, c, _ := open(t)
	find(t.Context(), t, table, 0, 5)
	c.during = func() { find(t.Context(), t, table, 0, 5) }
	find(t.Context(), t, table, 5, 6)
	c.expect(t, 6, 1)
}

func TestExpiredAnswersAreRenewedAndFreed(t *testing.T) {
	table, c, s := open(t)
	find(t.Context(), t, table, 0, 100)
	table.TTL = time.Millisecond
	time.Sleep(20 * time.Millisecond)
	find(t.Context(), t, table, 0, 3)
	c.expect(t, 3, 2)

	view, err := s.View(t.Context(), owner)
	if err != nil {
		t.Fatal(err)
	}
	defer view.Close()
	entries := 0
	for _, err := range view.Scan(t.Context(), store.Range{}) {
		if err != nil {
			t.Fatal(err)
		}
		entries++
	}
	if entries != 2*3 {
		t.Errorf("the cache has %d entries, want two for each of three answers", entries)
	}
	table.TTL = time.Hour
	find(t.Context(), t, table, 0, 3)
	c.expect(t, 3, 2)
}
