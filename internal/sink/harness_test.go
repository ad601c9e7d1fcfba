package sink_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/source/dbtest"
)

// world is a data directory beside a database.
type world struct {
	*testing.T
	*dbtest.DB
	dir string
	bus *headwater.Bus
	log *syncBuffer
}

type syncBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func eachDatabase(t *testing.T, test func(*world)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) { test(newWorld(t, db, t.TempDir())) })
}

func newWorld(t *testing.T, db *dbtest.DB, dir string) *world {
	w := &world{T: t, DB: db, dir: dir, log: &syncBuffer{}}
	var err error
	if w.bus, err = headwater.Open(dir, headwater.WithConnectors(dbtest.Connectors()...), headwater.WithLogger(slog.New(slog.NewTextHandler(w.log, nil)))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.bus.Close() })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// sql runs statements, in which $URI stands for the database's and ~ for a backquote.
func (w *world) sql(text string) {
	w.Helper()
	w.must(w.bus.Exec(w.Context(), strings.NewReplacer("$URI", w.URI, "~", "`").Replace(text)))
}

// define makes IN, a stream or table over the topic "in", and its sink OUT to the table t.
func (w *world) define(kind, columns string) {
	w.Helper()
	w.sql("CREATE " + kind + " input (" + columns + ") WITH (kafka_topic = 'in', format = 'JSON', partitions = 1);" +
		"CREATE SINK out FROM input WITH (uri = '$URI', table_name = 't');")
}

// add appends records: each a value, or a key, "=>" and a value that may be empty.
func (w *world) add(records ...string) {
	w.Helper()
	events := make([]headwater.Event, len(records))
	for i, r := range records {
		key, value, keyed := strings.Cut(r, "=>")
		if !keyed {
			events[i].Value = []byte(r)
		} else if events[i].Key = []byte(key); value != "" {
			events[i].Value = []byte(value)
		}
	}
	_, err := w.bus.Append(w.Context(), "in", events...)
	w.must(err)
}

func (w *world) try(rebuild ...string) error {
	return w.bus.Run(w.Context(), headwater.RunOptions{Once: true, Rebuild: rebuild})
}

func (w *world) run(rebuild ...string) {
	w.Helper()
	w.must(w.try(rebuild...))
}

func (w *world) contains(got any, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			w.Errorf("%q is missing from:\n%v", want, got)
		}
	}
}

// query returns rows as a|b; c|d.
func (w *world) query(text string) string {
	w.Helper()
	rows, err := w.Pool.QueryContext(w.Context(), text)
	w.must(err)
	defer rows.Close()
	names, err := rows.Columns()
	w.must(err)
	var lines []string
	for rows.Next() {
		values, cells := make([]any, len(names)), make([]string, len(names))
		for i := range values {
			values[i] = new(sql.NullString)
		}
		w.must(rows.Scan(values...))
		for i, v := range values {
			if cells[i] = "NULL"; v.(*sql.NullString).Valid {
				cells[i] = v.(*sql.NullString).String
			}
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	w.must(rows.Err())
	return strings.Join(lines, "; ")
}

func (w *world) expect(query, want string) {
	w.Helper()
	if got := w.query(query); got != want {
		w.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

// rejects returns the position and reason of each, and checks their number.
func (w *world) rejects(want int) (listed []string) {
	w.Helper()
	for row, err := range w.bus.Query(w.Context(), "SELECT position, reason FROM REJECTS WHERE task = 'OUT';") {
		w.must(err)
		listed = append(listed, fmt.Sprint(row.Value(0), ": ", row.Value(1)))
	}
	if len(listed) != want {
		w.Errorf("there are %d rejects, want %d:\n%.3000s", len(listed), want, strings.Join(listed, "\n"))
	}
	return listed
}
