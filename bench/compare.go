package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// entrant is one program's way to do a job.
type entrant struct {
	name string
	// run does the job once, in an empty directory, and returns the cost of the
	// part that counts.
	run func(ctx context.Context, dir string) (usage, error)
	// check fails unless that run's answer is right.
	check func(ctx context.Context, dir string) error
}

// compare runs the entrants in turn, so that a change in the machine's load falls
// on all alike. It prints how many times as fast the first is as each of the rest.
func (b *bench) compare(ctx context.Context, in input, runs int, entrants ...entrant) error {
	r, err := in.race(ctx, runs, entrants)
	if err != nil {
		return err
	}
	return b.report(r)
}

func (in input) race(ctx context.Context, runs int, entrants []entrant) (result, error) {
	r := result{Title: in.title, Shape: in.shape, Runs: runs, Peerless: in.peerless}
	costs := make([][]usage, len(entrants))
	for range runs {
		for i, e := range entrants {
			u, err := e.once(ctx, in.dir)
			if err != nil {
				return r, fmt.Errorf("%s: %w", e.name, err)
			}
			costs[i] = append(costs[i], u)
		}
	}
	for i, e := range entrants {
		p := summarize(costs[i])
		p.Name, p.Records, p.Bytes = e.name, in.records, in.bytes
		r.Programs = append(r.Programs, p)
	}
	return r, nil
}

// checkedAlready is the check of an entrant whose answer is checked before or during its run.
func checkedAlready(context.Context, string) error { return nil }

// once removes the run's files, lest their unsynced writes slow the next run.
func (e entrant) once(ctx context.Context, parent string) (usage, error) {
	dir, err := scratch(parent)
	if err != nil {
		return usage{}, err
	}
	defer os.RemoveAll(dir)
	u, err := e.run(ctx, dir)
	if err != nil {
		return u, err
	}
	if err := e.check(ctx, dir); err != nil {
		return u, fmt.Errorf("check the answer: %w", err)
	}
	return u, nil
}

func summarize(runs []usage) program {
	var walls, cpus []time.Duration
	for _, u := range runs {
		walls, cpus = append(walls, u.Wall), append(cpus, u.CPU)
	}
	peak := slices.MaxFunc(runs, func(a, b usage) int { return cmp.Compare(a.PeakBytes, b.PeakBytes) }).PeakBytes
	return program{
		Seconds: median(walls).Seconds(), Fastest: slices.Min(walls).Seconds(), Slowest: slices.Max(walls).Seconds(),
		CPUSeconds: median(cpus).Seconds(), PeakBytes: peak,
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}
