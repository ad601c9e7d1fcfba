package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// headwater is the path of our binary. It always runs with its default settings.
type headwater string

func executable(dir, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(dir, name)
}

func buildHeadwater(ctx context.Context, dir string) (headwater, error) {
	path := executable(dir, "headwater")
	return headwater(path), build(ctx, path, "cmd/headwater")
}

// build compiles a command of this module.
func build(ctx context.Context, path, pkg string) error {
	return command{args: []string{"go", "build", "-o", path, "github.com/headwater-stream/headwater/" + pkg}, env: []string{"CGO_ENABLED=0"}}.run(ctx, nil)
}

// dataDir is where a run keeps its data.
func dataDir(dir string) string { return filepath.Join(dir, "data") }

func (h headwater) command(data string, args ...string) command {
	return command{args: append(append([]string{string(h)}, args...), "--data", data)}
}

// runOnce times a script until its tasks have caught up.
func (h headwater) runOnce(ctx context.Context, dir, data, script string, flags ...string) (usage, error) {
	path := filepath.Join(dir, "job.sql")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return usage{}, err
	}
	return h.command(data, append([]string{"run", path, "--once", "--format", "json"}, flags...)...).measure(ctx, dir)
}

// entrant runs a script in a new data directory, and checks what the command
// with the given arguments then prints.
func (h headwater) entrant(script string, check checker, args ...string) entrant {
	return entrant{
		name:  "headwater",
		run:   func(ctx context.Context, dir string) (usage, error) { return h.runOnce(ctx, dir, dataDir(dir), script) },
		check: func(ctx context.Context, dir string) error { return h.command(dataDir(dir), args...).read(ctx, check) },
	}
}

// tableEntrant runs a script, and checks the rows of one of its tables.
func (h headwater) tableEntrant(script, table string, check checker) entrant {
	return h.entrant(script, check, "sql", "-e", "SELECT * FROM "+table+";", "--format", "json")
}

func sqlString(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

const eventColumns = "id STRING, type STRING, repo STRUCT<name STRING>, created_at TIMESTAMP"

const eventsFromTopic = "CREATE STREAM events (" + eventColumns + ") WITH (kafka_topic = 'events', value_format = 'JSON');\n"

func eventsFromAPI(a *api) string {
	return fmt.Sprintf("CREATE SOURCE STREAM events (%s) WITH (uri = %s, event_id = '$.id');\n", eventColumns, sqlString(a.pageURL(1)))
}

func eventsFromFile(path string) string {
	return fmt.Sprintf("CREATE SOURCE STREAM events (%s) WITH (uri = %s);\n", eventColumns, sqlString(path))
}
