package headwater_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
)

func same[T any](_ context.Context, v T) ([]T, error) { return []T{v}, nil }

func TestEnrichKeepsKeyAndTimeAndRejectsWhatDoesNotFit(t *testing.T) {
	asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
		var events []headwater.Event
		for i, value := range [][]byte{[]byte("2"), []byte("0"), []byte(`"x"`), nil, []byte("{"), []byte("3"), []byte("1")} {
			events = append(events, headwater.Event{Key: []byte{'a' + byte(i)}, Value: value, Time: time.UnixMilli(int64(i + 1))})
		}
		_, err := bus.Append(t.Context(), "in", events...)
		must(t, err)
		for range 2 {
			must(t, headwater.Enrich(t.Context(), bus, "e", "in", "out", func(_ context.Context, n int) ([]float64, error) {
				return []float64{1, 2, math.NaN()}[:n], nil
			}, headwater.Once))
		}
		var got []string
		for r, err := range bus.Read(t.Context(), "out", headwater.ReadOptions{}) {
			must(t, err)
			got = append(got, fmt.Sprintf("%s %s %d", r.Key, r.Value, r.Time.UnixMilli()))
		}
		if want := []string{"a 1 1", "a 2 1", "g 1 7"}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		if s := statusOf(t, bus, "e"); s.Read != 7 || s.Rejects != 4 || s.Lag != 0 || len(rows(t, bus, "SELECT * FROM rejects WHERE task = 'e'")) != 4 {
			t.Errorf("the status is %+v", s)
		}
	})
}

// throughType copies values through a type.
func throughType[T any](t *testing.T, values ...string) {
	t.Helper()
	bus := open(t, t.TempDir())
	events := []headwater.Event{{}}
	for _, v := range values {
		events = append(events, headwater.Event{Value: []byte(v)})
	}
	_, err := bus.Append(t.Context(), "in", events...)
	must(t, err)
	must(t, headwater.Enrich(t.Context(), bus, "e", "in", "out", same[T], headwater.Once))
	if got := storedValues(t, bus, "out"); !slices.Equal(got, append([]string{""}, values...)) {
		t.Errorf("%T gives %q", *new(T), got)
	}
}

func TestValuesPassUnchanged(t *testing.T) {
	throughType[[]byte](t, "\x00\xff", "")
	throughType[string](t, "not JSON", `"quoted"`)
	throughType[json.RawMessage](t, `{ "a": 1.50 }`)
	throughType[*struct{ N json.Number }](t, `{"N":12345678901234567890.50}`)
	throughType[map[string]string](t, `{"a":"<&>","b":""}`)
}

func TestEnrichReadsWhatAQueryMakesInAnyFormatWithASchema(t *testing.T) {
	asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
		must(t, bus.Exec(t.Context(), "CREATE STREAM s (id INT, name STRING) WITH (kafka_topic = 's', value_format = 'JSON', partitions = 1)"))
		for i, format := range []string{"JSON", "AVRO", "PROTOBUF", "JSON_SR"} {
			must(t, bus.Exec(t.Context(), fmt.Sprintf("CREATE STREAM as_%s WITH (value_format = '%[1]s') AS SELECT * FROM s; INSERT INTO s VALUES (1, 'a')", format)))
			must(t, headwater.Enrich(t.Context(), bus, "e"+format, "as_"+format, "out"+format, same[Person], headwater.Once))
			if got := storedValues(t, bus, "out"+format); !slices.Equal(got, slices.Repeat([]string{`{"id":1,"name":"a"}`}, i+1)) {
				t.Errorf("%s gives %q", format, got)
			}
		}
		stop := inBackground(t, func(ctx context.Context) error {
			return headwater.Enrich(ctx, bus, "eJSON", "as_json", "outJSON", same[Person])
		})
		awaitStatus(t, bus, "eJSON", wrote(4))
		must(t, bus.Exec(t.Context(), "INSERT INTO s VALUES (2, 'b')"))
		awaitStatus(t, bus, "eJSON", wrote(5))
		wantMessage(t, stop(), "context canceled")
	})
}

func TestEnrichRepeatsOnlyTheRecordThatFailed(t *testing.T) {
	asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
		must(t, headwater.Load(t.Context(), bus, "n", upTo(1000, 1000), "numbers"))
		calls := 0
		ctx, cancel := context.WithCancel(t.Context())
		flaky := func(_ context.Context, n int) ([]int, error) {
			if calls++; calls%400 == 0 {
				return []int{-1}, errors.New("flaky")
			} else if calls == 500 {
				cancel()
			}
			return []int{n}, nil
		}
		wantMessage(t, headwater.Enrich(ctx, bus, "e", "numbers", "copies", flaky), "context canceled")
		wantNumbers(t, bus, "copies", 499)
		must(t, headwater.Enrich(t.Context(), bus, "e", "numbers", "copies", flaky, headwater.Once))
		if wantNumbers(t, bus, "copies", 1000); calls != 1002 || statusOf(t, bus, "e").Read != 1000 {
			t.Errorf("%d calls, and the status is %+v", calls, statusOf(t, bus, "e"))
		}
	})
}

