package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

const duckdbVersion = "1.5.1"

// duckdb runs a query on the JSON file, and on a database in dir that it loads beforehand.
// It neither reads the user's settings nor fetches extensions.
func (b *bench) duckdb(ctx context.Context, dir string, q aggregate, data *dataset) (onFile, onStorage entrant, err error) {
	bin, err := b.installConda(ctx, "duckdb-cli", duckdbVersion)
	if err != nil {
		return onFile, onStorage, err
	}
	cli := func(script string, args ...string) command {
		const setup = "SET autoinstall_known_extensions = false; SET preserve_insertion_order = false; "
		return command{args: append([]string{executable(bin, "duckdb"), "-init", os.DevNull, "-bail", "-c", setup + script}, args...)}
	}
	asking := func(name, query string, args ...string) entrant {
		return entrant{"duckdb " + duckdbVersion + ", " + name, cli("COPY ("+query+") TO 'out.jsonl' (FORMAT json);", args...).measure, data.answer.of("out.jsonl")}
	}
	// Naming the columns spares DuckDB from sampling.
	file := fmt.Sprintf("FROM read_json(%s, format = 'newline_delimited', columns = {%s})", sqlString(data.path), q.duckdb.input)
	database := filepath.Join(dir, "stored.duckdb")
	return asking("JSON file", "WITH input AS NOT MATERIALIZED ("+file+") "+q.duckdb.query), asking("own storage", q.duckdb.query, "-readonly", database),
		cli("CREATE TABLE input AS "+file, database).run(ctx, nil)
}
