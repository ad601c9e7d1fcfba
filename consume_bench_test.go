package headwater_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/headwater-stream/headwater"
)

// BenchmarkConsume reads a million events of about 150 bytes, with a checkpoint after each batch.
func BenchmarkConsume(b *testing.B) {
	const events = 1_000_000
	bus, err := headwater.Open(b.TempDir(), headwater.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	defer bus.Close()
	batch := make([]headwater.Event, 10_000)
	for n := range events {
		value := fmt.Appendf(nil, `{"id":%d,"type":"Type%d","actor":{"id":%d,"login":"user%[3]d"},"repo":{"name":"owner%d/project"},"created_at":"2027-01-31T09:30:00Z"}`, n, n%13, n*7919%100_003, n%5000)
		if batch[n%len(batch)] = (headwater.Event{Key: fmt.Append(nil, n%5000), Value: value}); (n+1)%len(batch) == 0 {
			_, err := bus.Append(b.Context(), "events", batch...)
			check(err)
		}
	}
	type event struct {
		Type  string
		Actor struct{ Login string }
	}
	for _, c := range []struct {
		name string
		run  func(name string) error
	}{
		{"bytes", func(name string) error { return consumeAll[[]byte](bus, name) }},
		{"struct", func(name string) error { return consumeAll[event](bus, name) }},
		{"python", func(name string) error {
			return headwater.ConsumeCommand(b.Context(), bus, name, "events", headwater.Command{Args: []string{"python3", "examples/processors/count.py"}, Once: true})
		}},
	} {
		runs := 0
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				runs++
				check(c.run(fmt.Sprint(c.name, runs)))
			}
			b.ReportMetric(float64(events*b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

func consumeAll[T any](bus *headwater.Bus, name string) error {
	ignore := func(context.Context, *headwater.Shard, []headwater.Delivery[T]) error { return nil }
	return headwater.Consume(context.Background(), bus, name, "events", headwater.Consumer[T]{Process: ignore, Once: true})
}
