package tuning

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/store"
)

// add stores events in the stream A.
func (w *world) add(events ...event) {
	w.t.Helper()
	w.addTo("a", events...)
}

func (w *world) addTo(topic string, events ...event) {
	w.t.Helper()
	for p, lane := range lanes(events) {
		if lane != nil {
			_, err := w.store.Append(w.t.Context(), store.Append{To: store.Partition{Topic: topic, Index: p}, Records: encode(lane)}).Wait(w.t.Context())
			must(w.t, err)
		}
	}
}

func (w *world) stateKeys() (n int) {
	view, err := w.store.View(w.t.Context(), w.Catalog().QueryList()[0].Owner())
	must(w.t, err)
	defer view.Close()
	for _, err := range view.Scan(w.t.Context(), store.Range{}) {
		must(w.t, err)
		n++
	}
	return n
}

// measuredStore notes the size of the largest commit.
type measuredStore struct {
	store.Store
	largest int
}

type measuredLease struct {
	store.Lease
	largest *int
}

func (s *measuredStore) Claim(ctx context.Context, o store.Owner) (store.Lease, error) {
	lease, err := s.Store.Claim(ctx, o)
	return measuredLease{lease, &s.largest}, err
}

func (l measuredLease) Commit(ctx context.Context, c *store.Commit) *store.Pending {
	*l.largest = max(*l.largest, c.Size())
	return l.Lease.Commit(ctx, c)
}

func TestClosingTakesSmallCommitsAndFreesTheState(t *testing.T) {
	const keys, cacheBytes = 5000, 64 << 10
	for _, window := range []string{"TUMBLING (SIZE 1 SECOND", "HOPPING (SIZE 1 SECOND, ADVANCE BY 500 MILLISECONDS", "SESSION (1 SECOND"} {
		for _, emit := range []string{"CHANGES", "FINAL"} {
			t.Run(window+" "+emit, func(t *testing.T) {
				w, done := newWorld(t, 1, tuning{batch: 1000, cacheBytes: cacheBytes, commitBytes: cacheBytes, crashOneIn: 9})
				defer done()
				w.ask(fmt.Sprintf("%s CREATE TABLE result AS SELECT g, COUNT(DISTINCT v) FROM a WINDOW %s, RETENTION 1 HOUR, GRACE PERIOD 1 SECOND) GROUP BY g EMIT %s;",
					definitions, window, emit))
				query := w.Catalog().QueryList()[0]
				events := make([]event, keys)
				for i := range events {
					events[i] = event{G: fmt.Sprint(i)}
				}
				w.add(events...)
				w.catchUp(query)

				measured := &measuredStore{Store: w.store.Store}
				w.store.Store = measured
				w.add(event{G: "later", Time: 10_000})
				w.catchUp(query)
				same(t, "closed windows", w.ask("SELECT COUNT(*) FROM result WHERE WINDOWSTART = 0;"), []string{row(keys)})
				if n := w.stateKeys(); n > 2*keys+20 {
					t.Errorf("the state has %d keys, more than each row and its expiry need", n)
				}
				w.add(event{G: "much later", Time: 10_000_000})
				w.catchUp(query)
				if n := w.stateKeys(); n > 20 {
					t.Errorf("the state still has %d keys", n)
				}
				if measured.largest > cacheBytes {
					t.Errorf("a commit had %d bytes", measured.largest)
				}
			})
		}
	}
}

func TestACommitHasOnlyTheNewDistinctValues(t *testing.T) {
	w, done := newWorld(t, 1, tunings[0])
	defer done()
	w.ask(definitions + "CREATE TABLE result AS SELECT COUNT(DISTINCT g), COUNT_DISTINCT(g) FROM a;")
	events := make([]event, 5000)
	for i := range events {
		events[i] = event{G: fmt.Sprint(i)}
	}
	w.add(events...)
	w.catchUp(w.Catalog().QueryList()[0])
	measured := &measuredStore{Store: w.store.Store}
	w.store.Store = measured
	w.add(event{G: "17"}, event{G: "new"})
	w.catchUp(w.Catalog().QueryList()[0])
	same(t, "rows", w.ask("SELECT * FROM result;"), []string{"5001 5001"})
	if measured.largest > 1000 {
		t.Errorf("a commit had %d bytes", measured.largest)
	}
}

const idleQuery = `CREATE TABLE result WITH (idle_timeout = '1m') AS
	SELECT g, COUNT(*) AS n FROM a WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY g EMIT FINAL;`

const hourMillis = 60 * 60 * 1000

// idleWorld runs a test on a clock that starts at a full hour, and moves only in sleeps.
func idleWorld(t *testing.T, test func(w *world, expect func(when string, want ...string))) {
	synctest.Test(t, func(t *testing.T) {
		w, done := newWorld(t, 1, tunings[0])
		defer done()
		w.ask(definitions + idleQuery)
		test(w, func(when string, want ...string) {
			t.Helper()
			same(t, when, w.ask("SELECT g, n FROM result;"), want)
			same(t, "rejects "+when, w.ask("SELECT reason FROM rejects;"), nil)
		})
	})
}

func (w *world) runTasks(ctx context.Context, once bool) error {
	return w.Run(ctx, engine.RunRequest{Once: once}, func(engine.Event) error { return nil })
}

func TestTheClockClosesWindowsOfARunningQuery(t *testing.T) {
	idleWorld(t, func(w *world, expect func(string, ...string)) {
		ctx, stop := context.WithCancel(w.t.Context())
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			if err := w.runTasks(ctx, false); ctx.Err() == nil {
				w.t.Error(err)
			}
		}()
		defer func() { stop(); <-stopped }()

		start := time.Now().UnixMilli()
		w.add(event{G: "x", Time: start})
		time.Sleep(time.Hour + 30*time.Second)
		expect("within the timeout of the window's end")
		w.add(event{G: "x", Time: start + hourMillis - 1})
		time.Sleep(50 * time.Second)
		expect("within the timeout of a record")
		time.Sleep(30 * time.Second)
		expect("after the timeout", "x 2")
	})
}

func TestTheClockClosesWindowsAcrossRuns(t *testing.T) {
	idleWorld(t, func(w *world, expect func(string, ...string)) {
		after := func(pause time.Duration, events ...event) {
			time.Sleep(pause)
			w.add(events...)
			must(w.t, w.runTasks(w.t.Context(), true))
		}
		after(0, event{G: "x"}, event{G: "x", Partition: 1, Time: 1})
		after(40*time.Second, event{G: "y", Time: hourMillis})
		expect("while a partition has not passed the window")
		after(40*time.Second, event{G: "y", Time: hourMillis + 1})
		expect("once that partition is idle", "x 2")
		after(time.Hour, event{G: "y", Partition: 1, Time: hourMillis + 2})
		expect("when a run finds new records", "x 2")
		after(time.Hour)
		expect("when a run finds none", "x 2", "y 3")
		after(time.Hour)
		after(time.Hour, event{G: "z", Time: 2 * hourMillis})
		after(time.Hour)
		expect("after more history", "x 2", "y 3", "z 1")
	})
}
