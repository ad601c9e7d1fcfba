package tuning

import (
	"fmt"
	"slices"
	"testing"

	"github.com/headwater-stream/headwater/internal/store"
)

// g and v return an event's columns, or NULL if there is no event.
func (e *event) g() any {
	if e == nil || e.G == "" {
		return nil
	}
	return e.G
}

func (e *event) v() any {
	if e == nil {
		return nil
	}
	return e.V
}

// tables is the present rows, by topic and key.
type tables map[string]map[string]*event

func (all tables) apply(e event) {
	if all[e.Topic] == nil {
		all[e.Topic] = map[string]*event{}
	}
	if all[e.Topic][e.K] = &e; e.Deleted {
		delete(all[e.Topic], e.K)
	}
}

// final makes a model of what is computed from the tables' last rows.
func final(model func(ta, tb map[string]*event) []string) func([]event) []string {
	return func(events []event) []string {
		all := tables{}
		for _, e := range events {
			all.apply(e)
		}
		return model(all["ta"], all["tb"])
	}
}

// sums returns the rows of SELECT g, COUNT(*), SUM(v) … GROUP BY g, for the groups that have rows.
func sums(events []event) (rows []string) {
	for g, v := range values(events) {
		rows = append(rows, row(g, len(v), sum(v)))
	}
	return rows
}

func TestTables(t *testing.T) {
	check(t, []scenario{{
		name: "projection",
		sql:  "CREATE TABLE result AS SELECT k, v + 1 FROM ta;",
		model: final(func(ta, _ map[string]*event) (rows []string) {
			for k, e := range ta {
				rows = append(rows, row(k, e.V+1))
			}
			return rows
		}),
	}, {
		name: "filter",
		sql:  "CREATE TABLE result AS SELECT k, g FROM ta WHERE v > 0;",
		model: final(func(ta, _ map[string]*event) (rows []string) {
			for k, e := range ta {
				if e.V > 0 {
					rows = append(rows, row(k, e.g()))
				}
			}
			return rows
		}),
	}, {
		name: "aggregate",
		sql:  "CREATE TABLE result AS SELECT g, COUNT(*), SUM(v) FROM ta WHERE v > -5 GROUP BY g HAVING COUNT(*) > 0;",
		model: final(func(ta, _ map[string]*event) []string {
			var met []event
			for _, e := range ta {
				if e.V > -5 {
					met = append(met, *e)
				}
			}
			return sums(met)
		}),
	}})
}

// joinKind is a type of join, and whose rows it keeps without a match.
type joinKind struct {
	name        string
	left, right bool
}

var joinKinds = []joinKind{{"INNER", false, false}, {"LEFT", true, false}, {"RIGHT", false, true}, {"FULL", true, true}}

// key returns how the SELECT list names a join's key.
func (k joinKind) key(column string) string {
	if k.left && k.right {
		return "ROWKEY"
	}
	return column
}

func TestTableJoins(t *testing.T) {
	var scenarios []scenario
	for _, kind := range joinKinds {
		scenarios = append(scenarios, scenario{
			name: kind.name,
			sql:  fmt.Sprintf("CREATE TABLE result AS SELECT %s, ta.v, tb.v FROM ta %s JOIN tb ON ta.k = tb.k;", kind.key("ta.k"), kind.name),
			model: final(func(ta, tb map[string]*event) (rows []string) {
				for k, a := range ta {
					if tb[k] != nil || kind.left {
						rows = append(rows, row(k, a.V, tb[k].v()))
					}
				}
				for k, b := range tb {
					if ta[k] == nil && kind.right {
						rows = append(rows, row(k, nil, b.V))
					}
				}
				return rows
			}),
		})
	}
	for _, kind := range joinKinds[:2] {
		scenarios = append(scenarios, scenario{
			name:  kind.name + " by a foreign key",
			whole: true,
			sql:   fmt.Sprintf("CREATE TABLE result AS SELECT ta.k, ta.v, tb.v FROM ta %s JOIN tb ON ta.g = tb.k;", kind.name),
			model: final(func(ta, tb map[string]*event) (rows []string) {
				for k, a := range ta {
					if tb[a.G] != nil || kind.left {
						rows = append(rows, row(k, a.V, tb[a.G].v()))
					}
				}
				return rows
			}),
		})
	}
	check(t, append(scenarios, scenario{
		name:  "aggregate of a foreign key and a primary key",
		whole: true,
		sql: `CREATE TABLE tc (k STRING PRIMARY KEY, v BIGINT) WITH (kafka_topic = 'ta', value_format = 'JSON');
			CREATE TABLE result AS SELECT COALESCE(tb.g, 'none'), COUNT(*), SUM(tc.v) FROM ta LEFT JOIN tb ON ta.g = tb.k JOIN tc ON ta.k = tc.k
			WHERE ta.v <> 7 GROUP BY COALESCE(tb.g, 'none') HAVING COUNT(*) > 0;`,
		model: final(func(ta, tb map[string]*event) []string {
			var joined []event
			for _, a := range ta {
				g, found := tb[a.G].g().(string)
				if !found {
					g = "none"
				}
				if a.V != 7 {
					joined = append(joined, event{G: g, V: a.V})
				}
			}
			return sums(joined)
		}),
	}))
}

