package tuning

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/lookup"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
	"github.com/headwater-stream/headwater/internal/task"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the seed of the first round")
	roundsFlag = flag.Uint64("rounds", 2, "how many seeds each scenario is tried with")
)

// scenario is a query whose results must not depend on tuning.
type scenario struct {
	name string
	// sql reads what definitions has, and creates the stream or table RESULT.
	sql string
	// model, if set, returns the rows of SELECT * FROM result, in any order and as
	// row spells them. It is given the events in the order that the query reads them.
	model func([]event) []string
	// oneOff, if set, is a SELECT that must give those rows too, with any cache.
	oneOff string
	// whole says that RESULT's query stays one task, even where queries are spread.
	whole bool
	// waves, if set, stores the events in so many goes, and catches up after each.
	waves int
}

// row spells values as a row of results. NULL is nil.
func row(values ...any) string { return strings.TrimSpace(fmt.Sprintln(values...)) }

// tuning is all that may differ between runs.
type tuning struct {
	batch, cacheBytes, commitBytes int
	crashOneIn                     int // Of the commits. Zero for none.
	spread                         bool
	// open, if set, gives an empty store in place of one in memory.
	open    func(*testing.T) store.Store
	lookups lookup.Asker // Answers for every lookup table.
}

var tunings = []tuning{
	{batch: 1 << 20, cacheBytes: 64 << 20, commitBytes: 24 << 20},
	{batch: 1, cacheBytes: 64 << 20, commitBytes: 1, crashOneIn: 40},
	{batch: 7, cacheBytes: 1, commitBytes: 1, crashOneIn: 5},
	{batch: 30, cacheBytes: 1, commitBytes: 24 << 20},
	{batch: 12, cacheBytes: 3000, commitBytes: 5000, crashOneIn: 3},
}

// spreadTunings split queries into parts.
var spreadTunings = []tuning{
	{spread: true, batch: 1 << 20, cacheBytes: 64 << 20, commitBytes: 24 << 20},
	{spread: true, batch: 9, cacheBytes: 1, commitBytes: 1, crashOneIn: 6},
	{spread: true, batch: 25, cacheBytes: 9000, commitBytes: 3000, crashOneIn: 3},
}

// outcome is what a run leaves behind, each part sorted.
type outcome struct {
	rows    []string
	topic   []string // A stream's records, numbered by key, or the last of each of a table's keys.
	rejects []string
	totals  []string // From status.
}

func check(t *testing.T, scenarios []scenario) {
	checkWith(t, scenarios, *roundsFlag, slices.Concat(tunings, spreadTunings[1:2]))
}

// checkWith compares each tuning's outcome with that of the first.
func checkWith(t *testing.T, scenarios []scenario, rounds uint64, tunings []tuning) {
	for _, s := range scenarios {
		for seed := *seedFlag; seed < *seedFlag+rounds; seed++ {
			t.Run(fmt.Sprintf("%s/seed=%d", s.name, seed), func(t *testing.T) {
				t.Parallel()
				var first outcome
				for i, tune := range tunings {
					got := s.run(t, seed, tune)
					if i == 0 {
						if first = got; len(got.rows) == 0 {
							t.Fatal("the query has no results to compare")
						}
					}
					same(t, fmt.Sprintf("rows with %+v", tune), got.rows, first.rows)
					same(t, fmt.Sprintf("records with %+v", tune), got.topic, first.topic)
					same(t, fmt.Sprintf("rejects with %+v", tune), got.rejects, first.rejects)
					same(t, fmt.Sprintf("totals with %+v", tune), got.totals, first.totals)
				}
			})
		}
	}
}

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	only := func(these, others []string) []string {
		these = slices.DeleteFunc(slices.Clone(these), func(s string) bool { return slices.Contains(others, s) })
		return these[:min(len(these), 10)]
	}
	t.Fatalf("%s: got %d, want %d\nunexpected: %q\nmissing: %q", what, len(got), len(want), only(got, want), only(want, got))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is an engine on a store of its own.
type world struct {
	*engine.Engine
	t      *testing.T
	store  *unsteadyStore
	tuning tuning
}

func inMemory(t *testing.T) store.Store {
	s, err := embedded.Open("data", embedded.Options{FS: vfs.NewMem(), MemTableBytes: 1 << 20})
	must(t, err)
	return s
}

func newWorld(t *testing.T, seed uint64, tune tuning) (w *world, done func()) {
	if tune.open == nil {
		tune.open = inMemory
	}
	disk := tune.open(t)
	w = &world{t: t, tuning: tune, store: &unsteadyStore{Store: disk, tuning: tune, seed: seed}}
	scratches := 0
	var err error
	w.Engine, err = engine.Open(t.Context(), disk, engine.Options{
		Logger: slog.New(slog.DiscardHandler), CacheBytes: tune.cacheBytes, Spread: tune.spread,
		StandIn: func(*catalog.Relation) lookup.Asker { return tune.lookups },
		Scratch: func(ctx context.Context) (store.Lease, error) {
			scratches++
			return disk.Claim(ctx, store.Owner{Task: fmt.Sprint("scratch/", scratches)})
		},
	})
	must(t, err)
	return w, func() {
		w.Close()
		must(t, disk.Close())
	}
}

