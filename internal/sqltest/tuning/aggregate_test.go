package tuning

import (
	"maps"
	"slices"
	"testing"
)

// values returns the V of each event, by its G, leaving out NULL keys.
func values(events []event) map[string][]int64 {
	groups := map[string][]int64{}
	for _, e := range events {
		if e.G != "" {
			groups[e.G] = append(groups[e.G], e.V)
		}
	}
	return groups
}

func sum(values []int64) (total int64) {
	for _, v := range values {
		total += v
	}
	return total
}

func distinct(values []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(values))) }

func TestAggregates(t *testing.T) {
	check(t, []scenario{{
		name:   "group by",
		sql:    "CREATE TABLE result AS SELECT g, COUNT(*), SUM(v), MAX(v), COUNT(DISTINCT v), SUM(DISTINCT v) FROM a GROUP BY g;",
		oneOff: "SELECT g, COUNT(*), SUM(v), MAX(v), COUNT(DISTINCT v), SUM(DISTINCT v) FROM a WHERE g IS NOT NULL GROUP BY g;",
		model: func(events []event) (rows []string) {
			for g, v := range values(events) {
				rows = append(rows, row(g, len(v), sum(v), slices.Max(v), len(distinct(v)), sum(distinct(v))))
			}
			return rows
		},
	}, {
		name:   "having",
		sql:    "CREATE TABLE result AS SELECT g, SUM(v) FROM a GROUP BY g HAVING SUM(v) % 5 <> 0;",
		oneOff: "SELECT g, SUM(v) FROM a WHERE g IS NOT NULL GROUP BY g HAVING SUM(v) % 5 <> 0;",
		model: func(events []event) (rows []string) {
			for g, v := range values(events) {
				if sum(v)%5 != 0 {
					rows = append(rows, row(g, sum(v)))
				}
			}
			return rows
		},
	}, {
		name: "distinct values of a table",
		sql:  "CREATE TABLE result AS SELECT g, COUNT(DISTINCT v % 3), SUM(DISTINCT v % 3) FROM ta GROUP BY g HAVING COUNT(*) > 0;",
		model: func(events []event) (rows []string) {
			table := map[string]event{}
			for _, e := range events {
				if e.V %= 3; e.Deleted {
					delete(table, e.K)
				} else {
					table[e.K] = e
				}
			}
			for g, v := range values(slices.Collect(maps.Values(table))) {
				rows = append(rows, row(g, len(distinct(v)), sum(distinct(v))))
			}
			return rows
		},
	}, {
		name:   "order within groups that spill",
		sql:    "CREATE TABLE result AS SELECT g, COLLECT_LIST(v), LATEST_BY_OFFSET(v), EARLIEST_BY_OFFSET(k) FROM a GROUP BY g;",
		oneOff: "SELECT g, COLLECT_LIST(v), LATEST_BY_OFFSET(v), EARLIEST_BY_OFFSET(k) FROM a WHERE g IS NOT NULL GROUP BY g;",
	}, {
		name:   "global",
		whole:  true,
		sql:    "CREATE TABLE result AS SELECT COUNT(*), COUNT(DISTINCT v) FILTER (WHERE v > 0) FROM a;",
		oneOff: "SELECT COUNT(*), COUNT(DISTINCT v) FILTER (WHERE v > 0) FROM a;",
		model: func(events []event) []string {
			var positive []int64
			for _, e := range events {
				if e.V > 0 {
					positive = append(positive, e.V)
				}
			}
			return []string{row(len(events), len(distinct(positive)))}
		},
	}})
}
