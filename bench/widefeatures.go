package main

import "fmt"

// tasks lists the features that store something. One without a sibling is the simplest of its kind.
func (s survey) tasks() []feature {
	const (
		copied  = "CREATE STREAM result AS SELECT * FROM orders;"
		streams = "CREATE STREAM result AS SELECT o.id, o.name, p.price FROM orders o %s JOIN payments p WITHIN 1 SECOND GRACE PERIOD 10 SECONDS ON o.id = p.id;"
		tables  = "CREATE TABLE result AS SELECT o.id, o.name, p.price FROM order_table o JOIN payment_table p ON o.%s = p.id;"
	)
	features := []feature{
		{"input JSON lines", "", s.source("orders.jsonl", orderColumns, "")},
		{"input JSON document", "input JSON lines", s.source("orders.json", orderColumns, "")},
		{"input gzip", "input JSON lines", s.source("orders.jsonl.gz", orderColumns, "")},
		{"input text", "input JSON lines", s.source("orders.jsonl", "line STRING", ", input_format = 'TEXT'")},
		{"input CSV", "input JSON document", s.source("orders.csv", orderColumns, "")},
		{"input Parquet", "input JSON document", s.source("orders.parquet", orderColumns, "")},
		{"input XML", "input CSV", s.source("orders.xml", orderColumns, "")},
		{"input XLSX", "input XML", s.source("orders.xlsx", orderColumns, "")},
		{"append", "input JSON lines", s.appending()},
		{"append with ids and keys", "append", s.appending("--event-id", "$.id", "--key", "$.customer")},

		{"copy", "", s.rowEach(copied)},
		{"rebuild", "copy", s.persistent("COUNT(*)", s.n, []string{copied, copied}, "--rebuild", "result")},
		{"sink JSON lines", "copy", s.sink("jsonl")},
		{"sink CSV", "sink JSON lines", s.sink("csv")},
		{"sink Parquet", "sink JSON lines", s.sink("parquet")},

		{"table", "copy", s.grouped("MAX(qty)", "", 1)},
		{"tumbling", "table", s.grouped("MAX(qty)", "WINDOW TUMBLING (SIZE 1 MINUTE)", 1)},
		{"hopping", "tumbling", s.grouped("MAX(qty)", "WINDOW HOPPING (SIZE 1 MINUTE, ADVANCE BY 30 SECONDS)", 2)},
		{"session", "tumbling", s.grouped("MAX(qty)", "WINDOW SESSION (30 SECONDS)", 1)},
		{"table COLLECT_LIST", "table", s.grouped("COLLECT_LIST(qty)", "", 1)},
		{"table COUNT_DISTINCT", "table", s.grouped("COUNT_DISTINCT(name)", "", 1)},

		{"join stream, table", "copy", s.rowEach("CREATE STREAM result AS SELECT o.partner, o.name, p.price FROM orders o LEFT JOIN payment_table p ON o.partner = p.id;")},
		{"join streams", "join stream, table", s.rowEach(fmt.Sprintf(streams, "INNER"))},
		{"join streams, outer", "join streams", s.rowEach(fmt.Sprintf(streams, "LEFT"))},
		{"join tables", "join stream, table", s.rowEach(fmt.Sprintf(tables, "id"))},
		{"join foreign key", "join tables", s.rowEach(fmt.Sprintf(tables, "partner"))},
	}
	for _, format := range []string{"JSON", "JSON_SR", "AVRO", "PROTOBUF", "DELIMITED"} {
		script := fmt.Sprintf("CREATE STREAM middle WITH (value_format = '%s') AS SELECT * FROM orders; CREATE STREAM result AS SELECT * FROM middle;", format)
		features = append(features, feature{"topic " + format, "topic JSON", s.rowEach(script)})
	}
	return features
}

// queries lists the features that only read.
func (s survey) queries() []feature {
	const (
		everything = "SELECT * FROM orders"
		lists      = "SELECT CAST(SUM(c) AS BIGINT) AS n FROM (SELECT COUNT(*) AS c, %s AS a FROM orders GROUP BY customer) WHERE a IS NOT NULL"
	)
	return []feature{
		{"DOUBLE arithmetic", "", s.scalar("(weight * qty + weight) / 3")},
		{"DECIMAL arithmetic", "DOUBLE arithmetic", s.scalar("price * qty + price")},
		{"DECIMAL division", "DOUBLE arithmetic", s.scalar("ROUND(price / qty, 2)")},
		{"casts", "strings", s.scalar("CAST(CAST(price AS STRING) AS DOUBLE) + CAST(weight AS DECIMAL(12, 2))")},
		{"strings", "DOUBLE arithmetic", s.scalar("CONCAT(UCASE(name), SUBSTRING(note, 3, 9), REPLACE(note, 'box', 'bag'))")},
		{"regexp extract", "strings", s.scalar(`REGEXP_EXTRACT('box (\d+)', note, 1)`)},
		{"regexp replace", "strings", s.scalar(`REGEXP_REPLACE(note, '\d+', '#')`)},
		{"JSON functions", "strings", s.scalar(`EXTRACTJSONFIELD('{"a":{"note":"' + note + '"}}', '$.a.note')`)},
		{"dates", "strings", s.scalar("PARSE_TIMESTAMP(FORMAT_TIMESTAMP(placed, 'dd MMM yyyy HH:mm', 'Europe/Paris'), 'dd MMM yyyy HH:mm')")},
		{"arrays", "strings", s.scalar("ARRAY_JOIN(ARRAY_SORT(SPLIT(note, ' ')), '-')")},
		{"lambdas", "strings", s.scalar("REDUCE(TRANSFORM(FILTER(SPLIT(note, ' '), w => w != 'box'), w => LEN(w)), 0, (t, x) => t + x)")},

		{"GROUP BY", "", s.oneOff(fmt.Sprintf(lists, "SUM(weight)"))},
		{"SUM of DECIMAL", "GROUP BY", s.oneOff(fmt.Sprintf(lists, "SUM(price)"))},
		{"COLLECT_SET", "GROUP BY", s.oneOff(fmt.Sprintf(lists, "COLLECT_SET(name)"))},
		{"TOPK", "GROUP BY", s.oneOff(fmt.Sprintf(lists, "TOPK(weight, 3)"))},
		{"HISTOGRAM", "GROUP BY", s.oneOff(fmt.Sprintf(lists, "HISTOGRAM(name)"))},
		{"DISTINCT", "GROUP BY", s.oneOff("SELECT COUNT(*) AS n FROM (SELECT DISTINCT partner, name FROM orders)")},
		{"history join", "DISTINCT", s.oneOff("SELECT COUNT(p.name) AS n FROM orders o JOIN payments p ON o.partner = p.id")},
		{"OVER", "DISTINCT", s.oneOff("SELECT COUNT(r) AS n FROM (SELECT ROW_NUMBER() OVER (PARTITION BY customer ORDER BY weight) AS r FROM orders)")},

		{"print JSON", "", s.printing(hasLines(s.n), asking(everything)...)},
		{"print CSV", "print JSON", s.printing(hasLines(s.n+1), "sql", "-e", everything+";", "--format", "csv")},
		{"print table", "print JSON", s.printing(hasLines(s.n+3), "sql", "-e", everything+";")},
		{"ORDER BY", "print JSON", s.printing(hasLines(s.n), asking(everything+" ORDER BY name, price")...)},
		{"read", "print JSON", s.printing(hasLines(s.n), "read", "orders")},
		{"HTTP result", "print JSON", s.overHTTP("POST /query-stream", `{"sql":"`+everything+`;"}`, 1)},
	}
}