// enriched makes a model of what each event of stream a gives with the tables of its moment.
func enriched(model func(a event, ta, tb map[string]*event) string) func([]event) []string {
	return func(events []event) (rows []string) {
		all := tables{}
		for _, e := range events {
			if e.Topic != "a" {
				all.apply(e)
			} else if r := model(e, all["ta"], all["tb"]); r != "" {
				rows = append(rows, r)
			}
		}
		return rows
	}
}

func TestStreamTableJoins(t *testing.T) {
	var scenarios []scenario
	for _, kind := range joinKinds[:2] {
		scenarios = append(scenarios, scenario{
			name: kind.name,
			sql:  fmt.Sprintf("CREATE STREAM result AS SELECT a.g, a.v, ta.v FROM a %s JOIN ta ON a.g = ta.k;", kind.name),
			model: enriched(func(a event, ta, _ map[string]*event) string {
				if ta[a.G] == nil && !kind.left {
					return ""
				}
				return row(a.g(), a.V, ta[a.G].v())
			}),
		})
	}
	check(t, append(scenarios, scenario{
		name:  "two tables",
		whole: true,
		sql:   "CREATE STREAM result AS SELECT ta.g, a.v, tb.v FROM a JOIN ta ON a.k = ta.k LEFT JOIN tb ON ta.g = tb.k;",
		model: enriched(func(a event, ta, tb map[string]*event) string {
			if ta[a.K] == nil {
				return ""
			}
			return row(ta[a.K].g(), a.V, tb[ta[a.K].G].v())
		}),
	}))
}

// paired is the model of a.g = b.k WITHIN (before, after), with a grace that no event misses.
func paired(kind joinKind, before, after, grace int64) func([]event) []string {
	return func(events []event) (rows []string) {
		var now int64
		matched := make([]bool, len(events))
		for i, a := range events {
			if a.Topic == "b" || a.G != "" || kind.left {
				now = max(now, a.Time)
			}
			for j, b := range events {
				if a.Topic == "a" && b.Topic == "b" && a.G == b.K && a.Time-before <= b.Time && b.Time <= a.Time+after {
					rows, matched[i], matched[j] = append(rows, row(a.G, a.V, b.V)), true, true
				}
			}
		}
		for i, e := range events {
			switch {
			case matched[i]:
			case e.Topic == "a" && kind.left && (e.G == "" || e.Time+after+grace < now):
				rows = append(rows, row(e.g(), e.V, nil))
			case e.Topic == "b" && kind.right && e.Time+before+grace < now:
				rows = append(rows, row(e.K, nil, e.V))
			}
		}
		return rows
	}
}

