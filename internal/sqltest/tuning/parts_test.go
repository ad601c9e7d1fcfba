package tuning

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/lookup"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

const counting = "CREATE TABLE result AS SELECT g, COUNT(*) AS n FROM a GROUP BY g;"

// spreadWorld runs a test on an engine that splits queries, and on a clock of its own.
func spreadWorld(t *testing.T, tune tuning, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		tune.spread, tune.batch, tune.cacheBytes, tune.commitBytes = true, 5, 1<<20, 1<<20
		w, done := newWorld(t, 1, tune)
		defer done()
		w.ask(definitions)
		test(w)
	})
}

// everywhere returns an event of a group for each partition.
func everywhere(g string) (events []event) {
	for p := range partitions {
		events = append(events, event{Partition: p, K: fmt.Sprint("k", p), G: g, V: int64(p)})
	}
	return events
}

func (w *world) expect(sql string, want ...string) {
	w.t.Helper()
	same(w.t, sql, w.ask(sql), want)
}

func (w *world) status() engine.TaskStatus {
	w.t.Helper()
	all, err := w.Status(w.t.Context())
	if must(w.t, err); len(all) != 1 {
		w.t.Fatalf("status has %d lines for one query", len(all))
	}
	return all[0]
}

func (w *world) repartitionTopics() (names []string) {
	topics, err := w.store.Topics(w.t.Context())
	must(w.t, err)
	for _, t := range topics {
		if strings.Contains(t.Name, "repartition") {
			names = append(names, t.Name)
		}
	}
	return names
}

func TestExplainTellsOfTheSplit(t *testing.T) {
	spreadWorld(t, tuning{}, func(w *world) {
		w.ask("CREATE STREAM one (k STRING KEY, v INT) WITH (kafka_topic = 'one', value_format = 'JSON', partitions = 1);" +
			"CREATE STREAM many (k STRING KEY, v INT) WITH (kafka_topic = 'many', value_format = 'JSON', partitions = 60);" +
			"CREATE STREAM own AS SELECT * FROM a;")
		before := w.repartitionTopics()
		for query, want := range map[string]string{
			"CREATE STREAM s AS SELECT * FROM own":                                               "stage 1, in 3 parts: read OWN",
			"INSERT INTO b SELECT * FROM a":                                                      "stage 2, in 3 parts: write B",
			"CREATE TABLE t AS SELECT g, COUNT(*) FROM a GROUP BY g":                             "stage 1, in 3 parts: read A, and combine the rows of each group; repartition to stage 2",
			"CREATE TABLE t AS SELECT g, COLLECT_SET(v) FROM a GROUP BY g":                       "stage 1, in 3 parts: read A; repartition to stage 2, in order",
			"CREATE TABLE t WITH (partitions = 8) AS SELECT k, MAX(v) FROM one GROUP BY k":       "stage 2, in 8 parts: group by K",
			"CREATE TABLE t AS SELECT k, COUNT(*) FROM many GROUP BY k":                          "stage 2, in 60 parts: group by K",
			"CREATE TABLE t AS SELECT k, COLLECT_SET(v) FROM many GROUP BY k":                    "stage 2, in 15 parts: group by K",
			"CREATE TABLE t AS SELECT k, MAX(v) FROM one GROUP BY k":                             "one task, since its topics have one partition each",
			"CREATE TABLE t AS SELECT ta.k, tb.v FROM ta JOIN tb ON ta.g = tb.k":                 "one task, since the sides of a foreign-key join have different keys",
			"CREATE STREAM s AS SELECT ta.g, a.v FROM a JOIN ta ON a.k = ta.k PARTITION BY ta.g": "one task, since its results have another key than the one that its state is kept by",
			strings.TrimSuffix(idleQuery, ";"):                                                   "one task, since idle_timeout needs one clock for all partitions",
		} {
			if got := w.ask("EXPLAIN " + query + ";"); !slices.Contains(got, want) {
				w.t.Errorf("%s: got %q, want a line %q", query, got, want)
			}
		}
		same(w.t, "topics after EXPLAIN", w.repartitionTopics(), before)
	})
}

func TestStatusSumsUpTheParts(t *testing.T) {
	spreadWorld(t, tuning{}, func(w *world) {
		w.ask("CREATE STREAM result AS SELECT g, v FROM a WHERE v > 0 PARTITION BY g;")
		w.add(slices.Concat(everywhere("x"), everywhere("y"))...)
		q := w.Catalog().Maker("RESULT")
		for stage, want := range []string{"6 0 0", "4 6 0", "0 6 4"} {
			s := w.status()
			same(w.t, fmt.Sprint("lag, read and written after ", stage, " stages"), []string{row(s.Lag, s.Read, s.Output.Stored)}, []string{want})
			for _, part := range q.Parts() {
				if part.Stage == stage {
					must(w.t, w.runPart(q, part))
				}
			}
		}
	})
}

