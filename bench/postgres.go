package main

import (
	"context"
	"fmt"
)

// postgres is the uri of a server that a job has started.
type postgres string

// startPostgres starts the server that the tests use, but with every commit synced.
func startPostgres(ctx context.Context) (p postgres, stop func(), err error) {
	values, stop, err := startService(ctx, "postgres", "TEST_POSTGRES_FSYNC=on")
	return postgres(values["TEST_POSTGRES_URI"] + "?sslmode=disable"), stop, err
}

func (p postgres) psql(statements ...string) command {
	c := command{args: []string{"psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set", "ON_ERROR_STOP=1", string(p)}}
	for _, s := range statements {
		c.args = append(c.args, "--command", s)
	}
	return c
}

// entrant gives a program the empty schema "bench", and checks the rows of a query afterwards.
// No earlier run leaves it pages to write.
func (p postgres) entrant(name string, run func(context.Context, string) (usage, error), query string, check checker) entrant {
	return entrant{
		name: name,
		run: func(ctx context.Context, dir string) (usage, error) {
			if err := p.psql("DROP SCHEMA IF EXISTS bench CASCADE", "CREATE SCHEMA bench", "CHECKPOINT").run(ctx, nil); err != nil {
				return usage{}, err
			}
			return run(ctx, dir)
		},
		check: func(ctx context.Context, _ string) error {
			return p.psql("SELECT row_to_json(r) FROM ("+query+") r").read(ctx, check)
		},
	}
}

// sink returns the statement that writes a stream to the table of its name.
func (p postgres) sink(stream string) string {
	return fmt.Sprintf("CREATE SINK out FROM %s WITH (uri = %s, table_name = 'bench.%[1]s');\n", stream, sqlString(string(p)))
}