func (s scenario) run(t *testing.T, seed uint64, tune tuning) outcome {
	w, done := newWorld(t, seed, tune)
	defer done()
	w.ask(definitions + s.sql)
	if split := w.Catalog().Maker("RESULT").Stages != nil; split != (tune.spread && !s.whole) {
		t.Fatalf("with %+v, the plan is %q", tune, w.ask("EXPLAIN result;"))
	}
	var events []event
	for wave := range max(s.waves, 1) {
		events = append(events, w.fillWave(seed, wave, max(s.waves, 1))...)
		for _, q := range w.Catalog().QueryList() {
			w.catchUp(q)
		}
	}
	got := outcome{
		totals: w.totals(),
		rows:   w.ask("SELECT * FROM result;"), topic: w.records(w.Catalog().Relations["RESULT"]),
		rejects: w.rejects(),
	}
	if s.model != nil {
		same(t, fmt.Sprintf("rows with %+v against the model", tune), got.rows, slices.Sorted(slices.Values(s.model(events))))
	}
	if s.oneOff != "" {
		same(t, fmt.Sprintf("the one-off query with %+v", tune), w.ask(s.oneOff), got.rows)
	}
	return got
}

// fill stores events in the topics that the queries read, and returns them merged.
func (w *world) fill(seed uint64) []event { return w.fillWave(seed, 0, 1) }

// fillWave is fill for one of several equal shares of the events.
func (w *world) fillWave(seed uint64, wave, waves int) []event {
	var streams, tables [][]event
	filled := map[string]bool{}
	for _, q := range w.Catalog().QueryList() {
		for _, r := range q.Inputs {
			if r.Derived || filled[r.Topic] {
				continue
			}
			filled[r.Topic] = true
			events := generate(seed, r.Topic, r.Kind == catalog.Table)[wave*eventsPerTopic/waves : (wave+1)*eventsPerTopic/waves]
			w.addTo(r.Topic, events...)
			split := lanes(events)
			if r.Kind == catalog.Table {
				tables = append(tables, split...)
			} else {
				streams = append(streams, split...)
			}
		}
	}
	return merge(append(tables, streams...))
}

// rejects returns the rows of REJECTS. A record's offset becomes its number in its
// partition, since offsets have gaps on some stores.
func (w *world) rejects() []string {
	rows, offsets := w.ask("SELECT task, `POSITION`, reason FROM rejects;"), map[store.Partition][]store.Offset{}
	for i, text := range rows {
		m := position.FindStringSubmatch(text)
		if m == nil {
			continue
		}
		var at store.Partition
		var offset store.Offset
		_, err := fmt.Sscan(row(m[1], m[2], m[3]), &at.Topic, &at.Index, &offset)
		if must(w.t, err); offsets[at] == nil {
			for _, records := range w.contents(at.Topic)[at.Index] {
				offsets[at] = append(offsets[at], records.Offsets...)
			}
		}
		number, found := slices.BinarySearch(offsets[at], offset)
		if rows[i] = strings.Replace(text, m[0], fmt.Sprint(at, number), 1); !found {
			w.t.Fatalf("no record is at the position of %q", text)
		}
	}
	return slices.Sorted(slices.Values(rows))
}

var position = regexp.MustCompile(`topic (\S+), partition (\d+), offset (\d+)`)

// contents returns the records of each of a topic's partitions.
func (w *world) contents(topic string) [][]store.Records {
	bounds, err := w.store.Bounds(w.t.Context(), topic)
	must(w.t, err)
	all := make([][]store.Records, len(bounds))
	for p, span := range bounds {
		for block, err := range w.store.Store.Read(w.t.Context(), store.Partition{Topic: topic, Index: p}, span) {
			must(w.t, err)
			records, err := block.Load()
			must(w.t, err)
			all[p] = append(all[p], records)
		}
	}
	return all
}

// totals returns what status counts of each query, except how often a table's rows
// changed, which depends on the commits.
func (w *world) totals() (lines []string) {
	all, err := w.Status(w.t.Context())
	must(w.t, err)
	for _, s := range all {
		if s.Lag != 0 {
			w.t.Fatalf("%s has caught up, and has a lag of %d", s.Name, s.Lag)
		}
		if w.Catalog().Relations[s.Name].Kind == catalog.Table {
			s.Output = store.Tally{}
		}
		lines = append(lines, fmt.Sprintf("%s %+v %+v %d", s.Name, s.Counters, s.Output, s.Rejects))
	}
	return lines
}

// catchUp runs a query to the end of its input. Its parts first run all at once, and
// then those that take others' rows finish in order.
func (w *world) catchUp(q *catalog.Query) {
	var parts errgroup.Group
	for _, part := range slices.Backward(q.Parts()) {
		parts.Go(func() error { return w.runPart(q, part) })
	}
	must(w.t, parts.Wait())
	for _, part := range q.Parts() {
		if part.Stage >= len(q.Inputs) {
			must(w.t, w.runPart(q, part))
		}
	}
}

