package main

import (
	"context"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/headwater-stream/headwater/internal/workload"
)

// ingest stores the events of a paged API, once each.
func ingest(ctx context.Context, b *bench, in input) error {
	a, entrants, err := b.ingesters(ctx, in)
	if err != nil {
		return err
	}
	defer a.Close()
	in.bytes = a.bytes()
	return b.compare(ctx, in, b.runs, entrants...)
}

// eventFacts is what is checked of an event that a peer has encoded anew.
type eventFacts struct {
	ID, Type  string
	Repo      struct{ Name string }
	CreatedAt instant `json:"created_at"`
}

func factsOf(events iter.Seq[workload.Event]) (facts []eventFacts) {
	for e := range events {
		facts = append(facts, eventFacts{e.ID, e.Type, struct{ Name string }{e.Repo}, instant(e.CreatedAt.UnixMilli())})
	}
	return facts
}

// ingesters serves the input, and returns us and then the peers.
func (b *bench) ingesters(ctx context.Context, in input) (*api, []entrant, error) {
	a, err := serveEvents(in.dir, in.events, in.pretty)
	if err != nil {
		return nil, nil, err
	}
	peers, err := b.benthos(ctx, benthosIngest, a.pageURL(1), inAnyOrder(factsOf(in.events)))
	if err != nil {
		a.Close()
		return nil, nil, err
	}
	return a, slices.Insert(peers, 0, b.headwater.entrant(eventsFromAPI(a), exactly(in.events), "read", "events")), nil
}

// manyIDs fills a directory with random ids, and then times an ingest into it.
func manyIDs(ctx context.Context, b *bench, in input) error {
	options := workload.Options{Seed: b.seed + 1, UUIDs: true, Small: true}
	old := input{title: in.title + ", filling with small events", shape: in.shape, dir: in.dir, records: b.scaled(10_000_000)}
	old.events = workload.Events(old.records, options)
	full := dataDir(in.dir)
	if err := b.fill(ctx, old, full); err != nil {
		return err
	}
	a, others, err := b.ingesters(ctx, in)
	if err != nil {
		return err
	}
	defer a.Close()
	in.bytes = a.bytes()
	others[0].name += ", empty"
	oldest, err := serveEvents(in.dir, workload.Events(min(old.records, 10_000), options), false)
	if err != nil {
		return err
	}
	defer oldest.Close()

	ours := b.headwater.entrant(eventsFromAPI(a), exactly(old.events, in.events), "read", "events")
	return b.compare(ctx, in, b.runs, append([]entrant{{
		name: ours.name + ", filled",
		run: func(ctx context.Context, dir string) (usage, error) {
			if err := copySynced(dataDir(dir), full); err != nil {
				return usage{}, err
			}
			return ours.run(ctx, dir)
		},
		// The oldest events come again, to show that memory was not saved by forgetting them.
		check: func(ctx context.Context, dir string) error {
			if _, err := b.headwater.runOnce(ctx, dir, dataDir(dir), eventsFromAPI(oldest)); err != nil {
				return err
			}
			return ours.check(ctx, dir)
		},
	}}, others...)...)
}

// fill times one ingest into a data directory that outlives it.
func (b *bench) fill(ctx context.Context, in input, data string) error {
	a, err := serveEvents(in.dir, in.events, false)
	if err != nil {
		return err
	}
	defer os.Remove(a.path)
	defer a.Close()
	in.bytes = a.bytes()
	return b.compare(ctx, in, 1, entrant{
		name: "headwater",
		run: func(ctx context.Context, dir string) (usage, error) {
			return b.headwater.runOnce(ctx, dir, data, eventsFromAPI(a))
		},
		check: func(ctx context.Context, _ string) error {
			return b.headwater.command(data, "read", "events").read(ctx, exactly(in.events))
		},
	})
}

func copySynced(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, path), 0o700)
		}
		source, err := os.Open(filepath.Join(from, path))
		if err != nil {
			return err
		}
		defer source.Close()
		return writeSynced(filepath.Join(to, path), func(w io.Writer) error {
			_, err := io.Copy(w, source)
			return err
		})
	})
}
