package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

const flinkVersion = "2.1.1"

// flink starts Flink, checks its answer to a query and warms it up. The timed runs discard
// their rows. The caller stops it.
func (b *bench) flink(ctx context.Context, dir string, q aggregate, data *dataset) (e entrant, stop func(), err error) {
	artifacts := []string{slf4j}
	for _, part := range []string{"clients", "table-api-java-bridge", "table-planner-loader", "table-runtime", "connector-files", "json"} {
		artifacts = append(artifacts, "org.apache.flink:flink-"+part+":"+flinkVersion)
	}
	home, err := b.installJava(ctx, "flink-"+flinkVersion, "FlinkSql.java", artifacts...)
	if err != nil {
		return e, nil, err
	}
	parts, err := deal(dir, data.path)
	if err != nil {
		return e, nil, err
	}
	r, err := startJava(ctx, home, dir, "FlinkSql")
	if err != nil {
		return e, nil, err
	}
	execute := func(sql string) (u usage, err error) {
		r.tell(sql)
		err = r.reply(&u)
		u.PeakBytes = peakOf(r.cmd.Process.Pid)
		return u, err
	}
	timed := "INSERT INTO nowhere " + q.flink.query
	for _, sql := range []string{
		fmt.Sprintf("CREATE TABLE input (%s) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = %s)", q.flink.input, sqlString(parts)),
		fmt.Sprintf("CREATE TABLE nowhere (%s) WITH ('connector' = 'blackhole')", q.flink.output),
		q.flink.query, timed,
	} {
		if err == nil {
			_, err = execute(sql)
		}
	}
	if err == nil {
		err = data.answer.file(filepath.Join(dir, "out.jsonl"))
	}
	if err != nil {
		r.stop()
		return e, nil, fmt.Errorf("flink: %w", err)
	}
	return entrant{
		name:  "flink " + flinkVersion + ", warm, job only",
		run:   func(context.Context, string) (usage, error) { return execute(timed) },
		check: checkedAlready,
	}, r.stop, nil
}

// deal shares a file's lines among a file for each core, in a new directory. Flink reads
// a local file on one core only.
func deal(parent, path string) (dir string, err error) {
	if dir, err = scratch(parent); err != nil {
		return "", err
	}
	for part := range runtime.NumCPU() {
		err = errors.Join(err, writeSynced(filepath.Join(dir, strconv.Itoa(part)), func(w io.Writer) error {
			out, n := bufio.NewWriterSize(w, 1<<20), 0
			err := eachLine(path, func(line []byte) {
				if n++; n%runtime.NumCPU() == part {
					_, _ = out.Write(line) // Flush reports a failure.
					_ = out.WriteByte('\n')
				}
			})
			return errors.Join(err, out.Flush())
		}))
	}
	return dir, err
}

// eachLine passes on a file's lines, each of which is valid until the call returns.
func eachLine(path string, use func([]byte)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	for lines.Scan() {
		use(lines.Bytes())
	}
	return lines.Err()
}
