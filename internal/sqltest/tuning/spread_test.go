package tuning

import (
	"slices"
	"testing"
)

const (
	// narrow is A in one partition.
	narrow = "CREATE STREAM narrow WITH (partitions = 1) AS SELECT * FROM a;"
	// wide is TA in five partitions, with its keys in another format.
	wide = "CREATE TABLE wide WITH (partitions = 5, key_format = 'JSON') AS SELECT * FROM ta;"
)

// spreadScenarios have each way in which a query can be split.
var spreadScenarios = []scenario{
	{name: "the same key", sql: "CREATE STREAM result AS SELECT k, 100 / v AS q, ROWTIME AS t, ROWPARTITION AS p, ROWOFFSET AS o FROM a WHERE v < 20;"},
	{name: "the same key as a query's stream", sql: "CREATE STREAM own AS SELECT * FROM a; CREATE STREAM result WITH (partitions = 6) AS SELECT k, v FROM own WHERE v > 0;"},
	{name: "the same key as a query's table", sql: wide + "CREATE TABLE result AS SELECT k, v FROM wide WHERE v > 0;"},
	{name: "windows of a stream that was partitioned in another way", sql: `CREATE STREAM own AS SELECT * FROM a;
		CREATE TABLE result AS SELECT k, COUNT(*) FROM own WINDOW TUMBLING (SIZE 40 MILLISECONDS, GRACE PERIOD 20 MILLISECONDS) GROUP BY k;`},
	{name: "no key", sql: "CREATE STREAM result AS SELECT g, v FROM a PARTITION BY NULL;"},
	{name: "no key in one partition", sql: "CREATE STREAM result WITH (partitions = 1) AS SELECT g, v FROM a PARTITION BY NULL;"},
	{name: "another key", sql: "CREATE STREAM result WITH (partitions = 4) AS SELECT g, k, v FROM a WHERE v % 3 <> 0 PARTITION BY g;"},
	{name: "combined", sql: "CREATE TABLE result AS SELECT g, COUNT(*), SUM(v) FILTER (WHERE v > 3), AVG(v), MIN(k), MAX(v * 0.5E0) FROM a GROUP BY g;"},
	{name: "combined into one row", sql: "CREATE TABLE result AS SELECT COUNT(*), SUM(v) FROM ta;"},
	{name: "combined, with a key of two columns", sql: `CREATE TABLE result WITH (key_format = 'AVRO', partitions = 7) AS
		SELECT g, v % 2 AS odd, COUNT(*), SUM(v) FROM ta GROUP BY g, v % 2 HAVING COUNT(*) > 0;`},
	{name: "a table's changes in order", sql: "CREATE TABLE result AS SELECT g, COLLECT_LIST(v), SUM(v * 0.1E0) FROM ta GROUP BY g;"},
	{name: "windows of one partition", sql: narrow + `CREATE TABLE result WITH (partitions = 4) AS SELECT g, COLLECT_LIST(v)
		FROM narrow WINDOW TUMBLING (SIZE 50 MILLISECONDS, GRACE PERIOD 30 MILLISECONDS) GROUP BY g EMIT FINAL;`},
	{name: "a table of other partitions", sql: wide + `CREATE STREAM result AS
		SELECT a.g, a.ROWOFFSET AS o, a.ROWPARTITION AS p, wide.v, wide.ROWTIME AS t FROM a LEFT JOIN wide ON a.g = wide.k;`},
	{name: "joins on one key", sql: "CREATE STREAM result AS SELECT a.g, a.v, ta.v / tb.v AS q FROM a JOIN ta ON a.g = ta.k LEFT JOIN tb ON ta.k = tb.k;"},
	{name: "three tables", sql: wide + "CREATE TABLE result AS SELECT ta.k, ta.v, tb.v, wide.g FROM ta LEFT JOIN tb ON ta.k = tb.k JOIN wide ON ta.k = wide.k WHERE wide.v > -5;"},
	{name: "an outer join of streams", sql: `CREATE STREAM result AS SELECT ROWKEY, a.v, b.v FROM a
		FULL JOIN b WITHIN 20 MILLISECONDS GRACE PERIOD 10 MILLISECONDS ON a.g = b.k;`},
	{name: "late events in a join of streams", sql: "CREATE STREAM result AS SELECT a.g, a.v, b.v FROM a JOIN b WITHIN 15 MILLISECONDS GRACE PERIOD 5 MILLISECONDS ON a.g = b.g;"},
	{name: "hopping windows", sql: `CREATE TABLE result AS SELECT g, COLLECT_LIST(v) FROM a
		WINDOW HOPPING (SIZE 90 MILLISECONDS, ADVANCE BY 40 MILLISECONDS, RETENTION 700 MILLISECONDS, GRACE PERIOD 30 MILLISECONDS) GROUP BY g EMIT FINAL;`},
	{name: "totals of a join", sql: "CREATE TABLE result AS SELECT ta.g, COUNT(*), SUM(a.v), COUNT(DISTINCT a.k) FROM a JOIN ta ON a.g = ta.k GROUP BY ta.g;"},
	{name: "totals of joined tables", sql: "CREATE TABLE result AS SELECT ta.g, COUNT(*), SUM(tb.v) FROM ta JOIN tb ON ta.k = tb.k GROUP BY ta.g;"},
	{name: "windows of a repartitioned stream", sql: `CREATE STREAM byg AS SELECT g, v FROM a PARTITION BY g;
		CREATE TABLE result AS SELECT g, COUNT(*) FROM byg WINDOW TUMBLING (SIZE 40 MILLISECONDS, GRACE PERIOD 20 MILLISECONDS) GROUP BY g;`},
}

func TestSpread(t *testing.T) {
	checkWith(t, spreadScenarios, (*roundsFlag+1)/2, append(tunings[:1:1], spreadTunings[:2]...))
}

func TestSpreadInWaves(t *testing.T) {
	scenarios := slices.Clone(spreadScenarios)
	for i := range scenarios {
		scenarios[i].waves = 4
	}
	checkWith(t, scenarios, (*roundsFlag+1)/2, []tuning{tunings[0], spreadTunings[2]})
}
