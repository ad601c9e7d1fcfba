package main

import (
	"fmt"
	"strings"
	"testing"
)

// The file is cut by its number of lines, the queries are a crowd, and the answers are
// long enough to be printed in halves.
func TestManyQueriesOnShortRecords(t *testing.T) {
	const keys, rounds, queries = 3000, 20, 40
	var records, script, asCSV, asJSON strings.Builder
	for i := range keys * rounds {
		fmt.Fprintf(&records, "{\"k\":%d,\"v\":%d}\n", i%keys, i/keys)
	}
	asCSV.WriteString("K,N,TOP\n")
	for k := range keys {
		fmt.Fprintf(&asCSV, "%d,%d,%d\n", k, rounds, rounds-1)
		fmt.Fprintf(&asJSON, "{\"K\":%d,\"N\":%d,\"TOP\":%d}\n", k, rounds, rounds-1)
	}
	script.WriteString("CREATE SOURCE STREAM s (k INT, v INT) WITH (uri = 'short.jsonl');\n")
	var all []string
	for i := range queries {
		fmt.Fprintf(&script, "CREATE TABLE t%d AS SELECT k, COUNT(*) AS n, MAX(v) AS top FROM s GROUP BY k;\n", i)
		all = append(all, fmt.Sprintf("SELECT k, n, top FROM t%d", i))
	}
	w := newWorkspace(t)
	w.env = append(w.env, "GOMAXPROCS=2")
	w.write("short.jsonl", records.String())
	w.write("job.sql", script.String())
	w.run("run", "job.sql", "--once")

	query := "SELECT DISTINCT k, n, top FROM (" + strings.Join(all, " UNION ALL ") + ") AS tables ORDER BY k"
	w.expect("CSV", strings.ReplaceAll(w.run("sql", "--format", "csv", "-e", query), "\r", ""), asCSV.String())
	w.expect("JSON", w.run("sql", "--format", "json", "-e", query), asJSON.String())
}