func TestOnceGivesUpOnARecordThatKeepsFailing(t *testing.T) {
	t.Parallel()
	bus := open(t, t.TempDir())
	must(t, headwater.Load(t.Context(), bus, "n", upTo(3, 3), "numbers"))
	wantMessage(t, headwater.Enrich(t.Context(), bus, "e", "numbers", "copies", func(_ context.Context, n int) ([]int, error) {
		if n == 3 {
			return nil, errors.New("down")
		}
		return []int{n}, nil
	}, headwater.Once), "the enricher e failed: topic numbers, partition 0, offset 2: down")
	wantNumbers(t, bus, "copies", 2)
}

// loadKeyed adds the numbers up to last to a topic of four partitions, keyed by their rest after division by 97.
func loadKeyed(t *testing.T, bus *headwater.Bus, last int) {
	must(t, bus.Exec(t.Context(), "CREATE STREAM IF NOT EXISTS numbers (n INT) WITH (kafka_topic = 'numbers', value_format = 'JSON', partitions = 4)"))
	source := upTo(last, 100).WithKey(func(n int) string { return strconv.Itoa(n % 97) }).WithID(strconv.Itoa)
	must(t, headwater.Load(t.Context(), bus, fmt.Sprint("up-to-", last), source, "numbers"))
}

func TestProcessesSharePartitions(t *testing.T) {
	dir := t.TempDir()
	bus := open(t, dir)
	loadKeyed(t, bus, 1000)
	var counts [2]atomic.Int64
	var stops [2]func() error
	for i := range stops {
		member := open(t, dir)
		stops[i] = inBackground(t, func(ctx context.Context) error {
			return headwater.Enrich(ctx, member, "e", "numbers", "copies", func(_ context.Context, n int) ([]int, error) {
				counts[i].Add(1)
				return []int{n}, nil
			})
		})
	}
	last := 1000
	for ; counts[0].Load() == 0 || counts[1].Load() == 0; last += 100 {
		loadKeyed(t, bus, last+100)
		awaitStatus(t, bus, "e", wrote(int64(last)))
	}
	wantMessage(t, stops[0](), "context canceled")
	last += 100
	loadKeyed(t, bus, last)
	awaitStatus(t, bus, "e", wrote(int64(last)))
	// A run that has no share, or only part of one, ends when the others have caught up.
	must(t, headwater.Enrich(t.Context(), bus, "e", "numbers", "copies", same[int], headwater.Once))
	wantMessage(t, stops[1](), "context canceled")
	if got, want := storedValues(t, bus, "copies"), storedValues(t, bus, "numbers"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %d copies of %d records", len(got), len(want))
	}
}

func TestOnceBesideAFollowerEnds(t *testing.T) {
	bus := open(t, t.TempDir())
	must(t, headwater.Load(t.Context(), bus, "n", upTo(100, 10), "numbers"))
	stop := inBackground(t, func(ctx context.Context) error {
		return headwater.Enrich(ctx, bus, "e", "numbers", "copies", same[int])
	})
	awaitStatus(t, bus, "e", wrote(100))
	for range 8 { // Who gets the one partition is a matter of chance.
		must(t, headwater.Enrich(t.Context(), bus, "e", "numbers", "copies", same[int], headwater.Once))
	}
	wantMessage(t, stop(), "context canceled")
	wantNumbers(t, bus, "copies", 100)
}

