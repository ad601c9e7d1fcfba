package sink_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/headwater-stream/headwater"
)

// BenchmarkOutlets writes a stored stream of orders. Its requests go to a server in the
// same process, whose work counts too.
func BenchmarkOutlets(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	files := func(format string) string { return "'" + b.TempDir() + "', output_format = '" + format + "'" }
	for _, c := range []struct {
		name, properties string
		rows             int
	}{
		{"jsonl", files("jsonl"), 500_000},
		{"csv", files("csv"), 500_000},
		{"parquet", files("parquet"), 500_000},
		{"batches", "'" + server.URL + "', batch_size = 500", 500_000},
		{"requests", "'" + server.URL + `/{shop}', max_in_flight = 8, body = '{"text": "{id}: {note}", "total": {total}}'`, 10_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			bus := storeOrders(b, c.rows)
			for b.Loop() {
				if err := bus.Exec(b.Context(), "DROP SINK IF EXISTS out; CREATE SINK out FROM orders WITH (uri = "+c.properties+");"); err != nil {
					b.Fatal(err)
				}
				if err := bus.Run(b.Context(), headwater.RunOptions{Once: true}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*c.rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func storeOrders(b *testing.B, rows int) *headwater.Bus {
	bus, err := headwater.Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = bus.Close() })
	err = bus.Exec(b.Context(), `CREATE STREAM orders (id BIGINT, shop STRING, total DECIMAL(12, 2), weight DOUBLE, placed TIMESTAMP, note STRING, tags ARRAY<STRING>)
		WITH (kafka_topic = 'orders', format = 'JSON', partitions = 1);`)
	random, events := rand.New(rand.NewPCG(1, 2)), make([]headwater.Event, 5000)
	for id := 0; id < rows && err == nil; id++ {
		events[id%len(events)].Value = fmt.Appendf(nil, `{"id":%d,"shop":"shop %d","total":%.2f,"weight":%.3f,"placed":%d,"note":"Leave it at door %x, please","tags":["new","t%d"]}`,
			id, random.IntN(900), random.Float64()*500, random.Float64()*20, 1_800_000_000_000+id*37, random.Uint32(), random.IntN(9))
		if (id+1)%len(events) == 0 {
			_, err = bus.Append(b.Context(), "orders", events...)
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	return bus
}
