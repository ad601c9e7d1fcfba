package main

import (
	"context"
	"fmt"
)

// aggregate is a query in the dialect of each program. Peers are told only of the columns
// in use.
type aggregate struct {
	data   func(*bench, input) (*dataset, error)
	source func(path string) string
	query  string // One-off.
	table  string // Makes the table "results".
	flink  struct{ input, output, query string }
	duckdb struct{ input, query string }
}

const countQuery = "SELECT repo->name AS repo, COUNT(*) AS n FROM events WHERE type = 'PushEvent' GROUP BY repo->name;"

func pushesByRepo() aggregate {
	q := aggregate{data: eventData, source: eventsFromFile, query: countQuery, table: "CREATE TABLE results AS " + countQuery}
	q.flink.input, q.flink.output = "`type` STRING, repo ROW<name STRING>", "repo STRING, n BIGINT"
	q.flink.query = "SELECT i.repo.name AS repo, COUNT(*) AS n FROM input i WHERE `type` = 'PushEvent' GROUP BY i.repo.name"
	q.duckdb.input = "type: 'VARCHAR', repo: 'STRUCT(name VARCHAR)'"
	q.duckdb.query = "SELECT repo.name AS repo, count(*) AS n FROM input WHERE type = 'PushEvent' GROUP BY 1"
	return q
}

const bidColumns = "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, ts BIGINT"

func bidsByWindow() aggregate {
	const rest = "COUNT(*) AS n, MAX(price) AS highest FROM bids WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY auction;"
	q := aggregate{data: bidData, query: "SELECT auction, WINDOWSTART, " + rest, table: "CREATE TABLE results AS SELECT auction, " + rest}
	q.source = func(path string) string {
		return fmt.Sprintf("CREATE SOURCE STREAM bids (%s) WITH (uri = %s, timestamp = 'ts');\n", bidColumns, sqlString(path))
	}
	q.flink.input = "auction BIGINT, price BIGINT, ts BIGINT, t AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR t AS t - INTERVAL '0.001' SECOND"
	q.flink.output = "auction BIGINT, windowstart TIMESTAMP(3), n BIGINT, highest BIGINT"
	q.flink.query = "SELECT auction, window_start AS windowstart, COUNT(*) AS n, MAX(price) AS highest " +
		"FROM TABLE(TUMBLE(TABLE input, DESCRIPTOR(t), INTERVAL '10' SECOND)) GROUP BY auction, window_start, window_end"
	q.duckdb.input = "auction: 'BIGINT', price: 'BIGINT', ts: 'BIGINT'"
	q.duckdb.query = "SELECT auction, ts // 10000 * 10000 AS windowstart, count(*) AS n, max(price) AS highest FROM input GROUP BY 1, 2"
	return q
}

// persistent stores the records of a file, and keeps the aggregate as a table.
func (q aggregate) persistent(ctx context.Context, b *bench, in input) error {
	data, err := q.data(b, in)
	if err != nil {
		return err
	}
	peer, stop, err := b.flink(ctx, in.dir, q, data)
	if err != nil {
		return err
	}
	defer stop()
	in.bytes = data.bytes
	return b.compare(ctx, in, b.runs, b.headwater.tableEntrant(q.source(data.path)+q.table, "results", data.answer), peer)
}

// history asks for the aggregate once, of records that are already stored.
func (q aggregate) history(ctx context.Context, b *bench, in input) error {
	data, err := q.data(b, in)
	if err != nil {
		return err
	}
	onFile, onStorage, err := b.duckdb(ctx, in.dir, q, data)
	if err != nil {
		return err
	}
	stored := dataDir(in.dir)
	if _, err := b.headwater.runOnce(ctx, in.dir, stored, q.source(data.path)); err != nil {
		return err
	}
	ours := entrant{
		name:  "headwater",
		run:   b.headwater.command(stored, "sql", "-e", q.query, "--format", "json").measure,
		check: data.answer.of(stdoutFile),
	}
	in.bytes = data.bytes
	first := in
	first.title += ", first query"
	if err := b.compare(ctx, first, 1, ours, onFile); err != nil {
		return err
	}
	return b.compare(ctx, in, b.runs, ours, onFile, onStorage)
}
