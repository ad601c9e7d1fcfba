//go:build unix

package tuning

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
)

const (
	benchRecords    = 1_000_000
	benchPartitions = 8
)

// BenchmarkSplit measures what a repartition costs, in CPU time for each record read.
func BenchmarkSplit(b *testing.B) {
	for _, query := range []struct {
		name, sql string
		keys      int
	}{
		{"count of 1000 keys", counting, 1000},
		{"count of 100000 keys", counting, 100_000},
		{"windows", "CREATE TABLE result AS SELECT g, COUNT(*), MAX(v) FROM a WINDOW TUMBLING (SIZE 100 SECONDS) GROUP BY g;", 1000},
		{"filter", "CREATE STREAM result AS SELECT * FROM a WHERE v < 50;", 1000},
		{"stream and table", "CREATE STREAM result AS SELECT a.g, a.v, ta.v FROM a JOIN ta ON a.g = ta.k;", 1000},
		{"two streams", "CREATE STREAM result AS SELECT a.g, a.v, b.v FROM a JOIN b WITHIN 500 MILLISECONDS GRACE PERIOD 10 SECONDS ON a.g = b.g;", 1000},
		{"two streams, outer", "CREATE STREAM result AS SELECT a.g, a.v, b.v FROM a LEFT JOIN b WITHIN 500 MILLISECONDS GRACE PERIOD 10 SECONDS ON a.g = b.g;", 1000},
	} {
		for _, spread := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/split=%t", query.name, spread), func(b *testing.B) {
				var spent time.Duration
				var read int
				for b.Loop() {
					cpu, records := measure(b, query.sql, query.keys, spread)
					spent, read = spent+cpu, read+records
				}
				b.ReportMetric(float64(spent)/float64(read), "cpu-ns/record")
			})
		}
	}
}

func measure(b *testing.B, sql string, keys int, spread bool) (cpu time.Duration, records int) {
	s, err := embedded.Open(b.TempDir(), embedded.Options{})
	must(b, err)
	defer s.Close()
	e, err := engine.Open(b.Context(), s, engine.Options{Logger: slog.New(slog.DiscardHandler), CacheBytes: 64 << 20, Spread: spread})
	must(b, err)
	defer e.Close()
	for _, topic := range []string{"a", "b", "ta"} {
		sql = fmt.Sprintf("CREATE %s WITH (kafka_topic = '%s', value_format = 'JSON', partitions = %d);", map[string]string{
			"a": "STREAM a (k STRING KEY, g STRING, v BIGINT)", "b": "STREAM b (k STRING KEY, g STRING, v BIGINT)", "ta": "TABLE ta (k STRING PRIMARY KEY, v BIGINT)",
		}[topic], topic, benchPartitions) + sql
	}
	ignore := func(engine.Event) error { return nil }
	must(b, e.Exec(b.Context(), engine.ExecRequest{Script: engine.Script{Text: sql}}, ignore))
	random := rand.New(rand.NewPCG(1, 2))
	for _, topic := range e.Catalog().Maker("RESULT").Topics() {
		for from := 0; from < benchRecords; from += 50_000 {
			events := make([]event, 50_000)
			for i := range events {
				events[i] = event{Time: int64(from + i), K: fmt.Sprint("k", random.IntN(keys)), G: fmt.Sprint("k", random.IntN(keys)), V: random.Int64N(100)}
			}
			encoded := encode(events)
			encoded.Headers, records = nil, records+len(events)
			_, err := s.Append(b.Context(), store.Route(topic, benchPartitions, encoded, nil)...).Wait(b.Context())
			must(b, err)
		}
	}
	before := cpuTime(b)
	must(b, e.Run(b.Context(), engine.RunRequest{Once: true}, ignore))
	return cpuTime(b) - before, records
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
