package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"
)

const (
	// wideRuns is the most runs of each feature, since there are many.
	wideRuns = 3
	// queryScale gives one-off queries more records, lest starting the process be most of their time.
	queryScale = 5
)

// feature is something that users do, with the fast one that is most like it.
type feature struct {
	name, sibling string
	entrant       entrant
}

// survey has the orders that every feature works on.
type survey struct {
	headwater
	dir string // Has the input files, and a data directory with the topics orders and payments.
	n   int
}

// wide times every feature, and ranks them by their CPU time over that of their siblings.
func wide(ctx context.Context, b *bench, in input) error {
	small := survey{b.headwater, filepath.Join(in.dir, "small"), in.records}
	large := survey{b.headwater, filepath.Join(in.dir, "large"), in.records * queryScale}
	if err := cmp.Or(small.prepare(ctx, b.seed, true), large.prepare(ctx, b.seed, false)); err != nil {
		return err
	}
	tasks := small.tasks()
	features := slices.Concat(tasks, large.queries())
	var entrants []entrant
	for _, f := range features {
		f.entrant.name = f.name
		entrants = append(entrants, f.entrant)
	}
	in.peerless = true
	r, err := in.race(ctx, min(b.runs, wideRuns), entrants)
	if err != nil {
		return err
	}
	for i := len(tasks); i < len(features); i++ {
		r.Programs[i].Records = large.n
	}
	if err := rank(b.out, r, features); err != nil {
		return err
	}
	return b.record(r)
}

func rank(out io.Writer, r result, features []feature) error {
	costs := map[string]program{}
	for _, p := range r.Programs {
		costs[p.Name] = p
	}
	distance := func(f feature) float64 { return costs[f.name].CPUSeconds / costs[cmp.Or(f.sibling, f.name)].CPUSeconds }
	slices.SortStableFunc(features, func(a, b feature) int { return cmp.Compare(distance(b), distance(a)) })
	fmt.Fprintf(out, "\n%s: median of %d, rows counted\n", r.Title, r.Runs)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tfeature\trecords\tseconds\tCPU seconds\tpeak MiB\tsibling\tCPU over the sibling's")
	for _, f := range features {
		p := costs[f.name]
		fmt.Fprintf(table, "\t%s\t%d\t%.3f\t%.3f\t%d\t%s\t%.1fx\n", f.name, p.Records, p.Seconds, p.CPUSeconds, p.PeakBytes>>20, cmp.Or(f.sibling, "-"), distance(f))
	}
	return table.Flush()
}

// counts wants one row, whose column n has this value.
func counts(n int) checker { return inOrder([]struct{ N int }{{n}}) }

// hasLines wants this many lines.
func hasLines(want int) checker {
	return func(r io.Reader) error {
		lines, n := bufio.NewScanner(r), 0
		for lines.Scan() {
			n++
		}
		if n != want {
			return cmp.Or(lines.Err(), fmt.Errorf("it has %d lines, not %d", n, want))
		}
		return lines.Err()
	}
}

func asking(sql string) []string { return []string{"sql", "-e", sql + ";", "--format", "json"} }

// printing times a command on the stored orders, and checks what it prints. The command runs
// once beforehand, to fill the column cache.
func (s survey) printing(check checker, args ...string) entrant {
	warm := false
	return entrant{check: check.of(stdoutFile), run: func(ctx context.Context, dir string) (usage, error) {
		c := s.command(dataDir(s.dir), args...)
		if !warm {
			if err := c.run(ctx, nil); err != nil {
				return usage{}, err
			}
			warm = true
		}
		return c.measure(ctx, dir)
	}}
}

// oneOff times a query that counts every order.
func (s survey) oneOff(sql string) entrant { return s.printing(counts(s.n), asking(sql)...) }

// scalar times an expression that is never NULL.
func (s survey) scalar(expression string) entrant {
	return s.oneOff("SELECT COUNT(" + expression + ") AS n FROM orders")
}

// source times the storing of a file.
func (s survey) source(file, columns, properties string) entrant {
	script := fmt.Sprintf("CREATE SOURCE STREAM result (%s) WITH (uri = %s%s);", columns, sqlString(filepath.Join(s.dir, file)), properties)
	return s.entrant(script, counts(s.n), asking("SELECT COUNT(*) AS n FROM result")...)
}

// appending times the command append.
func (s survey) appending(flags ...string) entrant {
	e := s.entrant("", hasLines(s.n), "read", "result")
	e.run = func(ctx context.Context, dir string) (usage, error) {
		return s.command(dataDir(dir), append([]string{"append", "result", filepath.Join(s.dir, "orders.jsonl")}, flags...)...).measure(ctx, dir)
	}
	return e
}

// persistent times the last of some scripts on a copy of the stored orders. The aggregate of
// the stream or table named result must then be want.
func (s survey) persistent(aggregate string, want int, scripts []string, flags ...string) entrant {
	e := s.entrant("", counts(want), asking("SELECT "+aggregate+" AS n FROM result")...)
	e.run = func(ctx context.Context, dir string) (usage, error) {
		if err := os.CopyFS(dataDir(dir), os.DirFS(dataDir(s.dir))); err != nil {
			return usage{}, err
		}
		last := len(scripts) - 1
		for _, script := range scripts[:last] {
			if _, err := s.runOnce(ctx, dir, dataDir(dir), script); err != nil {
				return usage{}, err
			}
		}
		return s.runOnce(ctx, dir, dataDir(dir), scripts[last], flags...)
	}
	return e
}

// rowEach times the last of some scripts, which gives result a row for each order.
func (s survey) rowEach(scripts ...string) entrant { return s.persistent("COUNT(*)", s.n, scripts) }

// grouped times a table of orders by customer, in which each order counts so many times.
func (s survey) grouped(aggregate, window string, times int) entrant {
	script := fmt.Sprintf("CREATE TABLE result AS SELECT customer, COUNT(*) AS c, %s AS a FROM orders %s GROUP BY customer;", aggregate, window)
	return s.persistent("SUM(c)", times*s.n, []string{script})
}

// sink times the writing of files, which a source then reads back.
func (s survey) sink(format string) entrant {
	e := s.rowEach(fmt.Sprintf("CREATE SINK files FROM orders WITH (uri = 'out/', output_format = '%s');", format))
	e.check = func(ctx context.Context, dir string) error {
		script := fmt.Sprintf("CREATE SOURCE STREAM back (id BIGINT) WITH (uri = 'out/*.%s'); SELECT COUNT(id) AS n FROM back;", format)
		if _, err := s.runOnce(ctx, dir, filepath.Join(dir, "back"), script); err != nil {
			return err
		}
		return counts(s.n).of(stdoutFile)(ctx, dir)
	}
	return e
}

// overHTTP times a server's answer to a request for every order, which has some more lines around them.
func (s survey) overHTTP(request, body string, more int) entrant {
	return entrant{check: checkedAlready, run: func(ctx context.Context, _ string) (u usage, err error) {
		err = s.withServer(ctx, s.dir, "SHOW STREAMS;", func(server *served, c *connection) error {
			before, err := c.cpu()
			if err != nil {
				return err
			}
			start := time.Now()
			reply, err := c.open(request, body)
			if err != nil {
				return err
			}
			if err := hasLines(s.n + more)(reply); err != nil {
				return err
			}
			wall := time.Since(start)
			after, err := c.cpu()
			u = usage{wall, after - before, peakOf(server.cmd.Process.Pid)}
			return err
		})
		return u, err
	}}
}