// runPart runs a part anew after each crash, until it has caught up.
func (w *world) runPart(q *catalog.Query, part catalog.Part) error {
	for {
		running, caughtUp, err := w.startPart(q, part)
		if err != nil {
			return err
		}
		err = caughtUp(w.t.Context())
		if running.Stop(); !errors.Is(err, errCrash) {
			return err
		}
	}
}

// startPart starts a part on the task loop. It shares only the store with the others.
func (w *world) startPart(q *catalog.Query, part catalog.Part) (_ *task.Task, caughtUp func(context.Context) error, err error) {
	job, err := w.PartJob(q, part)
	if err != nil {
		return nil, nil, err
	}
	job.Store, job.Hub = w.store, &task.Hub{}
	running, caughtUp := task.Start(task.Config{
		Name: q.Name(), Owner: part.Owner, Job: job, Store: w.store, Hub: job.Hub,
		Logger: slog.New(slog.DiscardHandler), Linger: time.Hour, CommitBytes: w.tuning.commitBytes,
	})
	return running, caughtUp, nil
}

// ask runs statements, and returns their rows, sorted.
func (w *world) ask(sql string) (rows []string) {
	w.t.Helper()
	must(w.t, w.Exec(w.t.Context(), engine.ExecRequest{Script: engine.Script{Text: sql}}, func(e engine.Event) error {
		for i := 0; e.Rows != nil && i < e.Rows.Len; i++ {
			var values []any
			for _, v := range e.Rows.Children {
				values = append(values, value(v, i))
			}
			rows = append(rows, row(values...))
		}
		return nil
	}))
	slices.Sort(rows)
	return rows
}

func value(v *column.Vector, i int) any {
	switch layout := v.Type.Layout(); {
	case v.IsNull(i):
		return nil
	case layout == column.LayoutInts:
		return v.Ints[i]
	case layout == column.LayoutFloats:
		return v.Floats[i]
	case layout == column.LayoutData:
		return v.Text(i)
	}
	return fmt.Sprintf("%x", v.AppendKey(nil, i))
}

func (w *world) records(r *catalog.Relation) []string {
	kept, earlier := map[string]string{}, map[string]int{}
	for p, blocks := range w.contents(r.Topic) {
		for _, records := range blocks {
			for i := range records.Len() {
				var key string
				if records.Keys != nil {
					key = records.Keys.Text(i)
				}
				text := fmt.Sprintf("%q=%s", key, records.Values.Text(i))
				switch {
				case r.Kind == catalog.Stream:
					if records.Headers != nil && len(records.Headers[i]) > 0 {
						text += fmt.Sprintf(" with %q", records.Headers[i])
					}
					if key != "" {
						text += fmt.Sprintf(" in partition %d after %d of its key", p, earlier[key])
						earlier[key]++
					}
					kept[fmt.Sprint(p, records.Offsets[i])] = fmt.Sprint(text, " at ", records.Times[i])
				case records.Values.IsNull(i):
					delete(kept, key)
				default:
					kept[key] = text
				}
			}
		}
	}
	return slices.Sorted(maps.Values(kept))
}

// unsteadyStore reads in batches of random sizes, and crashes at random commits.
type unsteadyStore struct {
	store.Store
	tuning tuning
	seed   uint64
	claims atomic.Uint64
}

func (s *unsteadyStore) Read(ctx context.Context, p store.Partition, span store.Span) iter.Seq2[store.Block, error] {
	random := rand.New(rand.NewPCG(s.seed, uint64(span.Start)<<8|uint64(p.Index)))
	return func(yield func(store.Block, error) bool) {
		for part := span; part.Start < span.End; part.Start = part.End {
			part.End = min(span.End, part.Start+store.Offset(1+random.IntN(s.tuning.batch)))
			for block, err := range s.Store.Read(ctx, p, part) {
				if !yield(block, err) {
					return
				}
			}
		}
	}
}

func (s *unsteadyStore) Claim(ctx context.Context, o store.Owner) (store.Lease, error) {
	lease, err := s.Store.Claim(ctx, o)
	return &unsteadyLease{Lease: lease, crashOneIn: s.tuning.crashOneIn, random: rand.New(rand.NewPCG(s.seed, s.claims.Add(1)))}, err
}

var errCrash = task.Permanent(errors.New("simulated crash"))

type unsteadyLease struct {
	store.Lease
	crashOneIn int
	random     *rand.Rand
	crashed    bool
}

// Commit crashes just before or just after the commit takes effect.
func (l *unsteadyLease) Commit(ctx context.Context, c *store.Commit) *store.Pending {
	if !l.crashed {
		if l.crashed = l.crashOneIn > 0 && l.random.IntN(l.crashOneIn) == 0; !l.crashed {
			return l.Lease.Commit(ctx, c)
		}
		if l.random.IntN(2) == 0 {
			<-l.Lease.Commit(ctx, c).Done()
		}
	}
	return store.Failed(errCrash)
}