func TestASplitQuerysLife(t *testing.T) {
	spreadWorld(t, tuning{}, func(w *world) {
		w.add(everywhere("skipped")...)
		w.ask("SET 'auto.offset.reset' = 'latest';" + counting)
		w.add(everywhere("x")...)
		w.expect("SELECT * FROM result;", "x 3")
		if listed := strings.Join(w.ask("SHOW TOPICS;"), " "); strings.Contains(listed, "repartition") || len(w.repartitionTopics()) != 1 {
			w.t.Errorf("SHOW TOPICS has %s, and the store %q", listed, w.repartitionTopics())
		}

		w.ask("PAUSE result;")
		w.add(everywhere("x")...)
		w.expect("SELECT * FROM result;", "x 3")
		if s := w.status(); s.State != task.Paused || s.Lag != 3 {
			w.t.Errorf("a paused query is %s, with a lag of %d", s.State, s.Lag)
		}
		w.ask("RESUME result;")
		w.expect("SELECT * FROM result;", "x 6")

		w.add(everywhere("skipped")...)
		must(w.t, w.Reset(w.t.Context(), engine.ResetRequest{Task: "result", To: "latest"}))
		w.ask("CREATE OR REPLACE TABLE result AS SELECT g, COUNT(*) AS n FROM a WHERE v > 0 GROUP BY g;")
		w.add(everywhere("x")...)
		w.expect("SELECT * FROM result;", "x 8")

		before := w.repartitionTopics()
		must(w.t, w.Run(w.t.Context(), engine.RunRequest{Once: true, Rebuild: []string{"result"}}, func(engine.Event) error { return nil }))
		w.expect("SELECT * FROM result;", "skipped 4", "x 6")
		if after := w.repartitionTopics(); len(after) != 1 || slices.Equal(before, after) {
			w.t.Errorf("a rebuild turned the topics %q into %q", before, after)
		}

		parts := w.Catalog().Maker("RESULT").Parts()
		w.ask("DROP TABLE result;")
		same(w.t, "topics after DROP", w.repartitionTopics(), nil)
		for _, part := range parts {
			if state, err := w.store.Peek(w.t.Context(), part.Owner); err != nil || len(state) > 0 {
				w.t.Errorf("after DROP, %v has %d keys (%v)", part.Owner, len(state), err)
			}
		}
	})
}

func TestAQueryStaysWholeUntilItIsRebuilt(t *testing.T) {
	w, done := newWorld(t, 1, tunings[0])
	defer done()
	w.ask(definitions + counting)
	w.add(everywhere("x")...)
	w.expect("SELECT * FROM result;", "x 3")
	w.Close()

	var err error
	w.Engine, err = engine.Open(t.Context(), w.store.Store, engine.Options{Logger: slog.New(slog.DiscardHandler), CacheBytes: 1 << 20, Spread: true})
	must(t, err)
	w.ask("CREATE OR REPLACE TABLE result AS SELECT g, COUNT(*) AS n FROM a WHERE v >= 0 GROUP BY g;")
	w.add(everywhere("x")...)
	for _, want := range []string{"one task, as it was created; --rebuild RESULT would split it", "stage 2, in 3 parts: group by G"} {
		if got := w.ask("EXPLAIN result;"); !slices.Contains(got, want) {
			t.Errorf("got %q, want a line %q", got, want)
		}
		w.expect("SELECT * FROM result;", "x 6")
		must(t, w.Run(t.Context(), engine.RunRequest{Once: true, Rebuild: []string{"result"}}, func(engine.Event) error { return nil }))
	}
}

func TestAReplacementMustKeepTheSplit(t *testing.T) {
	spreadWorld(t, tuning{}, func(w *world) {
		const windows = "TABLE result %s AS SELECT g, COUNT(*) FROM a WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY g EMIT FINAL;"
		w.ask("CREATE " + fmt.Sprintf(windows, ""))
		script := engine.Script{Text: "CREATE OR REPLACE " + fmt.Sprintf(windows, "WITH (idle_timeout = '1m')")}
		err := w.Exec(w.t.Context(), engine.ExecRequest{Script: script}, func(engine.Event) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "it runs in parts, and now idle_timeout") {
			w.t.Errorf("got %v", err)
		}
	})
}

// viewedStore counts the views that are taken of queries' states.
type viewedStore struct {
	store.Store
	views *atomic.Int64
}

func (s viewedStore) View(ctx context.Context, o store.Owner) (store.View, error) {
	if strings.HasPrefix(o.Task, "query/") {
		s.views.Add(1)
	}
	return s.Store.View(ctx, o)
}

