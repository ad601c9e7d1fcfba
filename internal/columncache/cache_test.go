package columncache_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
)

const create = `CREATE STREAM s (k INT KEY, n BIGINT, at TIMESTAMP, price DECIMAL(9, 2), tags ARRAY<STRUCT<a STRING>>, who STRUCT<name STRING, age INT, x STRUCT<y DOUBLE>>)
	WITH (kafka_topic = 's', value_format = 'JSON', key_format = 'JSON', partitions = 2, timestamp = 'at')`

// Each selects other columns, so that files gain some and serve parts of what they have.
var queries = []string{
	"SELECT COUNT(*), SUM(n) FROM s",
	"SELECT ROWPARTITION, ROWOFFSET, ROWTIME, who->name FROM s WHERE n % 97 = 0",
	"SELECT who, tags FROM s WHERE n % 101 = 0",
	"SELECT k, SUM(price), COUNT(who->x->y) FROM s GROUP BY k ORDER BY k",
	"SELECT COUNT(*), COUNT(who->name) FROM s",
	"SELECT n FROM s LIMIT 3",
	"SELECT * FROM s WHERE n % 103 = 0",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type directory struct {
	*headwater.Bus
	columns string
	log     bytes.Buffer
}

func open(t *testing.T) *directory {
	dir := t.TempDir()
	d := &directory{columns: filepath.Join(dir, "columns")}
	untimed := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	var err error
	d.Bus, err = headwater.Open(dir, headwater.WithLogger(slog.New(slog.NewTextHandler(&d.log, untimed))))
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

// answer has a query's rows and warnings.
func (d *directory) answer(t *testing.T, sql string) string {
	var out strings.Builder
	d.log.Reset()
	for row, err := range d.Query(t.Context(), sql) {
		must(t, err)
		fmt.Fprintln(&out, row)
	}
	return out.String() + d.log.String()
}

func (d *directory) files(t *testing.T) []string {
	files, err := filepath.Glob(filepath.Join(d.columns, "*", "*", "*"))
	must(t, err)
	return files
}

// events fills a file in each partition. Some have a bad key, field or value.
func events(r *rand.Rand) (all []headwater.Event) {
	padding := strings.Repeat("x", 1000)
	for i := range 2400 {
		e := headwater.Event{Key: fmt.Append(nil, r.IntN(50)), Time: time.UnixMilli(1)}
		who := fmt.Sprintf(`{"name": "é%d", "age": %d, "x": {"y": %g}}`, r.IntN(1000), r.IntN(90), r.Float64())
		switch r.IntN(200) {
		case 0:
			who = "null"
		case 1:
			who = `{"name": "", "age": "old"}`
		case 2:
			who = "{"
		case 3:
			e.Key = []byte("{")
		}
		if r.IntN(200) > 0 {
			e.Value = fmt.Appendf(nil, `{"n": %d, "at": %d, "price": %d.25, "tags": [{"a": "%d"}, null], "who": %s, "padding": %q}`,
				r.Int64N(1<<r.IntN(45)), 1700000000000+i+r.IntN(9), r.IntN(999), i, who, padding)
		}
		all = append(all, e)
	}
	return all
}

func TestTheCacheNeverChangesAnAnswer(t *testing.T) {
	cached, plain := open(t), open(t)
	r := rand.New(rand.NewPCG(1, 2))
	both := func(sql string, batch []headwater.Event) {
		for _, d := range []*directory{cached, plain} {
			must(t, d.Exec(t.Context(), sql))
			_, err := d.Append(t.Context(), "s", batch...)
			must(t, err)
		}
	}
	compare := func(when string) {
		t.Helper()
		for _, sql := range queries {
			must(t, os.RemoveAll(plain.columns))
			want := plain.answer(t, sql)
			for range 2 {
				if got := cached.answer(t, sql); got != want {
					t.Fatalf("%s, %s gives\n%.1000s\nwant\n%.1000s", when, sql, got, want)
				}
			}
		}
		for _, path := range cached.files(t) {
			if strings.HasPrefix(filepath.Base(path), "new") {
				t.Fatalf("%s, an unfinished file is left", when)
			}
		}
	}
	both(create, events(r))
	compare("at first")
	if n := len(cached.files(t)); n != 4 {
		t.Fatalf("the cache has %d files, want one for each partition, with keys and without", n)
	}
	both("", events(r))
	compare("after more events")

	for _, path := range cached.files(t) {
		data, err := os.ReadFile(path)
		must(t, err)
		if data[r.IntN(len(data))] ^= 1; r.IntN(4) == 0 {
			data = data[:r.IntN(len(data))]
		}
		must(t, os.WriteFile(path, data, 0o600))
	}
	compare("after damage")

	both("DROP STREAM s; "+strings.Replace(create, "age INT", "age STRING", 1), nil)
	compare("with another schema")
	both("DROP STREAM s DELETE TOPIC; "+create, events(r))
	if files := cached.files(t); files != nil {
		t.Fatalf("a deleted topic leaves %v", files)
	}
	compare("on a new topic of the name")
}

func TestCachedColumnsSpareReadingTheRecords(t *testing.T) {
	d := open(t)
	must(t, d.Exec(t.Context(), create))
	_, err := d.Append(t.Context(), "s", events(rand.New(rand.NewPCG(3, 4)))...)
	must(t, err)
	want := d.answer(t, queries[4])
	d.answer(t, queries[0])
	segments, _ := filepath.Glob(filepath.Join(d.columns, "..", "topics", "*", "*.seg"))
	for _, path := range segments {
		must(t, os.Truncate(path, 0))
	}
	if got := d.answer(t, queries[4]); got != want || len(segments) == 0 {
		t.Errorf("without its %d segments the answer is %s, want %s", len(segments), got, want)
	}
}
