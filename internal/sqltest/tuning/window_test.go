package tuning

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
)

// windowing models a WINDOW clause, one event at a time and with nothing freed.
type windowing struct {
	size, advance    int64 // An advance of 0 makes size the gap of sessions.
	grace, retention int64
	final            bool
	having           bool // Keeps the windows with an odd count.
	global           bool
}

type window struct {
	key        string
	start, end int64
}

// forever is a grace period within which no generated event is late.
const forever = 1_000_000

func (w windowing) clauses() (window, rest string) {
	window = fmt.Sprintf("HOPPING (SIZE %d MILLISECONDS, ADVANCE BY %d MILLISECONDS", w.size, w.advance)
	switch w.advance {
	case 0:
		window = fmt.Sprintf("SESSION (%d MILLISECONDS", w.size)
	case w.size:
		window = fmt.Sprintf("TUMBLING (SIZE %d MILLISECONDS", w.size)
	}
	if w.retention > 0 {
		window += fmt.Sprintf(", RETENTION %d MILLISECONDS", w.retention)
	}
	if !w.global {
		rest = "WHERE g IS NOT NULL GROUP BY g"
	}
	if w.having {
		rest += " HAVING COUNT(*) % 2 = 1 AND WINDOWEND > 30"
	}
	return fmt.Sprintf("WINDOW %s, GRACE PERIOD %d MILLISECONDS)", window, w.grace), rest
}

func (w windowing) scenario(name string) scenario {
	const totals = "COUNT(*), SUM(v), MIN(v), COUNT(DISTINCT v)"
	key, emit := "g, ", "CHANGES"
	if w.global {
		key = ""
	}
	if w.final {
		emit = "FINAL"
	}
	window, rest := w.clauses()
	s := scenario{name: name, whole: w.global, model: w.rows, sql: fmt.Sprintf("CREATE TABLE result AS SELECT %s%s FROM a %s %s EMIT %s;", key, totals, window, rest, emit)}
	if w.grace == forever {
		s.oneOff = fmt.Sprintf("SELECT %sWINDOWSTART, WINDOWEND, %s FROM a %s %s;", key, totals, window, rest)
	}
	return s
}

func (w windowing) closed(end, streamTime int64) bool {
	if w.advance == 0 {
		return end+w.size+w.grace < streamTime
	}
	return end+w.grace <= streamTime
}

func (w windowing) rows(events []event) (rows []string) {
	windows := map[window][]int64{}
	reached, floor := map[int]int64{}, int64(math.MinInt64)
	for _, e := range events {
		if w.global {
			e.G = "all"
		}
		if e.G == "" {
			continue
		}
		reached[e.Partition] = max(cmp.Or(reached[e.Partition], floor), e.Time)
		floor = slices.Min(slices.Collect(maps.Values(reached)))
		if w.advance == 0 {
			w.addToSession(windows, e, reached[e.Partition], floor)
		}
		for start := int64(0); w.advance > 0 && start <= e.Time; start += w.advance {
			if at := (window{e.G, start, start + w.size}); e.Time < at.end && !w.closed(at.end, reached[e.Partition]) {
				windows[at] = append(windows[at], e.V)
			}
		}
	}
	for at, v := range windows {
		expired := w.retention > 0 && (w.advance > 0 && at.start+w.retention <= floor || w.advance == 0 && at.end+w.retention < floor)
		if expired || w.final && !w.closed(at.end, floor) || w.having && (len(v)%2 == 0 || at.end <= 30) {
			continue
		}
		values := []any{at.key, at.start, at.end, len(v), sum(v), slices.Min(v), len(distinct(v))}
		if w.global {
			values = values[1:]
		}
		rows = append(rows, row(values...))
	}
	return rows
}

func (w windowing) addToSession(sessions map[window][]int64, e event, reached, floor int64) {
	merged, values := window{e.G, e.Time, e.Time}, []int64{e.V}
	var joined []window
	for s, v := range sessions {
		if s.key == e.G && !w.closed(s.end, floor) && s.start-w.size <= e.Time && e.Time <= s.end+w.size {
			merged.start, merged.end = min(merged.start, s.start), max(merged.end, s.end)
			joined, values = append(joined, s), append(values, v...)
		}
	}
	if !w.closed(merged.end, reached) {
		for _, s := range joined {
			delete(sessions, s)
		}
		sessions[merged] = values
	}
}

func TestWindows(t *testing.T) {
	var scenarios []scenario
	for kind, w := range map[string]windowing{"tumbling": {size: 100, advance: 100}, "hopping": {size: 100, advance: 30}, "session": {size: 25}} {
		for variant, more := range map[string]windowing{
			"having":          {grace: 100, having: true},
			"final having":    {final: true, having: true},
			"retention":       {grace: 40, retention: 500},
			"final retention": {grace: 40, retention: 500, final: true},
			"never late":      {grace: forever},
			"global":          {grace: 20, global: true},
		} {
			more.size, more.advance = w.size, w.advance
			scenarios = append(scenarios, more.scenario(kind+" "+variant))
		}
	}
	scenarios = append(scenarios,
		scenario{name: "windows of a join", whole: true, sql: `CREATE TABLE result AS
			SELECT a.k, COUNT(*), COUNT(DISTINCT b.v) FROM a LEFT JOIN b WITHIN 30 MILLISECONDS GRACE PERIOD 20 MILLISECONDS ON a.k = b.k
			WINDOW HOPPING (SIZE 200 MILLISECONDS, ADVANCE BY 100 MILLISECONDS, GRACE PERIOD 60 MILLISECONDS) GROUP BY a.k EMIT FINAL;`},
		scenario{name: "sums of doubles in sessions", sql: `CREATE TABLE result AS
			SELECT g, SUM(v * 0.1E0) FROM a WINDOW SESSION (40 MILLISECONDS, GRACE PERIOD 90 MILLISECONDS) GROUP BY g;`},
	)
	check(t, scenarios)
}
