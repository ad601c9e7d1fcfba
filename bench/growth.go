package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/headwater-stream/headwater/internal/workload"
)

// size is how much there is of each thing that can grow.
type size struct{ events, keys, tasks int }

// growth runs persistent aggregates at two sizes, of which the second has ten times the
// events, the keys or the tasks.
func growth(ctx context.Context, b *bench, in input) error {
	n := max(in.records, 1000)
	for _, grown := range []struct {
		what  string
		sizes [2]size
	}{
		{"events", [2]size{{n, n / 100, 1}, {10 * n, n / 100, 1}}},
		{"keys", [2]size{{n, n / 10, 1}, {n, n, 1}}},
		{"tasks", [2]size{{n / 10, n / 1000, 10}, {n / 10, n / 1000, 100}}},
	} {
		var entrants []entrant
		var bytes []int64
		for _, s := range grown.sizes {
			data, err := s.data(b)
			if err != nil {
				return err
			}
			entrants, bytes = append(entrants, s.entrant(b.headwater, data)), append(bytes, data.bytes)
		}
		pair := input{title: in.title + ", ten times the " + grown.what, shape: in.shape, dir: in.dir, peerless: true}
		r, err := pair.race(ctx, b.runs, entrants)
		if err != nil {
			return err
		}
		for i, s := range grown.sizes {
			r.Programs[i].Records, r.Programs[i].Bytes = s.events, bytes[i]
		}
		if err := b.report(r); err != nil {
			return err
		}
	}
	return nil
}

// data has small records, whose keys take turns in a random order.
func (s size) data(b *bench) (*dataset, error) {
	type row struct {
		K        string
		N, Total int
	}
	return b.datasets.get(fmt.Sprint("keyed-", s.events, "-", s.keys), func(d *dataset) iter.Seq[workload.Event] {
		return func(yield func(workload.Event) bool) {
			random, want := rand.New(rand.NewPCG(b.seed, 0)), make([]row, s.keys)
			for i, key := range random.Perm(s.keys) {
				want[i].K = fmt.Sprint("key-", key)
			}
			var line []byte
			for i := range s.events {
				r, v := &want[i%s.keys], random.IntN(1000)
				r.N, r.Total = r.N+1, r.Total+v
				if line = fmt.Appendf(line[:0], `{"k":"%s","v":%d}`, r.K, v); !yield(workload.Event{JSON: line}) {
					return
				}
			}
			d.answer = inAnyOrder(want)
		}
	})
}

// entrant has a table for each task, and checks them all.
func (s size) entrant(h headwater, data *dataset) entrant {
	script := fmt.Sprintf("CREATE SOURCE STREAM records (k STRING, v BIGINT) WITH (uri = %s);\n", sqlString(data.path))
	for i := range s.tasks {
		script += fmt.Sprintf("CREATE TABLE t%d AS SELECT k, COUNT(*) AS n, SUM(v) AS total FROM records WHERE v != %d GROUP BY k;\n", i, -1-i)
	}
	e := h.entrant(script, nil)
	e.name = fmt.Sprintf("%d events, %d keys, %d tasks", s.events, s.keys, s.tasks)
	e.check = func(ctx context.Context, dir string) error {
		for i := range s.tasks {
			if err := h.tableEntrant(script, fmt.Sprint("t", i), data.answer).check(ctx, dir); err != nil {
				return fmt.Errorf("table %d: %w", i, err)
			}
		}
		return nil
	}
	return e
}
