package headwater_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/headwater-stream/headwater"
)

type visit struct {
	ID     int      `json:"id"`
	User   string   `json:"user"`
	Page   string   `json:"page"`
	Millis float64  `json:"millis"`
	Tags   []string `json:"tags"`
}

// visits is a source of about 130 bytes a record, a thousand a call, of n/10 users.
func visits(n int) headwater.Source[visit] {
	tags := []string{"mobile", "returning"}
	return headwater.Map(upTo(n, 1000), func(_ context.Context, i int) (visit, error) {
		return visit{i, "user-" + strconv.Itoa(i*7919%(n/10)), "https://shop.example/products/" + strconv.Itoa(i*31), float64(i%977) / 8, tags}, nil
	})
}

// BenchmarkTasks times whole calls, from registering to the last sync.
func BenchmarkTasks(b *testing.B) {
	type total struct{ Visits, Millis float64 }
	tasks := []struct {
		name string
		run  func(ctx context.Context, bus *headwater.Bus, name string, n int) error
	}{
		{"load", func(ctx context.Context, bus *headwater.Bus, name string, n int) error {
			return headwater.Load(ctx, bus, name, visits(n), name)
		}},
		{"enrich", func(ctx context.Context, bus *headwater.Bus, name string, _ int) error {
			return headwater.Enrich(ctx, bus, name, "visits", name, same[visit], headwater.Once)
		}},
		{"fold", func(ctx context.Context, bus *headwater.Bus, name string, _ int) error {
			return headwater.Fold[visit, total]{Name: name, From: "visits", To: name, Key: func(v visit) string { return v.User },
				Apply: func(_ context.Context, t *total, v visit) error {
					t.Visits, t.Millis = t.Visits+1, t.Millis+v.Millis
					return nil
				}}.Run(ctx, bus, headwater.Once)
		}},
	}
	for _, task := range tasks {
		for _, n := range []int{100, 1_000_000} {
			for opens, role := range []string{"holder", "guest"} {
				b.Run(fmt.Sprintf("%s/%d/%s", task.name, n, role), func(b *testing.B) {
					dir := b.TempDir()
					var bus *headwater.Bus
					for range opens + 1 {
						var err error
						bus, err = headwater.Open(dir, headwater.WithLogger(slog.New(slog.DiscardHandler)))
						check(err)
						defer bus.Close()
					}
					check(headwater.Load(b.Context(), bus, "visits", visits(n), "visits"))
					for i := 0; b.Loop(); i++ {
						check(task.run(b.Context(), bus, fmt.Sprint("task-", i), n))
					}
					b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "records/s")
				})
			}
		}
	}
}
