package tuning

import "testing"

// earlier returns the V of the event that is n before the end of a list, or otherwise.
func earlier(events []event, n int, otherwise any) any {
	if len(events) < n {
		return otherwise
	}
	return events[len(events)-n].V
}

func TestLag(t *testing.T) {
	const lags = "SELECT k, v, LAG(v) OVER (PARTITION BY g) AS p, LAG(v, 3, -v) OVER (PARTITION BY g) AS q, 1 + LAG(v, 2, 0) OVER () AS r FROM a WHERE v <> 7;"
	check(t, []scenario{{
		name:   "offsets and defaults",
		whole:  true,
		sql:    "CREATE STREAM result AS " + lags,
		oneOff: lags,
		model: func(events []event) (rows []string) {
			var all []event
			byG := map[string][]event{}
			for _, e := range events {
				if e.V != 7 {
					rows = append(rows, row(e.K, e.V, earlier(byG[e.G], 1, nil), earlier(byG[e.G], 3, -e.V), 1+earlier(all, 2, int64(0)).(int64)))
					all, byG[e.G] = append(all, e), append(byG[e.G], e)
				}
			}
			return rows
		},
	}, {
		name: "a table on gaps in time",
		sql: `CREATE STREAM gaps AS SELECT k, g, ROWTIME - LAG(ROWTIME) OVER (PARTITION BY k ORDER BY ROWTIME) AS gap FROM a;
			CREATE TABLE result AS SELECT g, COUNT(*) FROM gaps WHERE gap <= 20 AND g IS NOT NULL GROUP BY g;`,
		model: func(events []event) (rows []string) {
			last, counts := map[string]int64{}, map[string]int{}
			for _, e := range events {
				if before, known := last[e.K]; known && e.Time-before <= 20 && e.G != "" {
					counts[e.G]++
				}
				last[e.K] = e.Time
			}
			for g, n := range counts {
				rows = append(rows, row(g, n))
			}
			return rows
		},
	}})
}