func TestStreamStreamJoins(t *testing.T) {
	const join = "CREATE STREAM result AS SELECT %s, a.v, b.v FROM a %s JOIN b WITHIN (20 MILLISECONDS, 45 MILLISECONDS) GRACE PERIOD %d MILLISECONDS ON a.g = b.k;"
	var scenarios []scenario
	for _, kind := range joinKinds {
		scenarios = append(scenarios,
			scenario{name: kind.name, sql: fmt.Sprintf(join, kind.key("a.g"), kind.name, 300), model: paired(kind, 20, 45, 300)},
			scenario{name: kind.name + " with late events", sql: fmt.Sprintf(join, kind.key("a.g"), kind.name, 5)})
	}
	check(t, append(scenarios, scenario{
		name: "keys with many pages of rows",
		sql: `CREATE STREAM result AS SELECT ROWKEY, a.v, b.v FROM a JOIN b WITHIN 600 MILLISECONDS ON a.v % 2 = b.v * 0 + CASE WHEN b.v < -8 THEN 0 ELSE 5 END
			WHERE LEN(CONCAT(a.ROWVALUE, a.k, a.g)) + a.ROWTIME + a.ROWOFFSET > 0;`,
		model: func(events []event) (rows []string) {
			for _, a := range events {
				for _, b := range events {
					if a.Topic == "a" && b.Topic == "b" && a.V%2 == 0 && b.V < -8 && max(a.Time-b.Time, b.Time-a.Time) <= 600 {
						rows = append(rows, row(0, a.V, b.V))
					}
				}
			}
			return rows
		},
	}, scenario{
		name: "then a table",
		sql:  "CREATE STREAM result AS SELECT a.k, a.v, b.v, ta.v FROM a JOIN b WITHIN 30 MILLISECONDS ON a.k = b.k LEFT JOIN ta ON a.k = ta.k;",
		model: func(events []event) (rows []string) {
			all := tables{}
			for i, e := range events {
				all.apply(e)
				for _, earlier := range events[:i] {
					pair := []event{e, earlier}
					if e.Topic == "b" {
						slices.Reverse(pair)
					}
					if a, b := pair[0], pair[1]; a.Topic == "a" && b.Topic == "b" && a.K == b.K && max(a.Time-b.Time, b.Time-a.Time) <= 30 {
						rows = append(rows, row(a.K, a.V, b.V, all["ta"][a.K].v()))
					}
				}
			}
			return rows
		},
	}, scenario{
		name:  "three streams",
		whole: true,
		sql: `CREATE STREAM c (k STRING KEY, v BIGINT) WITH (kafka_topic = 'c', value_format = 'JSON', partitions = 3);
			CREATE STREAM result AS SELECT ROWKEY, a.v, b.v, c.v FROM a LEFT JOIN b WITHIN 10 MILLISECONDS GRACE PERIOD 20 MILLISECONDS ON a.k = b.k
			FULL JOIN c WITHIN 15 MILLISECONDS GRACE PERIOD 50 MILLISECONDS ON a.g = c.k;`,
	}, scenario{
		name:  "then windows",
		whole: true,
		sql: `CREATE TABLE result AS SELECT a.k, COUNT(*), SUM(b.v) FROM a LEFT JOIN b WITHIN 25 MILLISECONDS GRACE PERIOD 10 MILLISECONDS ON a.k = b.k
			WINDOW TUMBLING (SIZE 100 MILLISECONDS, GRACE PERIOD 40 MILLISECONDS) GROUP BY a.k EMIT FINAL;`,
	}))
}

func TestUnmatchedRowsAreCountedOnce(t *testing.T) {
	for _, tune := range tunings {
		w, done := newWorld(t, *seedFlag, tune)
		w.ask(definitions + "CREATE STREAM result AS SELECT a.k, ta.v FROM a JOIN ta ON a.k = ta.k;")
		unmatched := enriched(func(a event, ta, _ map[string]*event) string {
			if ta[a.K] != nil {
				return ""
			}
			return a.K
		})(w.fill(*seedFlag))
		w.catchUp(w.Catalog().QueryList()[0])
		status, err := w.Status(t.Context())
		must(t, err)
		if got := status[0].Unmatched; got != int64(len(unmatched)) || got == 0 {
			t.Errorf("with %+v, %d rows were counted as unmatched, not %d", tune, got, len(unmatched))
		}
		done()
	}
}

func TestExpiredEventsAreFreed(t *testing.T) {
	entries := func(grace string) (n int) {
		w, done := newWorld(t, *seedFlag, tunings[2])
		defer done()
		w.ask(definitions + "CREATE STREAM result AS SELECT ROWKEY, a.v, b.v FROM a FULL JOIN b WITHIN 5 MILLISECONDS GRACE PERIOD " + grace + " ON a.k = b.k;")
		w.fill(*seedFlag)
		// One more record, in every partition of both sides, is a minute later.
		for i := range 2 * partitions {
			to := store.Partition{Topic: "ab"[i%2 : i%2+1], Index: i / 2}
			_, err := w.store.Append(t.Context(), store.Append{To: to, Records: encode([]event{{K: "last", Time: 60_000}})}).Wait(t.Context())
			must(t, err)
		}
		q := w.Catalog().QueryList()[0]
		w.catchUp(q)
		view, err := w.store.View(t.Context(), q.Owner())
		must(t, err)
		defer view.Close()
		for _, err := range view.Scan(t.Context(), store.Range{}) {
			must(t, err)
			n++
		}
		return n
	}
	if freed, kept := entries("1 SECOND"), entries("1 HOUR"); freed > 12 || kept < eventsPerTopic {
		t.Errorf("the state has %d entries once the grace period is over, and %d before", freed, kept)
	}
}