func TestAKeyLookupReadsOnePart(t *testing.T) {
	for _, sql := range []string{
		"CREATE TABLE result WITH (partitions = 2) AS SELECT k, COUNT(*) AS n FROM a GROUP BY k;",
		"CREATE TABLE result WITH (key_format = 'AVRO') AS SELECT k, COUNT(*) AS n FROM a WINDOW SESSION (9 MILLISECONDS) GROUP BY k;",
		"CREATE TABLE result AS SELECT k, v AS n FROM ta;",
		wide + "CREATE TABLE result WITH (partitions = 10) AS SELECT k, v AS n FROM wide;",
		"CREATE TABLE result AS SELECT ta.k AS k, tb.v AS n FROM ta LEFT JOIN tb ON ta.k = tb.k;",
		`CREATE TABLE w AS SELECT k, COUNT(*) AS n FROM a WINDOW TUMBLING (SIZE 90 MILLISECONDS) GROUP BY k;
		CREATE TABLE result AS SELECT k, n FROM w WHERE n > 1;`,
	} {
		var views atomic.Int64
		spreadWorld(t, tuning{open: func(t *testing.T) store.Store { return viewedStore{inMemory(t), &views} }}, func(w *world) {
			w.ask(sql)
			w.fill(2)
			var found []string
			all := w.ask("SELECT k, n FROM result;")
			for key := range 16 {
				views.Store(0)
				if found = append(found, w.ask(fmt.Sprintf("SELECT k, n FROM result WHERE k = 'k%d';", key))...); views.Load() != 1 {
					w.t.Fatalf("%s: a lookup read %d parts", sql, views.Load())
				}
			}
			if slices.Sort(found); len(all) < 3 {
				w.t.Fatalf("%s has the rows %q", sql, all)
			}
			same(w.t, sql, found, all)
		})
	}
}

// start keeps some parts running until the function returned is called.
func (w *world) start(q *catalog.Query, parts []catalog.Part) (stop func()) {
	var all []*task.Task
	for _, part := range parts {
		running, _, err := w.startPart(q, part)
		must(w.t, err)
		all = append(all, running)
	}
	return func() {
		for _, running := range all {
			running.Stop()
		}
	}
}

func TestAJoinWaitsForATableThatIsBeingRepartitioned(t *testing.T) {
	spreadWorld(t, tuning{}, func(w *world) {
		w.ask("CREATE STREAM result AS SELECT a.g, ta.v AS v FROM a LEFT JOIN ta ON a.g = ta.k;")
		q := w.Catalog().Maker("RESULT")
		defer w.start(q, slices.Concat(q.PartsOf(0), q.PartsOf(2)))()
		time.Sleep(time.Minute) // A first poll that saw only the next row would take it on its own.
		// The first round's row from the future must not hold back the rows of later ones.
		w.addTo("ta", event{K: "other", Partition: 1, Time: 1 << 40})
		var want []string
		for round := range int64(3) {
			w.addTo("ta", event{K: "x", Partition: 1, Time: round, V: round})
			w.add(event{G: "x", Time: round, V: 1})
			time.Sleep(time.Minute)
			same(w.t, "results while the table's parts are stopped", w.records(q.Output), want)

			stop := w.start(q, q.PartsOf(1))
			time.Sleep(time.Minute)
			stop()
			value := fmt.Sprint(round)
			if round == 0 {
				value = "null" // Its row came after the one from the future.
			}
			want = append(want, fmt.Sprintf(`"x"={"V":%s} in partition %d after %d of its key at %d`, value, store.PartitionOf([]byte("x"), partitions), round, round))
			slices.Sort(want)
			same(w.t, "results once they have run", w.records(q.Output), want)
		}
	})
}

// rationedAnswers answers a few lookups a minute, each with its key's length.
type rationedAnswers struct{ asked *atomic.Int64 }

func (a rationedAnswers) Ask(_ context.Context, keys *column.Vector, row int) ([]byte, error) {
	if a.asked.Add(1)%4 == 0 {
		return nil, &lookup.Limited{Until: time.Now().Add(time.Minute)}
	}
	return fmt.Appendf(nil, `{"n":%d}`, len(keys.Children[0].Text(row))), nil
}

func (rationedAnswers) Quota() (int64, bool) { return 0, false }
func (rationedAnswers) Close()               {}

func TestLookupsThatWaitKeepTheOrder(t *testing.T) {
	const sql = `CREATE LOOKUP TABLE l (id STRING PRIMARY KEY, n INT) WITH (uri = 'https://example.com/{id}');
		CREATE STREAM result AS SELECT a.g, l.n, a.v, ta.v FROM a JOIN l ON CAST(a.v AS STRING) = l.id LEFT JOIN ta ON a.g = ta.k;`
	var results [][]string
	for _, tune := range append(tunings[:1:1], spreadTunings...) {
		synctest.Test(t, func(t *testing.T) {
			tune.lookups = rationedAnswers{new(atomic.Int64)}
			w, done := newWorld(t, *seedFlag, tune)
			defer done()
			w.ask(definitions + sql)
			w.fill(*seedFlag)
			q := w.Catalog().Maker("RESULT")
			w.catchUp(q)
			if results = append(results, w.records(q.Output)); len(results[0]) != eventsPerTopic || tune.spread != (q.Stages != nil) {
				t.Fatalf("%d records from the stages %v", len(results[0]), q.Stages)
			}
			same(t, fmt.Sprintf("records with %+v", tune), results[len(results)-1], results[0])
		})
	}
}
