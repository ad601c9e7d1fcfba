package main

import (
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/headwater-stream/headwater/internal/workload"
)

// dataset is a file of JSON lines, which is written once for all the jobs that use it.
type dataset struct {
	path   string
	bytes  int64
	answer checker        // Of the aggregate that is asked of such records.
	pushes map[string]int // By repository, if the records are events.
}

// datasets keeps the files of one shape.
type datasets struct {
	dir  string
	made map[string]*dataset
}

// get returns the named dataset. If it is new, fill yields its lines and then sets its answer.
func (s *datasets) get(name string, fill func(*dataset) iter.Seq[workload.Event]) (*dataset, error) {
	if d := s.made[name]; d != nil {
		return d, nil
	}
	d := &dataset{path: filepath.Join(s.dir, name+".jsonl")}
	if err := writeSynced(d.path, func(w io.Writer) error { return workload.WriteLines(w, fill(d)) }); err != nil {
		return nil, err
	}
	info, err := os.Stat(d.path)
	if err != nil {
		return nil, err
	}
	d.bytes, s.made[name] = info.Size(), d
	return d, nil
}

type pushCount struct {
	Repo string
	N    int
}

// eventData has the input's events.
func eventData(b *bench, in input) (*dataset, error) {
	return b.datasets.get(fmt.Sprint("events-", in.records), func(d *dataset) iter.Seq[workload.Event] {
		return func(yield func(workload.Event) bool) {
			d.pushes = map[string]int{}
			for e := range in.events {
				if e.Type == workload.Push {
					d.pushes[e.Repo]++
				}
				if !yield(e) {
					return
				}
			}
			var want []pushCount
			for repo, n := range d.pushes {
				want = append(want, pushCount{repo, n})
			}
			d.answer = inAnyOrder(want)
		}
	})
}

// eventFile returns the path of the input's events, and notes their size.
func (b *bench) eventFile(in *input) (string, error) {
	d, err := eventData(b, *in)
	if err != nil {
		return "", err
	}
	in.bytes = d.bytes
	return d.path, nil
}

const windowMillis = 10_000

// bidData has as many bids as the input has records.
func bidData(b *bench, in input) (*dataset, error) {
	type row struct{ Auction, WindowStart, N, Highest int64 }
	return b.datasets.get(fmt.Sprint("bids-", in.records), func(d *dataset) iter.Seq[workload.Event] {
		return func(yield func(workload.Event) bool) {
			var want []row
			latest := map[int64]int{} // Each auction's last row. Bids come in order of time.
			for bid := range workload.Bids(in.records, b.seed) {
				start := bid.UnixMilli / windowMillis * windowMillis
				i, ok := latest[bid.Auction]
				if !ok || want[i].WindowStart != start {
					i, want = len(want), append(want, row{Auction: bid.Auction, WindowStart: start})
					latest[bid.Auction] = i
				}
				want[i].N, want[i].Highest = want[i].N+1, max(want[i].Highest, bid.Price)
				if !yield(workload.Event{JSON: bid.JSON}) {
					return
				}
			}
			d.answer = inAnyOrder(want)
		}
	})
}