func TestFoldIsExactWhateverItsCacheKeyAndFailures(t *testing.T) {
	type state struct{ Seen map[int]int }
	for name, c := range map[string]struct{ cache, modulus int }{"record's key": {1 << 20, 97}, "no cache": {1, 97}, "own key": {1 << 20, 7}, "own key, no cache": {1, 7}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			open(t, dir)
			bus, err := headwater.Open(dir, headwater.WithCache(c.cache), headwater.WithLogger(slog.New(slog.DiscardHandler)))
			must(t, err)
			defer bus.Close()
			var calls atomic.Int64
			fold := headwater.Fold[int, state]{Name: "f", From: "numbers", To: "states", Apply: func(_ context.Context, s *state, n int) error {
				if s.Seen == nil {
					s.Seen = map[int]int{}
				}
				if s.Seen[n]++; calls.Add(1) == 1500 {
					return errors.New("after the change")
				}
				return nil
			}}
			if c.modulus != 97 {
				fold.Key = func(n int) string { return strconv.Itoa(n % c.modulus) }
			}
			for _, last := range []int{1000, 2000} {
				loadKeyed(t, bus, last)
				must(t, fold.Run(t.Context(), bus, headwater.Once))
			}
			want := map[string]map[int]int{}
			for n := 1; n <= 2000; n++ {
				key := strconv.Itoa(n % c.modulus)
				if want[key] == nil {
					want[key] = map[int]int{}
				}
				want[key][n] = 1
			}
			for k, err := range fold.States(t.Context(), bus) {
				must(t, err)
				one, found, err := fold.State(t.Context(), bus, k.Key)
				if must(t, err); !found || !maps.Equal(k.State.Seen, want[k.Key]) || !maps.Equal(one.Seen, want[k.Key]) {
					t.Errorf("key %s has %v", k.Key, k.State)
				}
				delete(want, k.Key)
			}
			if s := statusOf(t, bus, "f"); len(want) > 0 || s.Read != 2000 || s.Lag != 0 {
				t.Errorf("%d keys are missing, and the status is %+v", len(want), s)
			}
		})
	}
}

func TestFoldRemovesStatesAndRejectsRecordsWithoutKeys(t *testing.T) {
	bus := open(t, t.TempDir())
	fold := headwater.Fold[*int, int]{Name: "f", From: "in", To: "sums", Apply: func(_ context.Context, sum *int, n *int) error {
		switch {
		case n == nil:
			return headwater.Done
		case *n < 0:
			return headwater.Reject(errors.New("negative"))
		}
		*sum += *n
		return nil
	}}
	event := func(key, value string) (e headwater.Event) {
		if key != "" {
			e.Key = []byte(key)
		}
		if value != "" {
			e.Value = []byte(value)
		}
		return e
	}
	for _, events := range [][]headwater.Event{
		{event("a", "1"), event("b", "2"), event("", "3"), event("c", "x"), event("d", "-1")},
		{event("a", ""), event("b", ""), event("b", "5"), event("e", "1"), event("e", "")},
	} {
		_, err := bus.Append(t.Context(), "in", events...)
		must(t, err)
		must(t, fold.Run(t.Context(), bus, headwater.Once))
	}
	must(t, bus.Exec(t.Context(), "CREATE TABLE sums (k STRING PRIMARY KEY, n INT) WITH (kafka_topic = 'sums', value_format = 'JSON', wrap_single_value = false)"))
	_, found, err := fold.State(t.Context(), bus, "a")
	if got := fmt.Sprint(rows(t, bus, "SELECT * FROM sums")); got != `[{"K":"b","N":5}]` || found || err != nil || statusOf(t, bus, "f").Rejects != 3 {
		t.Errorf("got %s, %v, %v and %+v", got, found, err, statusOf(t, bus, "f"))
	}
	type hidden struct{ n int }
	lossy := headwater.Fold[int, hidden]{Name: "g", From: "in", Apply: func(_ context.Context, s *hidden, n int) error { s.n += n; return nil }}
	wantMessage(t, lossy.Run(t.Context(), bus), "the fold g", "state.n is not exported")
}

func TestResetMovesFoldsAndLoads(t *testing.T) {
	bus, ctx := open(t, t.TempDir()), t.Context()
	count := headwater.Fold[int, int]{Name: "f", From: "numbers", Key: func(int) string { return "all" }, Apply: func(_ context.Context, n *int, _ int) error {
		*n++
		return nil
	}}
	wantCount := func(want int) {
		t.Helper()
		must(t, count.Run(ctx, bus, headwater.Once))
		if got, _, err := count.State(ctx, bus, "all"); got != want || err != nil {
			t.Fatalf("got %d and %v, want %d", got, err, want)
		}
	}
	loadKeyed(t, bus, 100)
	wantCount(100)
	loadKeyed(t, bus, 200)
	must(t, bus.Reset(ctx, "f", headwater.ResetOptions{To: "latest"}))
	loadKeyed(t, bus, 300)
	wantCount(200)
	must(t, bus.Reset(ctx, "f", headwater.ResetOptions{To: "earliest"}))
	wantCount(300)

	must(t, bus.Reset(ctx, "up-to-100", headwater.ResetOptions{To: "earliest", Repeat: true}))
	if loadKeyed(t, bus, 100); statusOf(t, bus, "up-to-100").Duplicates != 100 {
		t.Errorf("the status is %+v", statusOf(t, bus, "up-to-100"))
	}
}
