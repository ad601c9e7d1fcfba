//go:build integration

package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/kafka"
)

// buses opens several on one deployment and one directory. It returns a prefix for topics.
func buses(t *testing.T, count int) (all []*headwater.Bus, prefix string) {
	t.Parallel()
	brokers := os.Getenv("TEST_KAFKA_BROKERS")
	if brokers == "" {
		t.Fatal("TEST_KAFKA_BROKERS is not set: start the servers with .ci/services")
	}
	dir, id := t.TempDir(), "T"+rand.Text()[:10]
	for range count {
		bus, err := headwater.Open(dir, kafka.On(kafka.Config{Brokers: []string{brokers}, ServiceID: id, Partitions: 3}), headwater.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := bus.Close(); err != nil {
				t.Error(err)
			}
		})
		all = append(all, bus)
	}
	return all, id + "_"
}

func together(t *testing.T, all []*headwater.Bus, fn func(*headwater.Bus) error) {
	t.Helper()
	var running sync.WaitGroup
	failures := make([]error, len(all))
	for i, bus := range all {
		running.Go(func() { failures[i] = fn(bus) })
	}
	running.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
}

type number struct {
	N int `json:"n"`
}

func TestProgramsRunInSeveralProcesses(t *testing.T) {
	all, prefix := buses(t, 2)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	const count = 300
	numbers := headwater.NewSource(0, func(_ context.Context, last *int) (page []number, _ error) {
		if *last == count {
			return nil, headwater.Done
		}
		for range 50 {
			*last++
			page = append(page, number{*last})
		}
		return page, nil
	})
	together(t, all, func(bus *headwater.Bus) error { return headwater.Load(ctx, bus, "count", numbers, prefix+"numbers") })
	var keyed []headwater.Event
	for i := range 30 {
		keyed = append(keyed, headwater.Event{ID: fmt.Sprint(i), Key: fmt.Append(nil, i), Value: []byte(`{"n":1}`)})
	}
	together(t, all, func(bus *headwater.Bus) error {
		_, err := bus.Append(ctx, prefix+"numbers", keyed...)
		return err
	})
	double := func(_ context.Context, in number) ([]number, error) { return []number{{2 * in.N}}, nil }
	together(t, all, func(bus *headwater.Bus) error {
		return headwater.Enrich(ctx, bus, "double", prefix+"numbers", prefix+"doubled", double, headwater.Once)
	})

	const want = count*(count+1) + 2*30
	var sum atomic.Int64
	adder := headwater.Consumer[number]{Once: true, Process: func(_ context.Context, _ *headwater.Shard, batch []headwater.Delivery[number]) error {
		for _, d := range batch {
			sum.Add(int64(d.Value.N))
		}
		return nil
	}}
	for _, bus := range all { // The second finds the first one's checkpoints.
		if err := headwater.Consume(ctx, bus, "add", prefix+"doubled", adder); err != nil || sum.Load() != want {
			t.Fatalf("the consumer has %d, want %d: %v", sum.Load(), want, err)
		}
	}
	if err := all[0].Exec(ctx, fmt.Sprintf("CREATE STREAM doubled (n INT) WITH (kafka_topic = '%sdoubled', format = 'JSON')", prefix)); err != nil {
		t.Fatal(err)
	}
	var got string
	for row, err := range all[1].Query(ctx, "SELECT COUNT(*) AS n, SUM(n) AS total FROM doubled") {
		if err != nil {
			t.Fatal(err)
		}
		got += fmt.Sprint(row)
	}
	if got != fmt.Sprintf(`{"N":%d,"TOTAL":%d}`, count+30, want) {
		t.Errorf("got %s, want a total of %d", got, want)
	}
}

func TestOneProcessWinsEachVersion(t *testing.T) {
	all, prefix := buses(t, 3)
	for version := range int64(4) {
		var winners atomic.Int64
		together(t, all, func(bus *headwater.Bus) error {
			_, err := bus.Append(t.Context(), prefix+"account", headwater.Event{Key: []byte("a"), Value: []byte("{}"), Expect: headwater.AtVersion(version)})
			if err == nil {
				winners.Add(1)
			} else if !errors.As(err, new(*headwater.VersionError)) {
				return err
			}
			return nil
		})
		if winners.Load() != 1 {
			t.Fatalf("%d appends were stored at version %d", winners.Load(), version)
		}
	}
}
