package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	largeCopies = 10  // Of the input, in the large directory.
	smallShare  = 100 // The small directory has this fraction of the input.
	crashEvents = 1000
	idleTime    = 10 * time.Second
)

// stock is a directory of events and their counts.
type stock struct {
	name, dir string
	events    int64
	busiest   pushCount
}

// small times quick commands on a directory of 10 MB of events and on one of 10 GB, and
// then watches the large one idle.
func small(ctx context.Context, b *bench, in input) error {
	few, err := b.input(in.shape, max(100, in.records/smallShare))
	if err != nil {
		return err
	}
	little, err := b.stock(ctx, in.dir, few, 1)
	if err != nil {
		return err
	}
	large, err := b.stock(ctx, in.dir, in, largeCopies)
	if err != nil {
		return err
	}
	for _, quick := range []struct {
		name    string
		entrant func(stock, headwater) entrant
	}{{"status", stock.status}, {"key lookup", stock.lookup}, {"restart after SIGKILL", stock.restart}} {
		pair := input{title: in.title + ", " + quick.name, shape: in.shape, dir: in.dir, records: 1, peerless: true}
		if err := b.compare(ctx, pair, b.runs, quick.entrant(little, b.headwater), quick.entrant(large, b.headwater)); err != nil {
			return err
		}
	}
	watched, err := b.eventFile(&few)
	if err != nil {
		return err
	}
	return b.idle(ctx, in, large, watched)
}

func (b *bench) stock(ctx context.Context, parent string, in input, copies int) (s stock, err error) {
	data, err := eventData(b, in)
	if err != nil {
		return s, err
	}
	if s.dir, err = scratch(parent); err != nil {
		return s, err
	}
	repo := slices.MaxFunc(slices.Sorted(maps.Keys(data.pushes)), func(a, b string) int { return data.pushes[a] - data.pushes[b] })
	s.name, s.events = fmt.Sprintf("%.0f MB stored", float64(data.bytes)*float64(copies)/1e6), int64(copies*in.records)
	s.busiest = pushCount{repo, copies * data.pushes[repo]}
	for range copies {
		if err := b.headwater.command(dataDir(s.dir), "append", "events", data.path).run(ctx, nil); err != nil {
			return s, err
		}
	}
	_, err = b.headwater.runOnce(ctx, s.dir, dataDir(s.dir), eventsFromTopic+"CREATE TABLE results AS "+countQuery)
	return s, err
}

func (s stock) status(h headwater) entrant {
	type task struct{ Read, Lag int64 }
	return entrant{s.name, h.command(dataDir(s.dir), "status", "--format", "json").measure, inOrder([]task{{Read: s.events}}).of(stdoutFile)}
}

func countOf(repo string) string {
	return "SELECT * FROM results WHERE repo = " + sqlString(repo) + ";"
}

func (s stock) lookup(h headwater) entrant {
	ask := h.command(dataDir(s.dir), "sql", "-e", countOf(s.busiest.Repo), "--format", "json")
	return entrant{s.name, ask.measure, inOrder([]pushCount{s.busiest}).of(stdoutFile)}
}

// restart kills a server that has just taken some pushes, and times a run that counts them.
func (s stock) restart(h headwater) entrant {
	want := []pushCount{{Repo: "after/crash"}}
	return entrant{s.name, func(ctx context.Context, dir string) (usage, error) {
		err := h.withServer(ctx, s.dir, "SHOW TABLES;", func(_ *served, c *connection) error {
			_, err := c.call("POST /topics/events", strings.Repeat(`{"type":"PushEvent","repo":{"name":"after/crash"}}`+"\n", crashEvents))
			return err
		})
		if err != nil {
			return usage{}, err
		}
		want[0].N += crashEvents
		return h.runOnce(ctx, dir, dataDir(s.dir), countOf(want[0].Repo))
	}, inOrder(want).of(stdoutFile)}
}

// idle reports the CPU time of a server that has caught up, with a source that watches a file.
func (b *bench) idle(ctx context.Context, in input, s stock, watched string) error {
	source := fmt.Sprintf("CREATE SOURCE STREAM watched (id STRING) WITH (uri = %s);", sqlString(watched))
	if _, err := b.headwater.runOnce(ctx, in.dir, dataDir(s.dir), source); err != nil {
		return err
	}
	return b.headwater.withServer(ctx, s.dir, "SHOW TABLES;", func(server *served, c *connection) error {
		cpuAfter := func(wait time.Duration) (time.Duration, error) {
			select {
			case <-time.After(wait):
				return c.cpu()
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		before, err := cpuAfter(time.Second)
		if err != nil {
			return err
		}
		after, err := cpuAfter(idleTime)
		if err != nil {
			return err
		}
		p := program{Name: s.name, Seconds: idleTime.Seconds(), CPUSeconds: (after - before).Seconds(), PeakBytes: peakOf(server.cmd.Process.Pid)}
		fmt.Fprintf(b.out, "\n%s, idle: %.1f%% of a core over %v with %s; peak %d MiB\n", in.title, 100*p.CPUSeconds/p.Seconds, idleTime, s.name, p.PeakBytes>>20)
		return b.record(result{Title: in.title + ", idle", Shape: in.shape, Runs: 1, Peerless: true, Programs: []program{p}})
	})
}
