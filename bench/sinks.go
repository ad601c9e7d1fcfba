package main

import (
	"context"
	_ "embed"
	"io"
	"os"
	"path/filepath"

	"github.com/headwater-stream/headwater/internal/workload"
)

// storedStream is a stream to write to PostgreSQL.
type storedStream struct {
	name, columns string
	table         string // Its columns as a sink makes them.
	file          string // Its records.
	check         checker
}

// copyEvents writes four columns of stored events to PostgreSQL.
func copyEvents(ctx context.Context, b *bench, in input) error {
	path, err := b.eventFile(&in)
	if err != nil {
		return err
	}
	return b.copyStream(ctx, in, storedStream{"events", eventColumns, "id text, type text, repo jsonb, created_at timestamptz", path, inAnyOrder(factsOf(in.events))})
}

// copyBids writes all of some narrow records, which PostgreSQL takes fastest.
func copyBids(ctx context.Context, b *bench, in input) error {
	type facts struct{ Auction, Bidder, Price, TS int64 }
	var want []facts
	path := filepath.Join(in.dir, "bids.jsonl")
	err := writeSynced(path, func(w io.Writer) error {
		return workload.WriteLines(w, func(yield func(workload.Event) bool) {
			for bid := range workload.Bids(in.records, b.seed) {
				if want = append(want, facts{bid.Auction, bid.Bidder, bid.Price, bid.UnixMilli}); !yield(workload.Event{JSON: bid.JSON}) {
					return
				}
			}
		})
	})
	if err != nil {
		return err
	}
	return b.copyStream(ctx, in, storedStream{"bids", bidColumns,
		"auction bigint, bidder bigint, price bigint, channel text, url text, ts bigint", path, inAnyOrder(want)})
}

// copyStream times a sink against psql, which gets the same rows from a file in COPY's own format.
func (b *bench) copyStream(ctx context.Context, in input, s storedStream) error {
	p, stop, err := startPostgres(ctx)
	if err != nil {
		return err
	}
	defer stop()
	stored, rows := dataDir(in.dir), filepath.Join(in.dir, "rows.tsv")
	if err := b.headwater.command(stored, "append", s.name, s.file).run(ctx, nil); err != nil {
		return err
	}
	script := "CREATE STREAM " + s.name + " (" + s.columns + ") WITH (kafka_topic = " + sqlString(s.name) + ", value_format = 'JSON');\n" + p.sink(s.name)
	table := "bench." + s.name
	ours := p.entrant("headwater", func(ctx context.Context, dir string) (usage, error) {
		if err := copySynced(dataDir(dir), stored); err != nil {
			return usage{}, err
		}
		return b.headwater.runOnce(ctx, dir, dataDir(dir), script)
	}, "TABLE "+table, s.check)

	// A first run, whose answer is checked too, gives the rows for the file.
	if _, err := ours.once(ctx, in.dir); err != nil {
		return err
	}
	if err := writeSynced(rows, func(w io.Writer) error { return p.psql("COPY "+table+" TO STDOUT").run(ctx, w) }); err != nil {
		return err
	}
	psql := p.psql("CREATE TABLE "+table+" ("+s.table+")", `\copy `+table+" FROM "+sqlString(rows))
	return b.compare(ctx, in, b.runs, ours, p.entrant(`psql \copy`, psql.measure, "TABLE "+table, s.check))
}

const dltVersion = "1.31.0"

//go:embed dlt_load.py
var dltScript []byte

// load takes the events of a paged API to PostgreSQL, once each.
func load(ctx context.Context, b *bench, in input) error {
	peer, err := b.install(ctx, "dlt-"+dltVersion, func(dir string) []command {
		return []command{
			{args: []string{"python3", "-m", "venv", "env"}},
			{args: []string{filepath.Join(dir, "env", "bin", "pip"), "install", "--disable-pip-version-check",
				"dlt[postgres]==" + dltVersion, "psycopg2-binary==2.9.13", "pyarrow==27.0.0", "orjson==3.13.0"}},
		}
	})
	if err != nil {
		return err
	}
	script := filepath.Join(in.dir, "dlt_load.py")
	if err := os.WriteFile(script, dltScript, 0o600); err != nil {
		return err
	}
	p, stop, err := startPostgres(ctx)
	if err != nil {
		return err
	}
	defer stop()
	a, err := serveEvents(in.dir, in.events, in.pretty)
	if err != nil {
		return err
	}
	defer a.Close()
	in.bytes = a.bytes()

	check := inAnyOrder(factsOf(in.events))
	entrants := []entrant{p.entrant("headwater", func(ctx context.Context, dir string) (usage, error) {
		return b.headwater.runOnce(ctx, dir, dataDir(dir), eventsFromAPI(a)+p.sink("events"))
	}, "TABLE bench.events", check)}
	for _, way := range []string{"rows", "arrow"} {
		run := command{args: []string{filepath.Join(peer, "env", "bin", "python"), script, way, a.pageURL(1), string(p)}, env: []string{"RUNTIME__DLTHUB_TELEMETRY=false"}}
		entrants = append(entrants, p.entrant("dlt "+dltVersion+", "+way, run.measure, "TABLE bench.events", check))
	}
	return b.compare(ctx, in, b.runs, entrants...)
}
