package engine_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/sql/types"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
	"github.com/headwater-stream/headwater/internal/task"
)

// cluster is several engines on one store.
type cluster struct {
	*testing.T
	store store.Store
}

func newCluster(t *testing.T) cluster {
	t.Parallel()
	s, err := embedded.Open(t.TempDir(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return cluster{t, s}
}

// node is an engine, with a store whose faults are its own.
type node struct {
	cluster
	*engine.Engine
	faults *faultyStore
}

type faultyStore struct {
	store.Store
	deaf    atomic.Bool // It hears neither of signals nor of the group.
	refuses atomic.Bool // It neither makes nor deletes topics.
	claims  atomic.Int64
}

var errRefused = errors.New("no permission")

func (s *faultyStore) awaitHearing(ctx context.Context) {
	for s.deaf.Load() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *faultyStore) Wait(ctx context.Context, after map[store.Partition]store.Offset) error {
	err := s.Store.Wait(ctx, after)
	if _, signals := after[store.Partition{Topic: "_headwater_signals"}]; signals {
		s.awaitHearing(ctx)
	}
	return err
}

func (s *faultyStore) Join(ctx context.Context, group string) iter.Seq2[store.Members, error] {
	return func(yield func(store.Members, error) bool) {
		for members, err := range s.Store.Join(ctx, group) {
			if s.awaitHearing(ctx); !yield(members, err) {
				return
			}
		}
	}
}

func (s *faultyStore) Claim(ctx context.Context, o store.Owner) (store.Lease, error) {
	if strings.HasPrefix(o.Task, "query/") {
		s.claims.Add(1)
	}
	return s.Store.Claim(ctx, o)
}

func (s *faultyStore) CreateTopic(ctx context.Context, t store.Topic) error {
	if s.refuses.Load() {
		return errRefused
	}
	return s.Store.CreateTopic(ctx, t)
}

func (s *faultyStore) DeleteTopic(ctx context.Context, name string) error {
	if s.refuses.Load() {
		return errRefused
	}
	return s.Store.DeleteTopic(ctx, name)
}

var options = engine.Options{Logger: slog.New(slog.DiscardHandler), CacheBytes: 1 << 20, Shared: true, Spread: true}

func (c cluster) node() node {
	c.Helper()
	faults := &faultyStore{Store: c.store}
	e, err := engine.Open(c.Context(), faults, options)
	c.check(err)
	c.Cleanup(e.Close)
	return node{c, e, faults}
}

func (c cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c cluster) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatal("it never came true that " + what)
		}
	}
}

// collect gathers rows, with commas between their values.
func collect(rows *[]string) func(engine.Event) error {
	return func(e engine.Event) error {
		for i := 0; e.Rows != nil && i < e.Rows.Len; i++ {
			var values []string
			for _, column := range e.Rows.Children {
				values = append(values, string(types.AppendText(nil, column, i)))
			}
			*rows = append(*rows, strings.Join(values, ","))
		}
		return nil
	}
}

func (n node) try(text string) (string, error) {
	var rows []string
	err := n.Exec(n.Context(), engine.ExecRequest{Script: engine.Script{Text: text}}, collect(&rows))
	return strings.Join(rows, " "), err
}

func (n node) expect(text, want string) {
	n.Helper()
	if got, err := n.try(text); err != nil || got != want {
		n.Fatalf("%s\n got %q, %v\nwant %q", text, got, err, want)
	}
}

func (n node) once(text string, rebuild ...string) (string, error) {
	var rows []string
	err := n.Run(n.Context(), engine.RunRequest{Scripts: []engine.Script{{Text: text}}, Once: true, Rebuild: rebuild}, collect(&rows))
	return strings.Join(rows, " "), err
}

// work makes the node a worker, and returns once it is in the group.
func (n node) work() (stop func()) {
	n.Helper()
	before := n.workers()
	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := n.Run(ctx, engine.RunRequest{}, func(engine.Event) error { return nil }); ctx.Err() == nil {
			n.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	n.Cleanup(stop)
	n.eventually("the worker joined", func() bool { return n.workers() > before })
	return stop
}

func (c cluster) workers() int {
	members, err := c.store.Members(c.Context(), "workers")
	c.check(err)
	return len(members)
}

func (n node) status(name string) engine.TaskStatus {
	n.Helper()
	all, err := n.Status(n.Context())
	n.check(err)
	return all[slices.IndexFunc(all, func(s engine.TaskStatus) bool { return s.Name == name })]
}

func (c cluster) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	c.Cleanup(server.Close)
	return server.URL
}

const totals = `
CREATE STREAM sales (id INT KEY, shop STRING, amount INT) WITH (kafka_topic = 'sales', partitions = 3, format = 'JSON');
CREATE TABLE totals AS SELECT shop, SUM(amount) AS total FROM sales GROUP BY shop;
INSERT INTO sales VALUES (1, 'a', 1);
INSERT INTO sales VALUES (2, 'b', 2);
INSERT INTO sales VALUES (3, 'a', 4);
SELECT * FROM totals ORDER BY shop;`

const allTotals = "SELECT * FROM totals ORDER BY shop"

func TestWorkersThatStartTogetherApplyAScriptOnce(t *testing.T) {
	c := newCluster(t)
	var all sync.WaitGroup
	for _, n := range []node{c.node(), c.node(), c.node(), c.node()} {
		all.Go(func() {
			if got, err := n.once(totals); err != nil || got != "a,5 b,2" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	all.Wait()
	c.node().expect("SELECT COUNT(*) FROM sales", "3")
}

func TestRacingChangesAreAllKept(t *testing.T) {
	c := newCluster(t)
	var all sync.WaitGroup
	for i, n := range []node{c.node(), c.node(), c.node()} {
		all.Go(func() {
			for j := range 4 {
				_, err := n.try(fmt.Sprintf(`CREATE STREAM s%d (x INT) WITH (kafka_topic = 't%[1]d', partitions = 1, format = 'JSON');
					DROP STREAM s%[1]d DELETE TOPIC; CREATE STREAM s%[1]d (x INT) WITH (kafka_topic = 't%[1]d', partitions = 1, format = 'JSON');
					INSERT INTO s%[1]d VALUES (%[1]d)`, 4*i+j))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	n := c.node()
	for i := range 12 {
		n.expect(fmt.Sprintf("SELECT x FROM s%d", i), fmt.Sprint(i))
	}
}

func TestSelectSeesWhatAnotherAcknowledged(t *testing.T) {
	c := newCluster(t)
	writer, reader := c.node(), c.node()
	writer.expect(totals, "a,5 b,2")
	sum := 2
	add := func() {
		t.Helper()
		sum++
		writer.expect(fmt.Sprintf("INSERT INTO sales VALUES (%d, 'b', 1)", sum), "")
		reader.expect(allTotals, fmt.Sprint("a,5 b,", sum))
	}
	add()
	first, second := c.node().work(), c.node().work()
	claims := reader.faults.claims.Load()
	for range 5 {
		add()
	}
	first()
	add()
	if reader.faults.claims.Load() != claims {
		t.Error("an engine that is no worker took a query from the workers")
	}
	second()
	add()
}

func TestFollowersWithoutWorkersShareAQuery(t *testing.T) {
	c := newCluster(t)
	writer := c.node()
	writer.expect(totals+"CREATE STREAM amounts AS SELECT id, amount FROM sales", "a,5 b,2")
	const added = 40
	var followers sync.WaitGroup
	for _, n := range []node{c.node(), c.node()} {
		followers.Go(func() {
			got, err := n.try(fmt.Sprint("SET 'auto.offset.reset' = 'earliest'; SELECT amount FROM amounts WHERE amount = 9 EMIT CHANGES LIMIT ", added))
			if err != nil || strings.Count(got, "9") != added {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	for i := range added {
		if i == added/2 { // A worker comes and goes.
			c.node().work()()
		}
		writer.expect(fmt.Sprintf("INSERT INTO sales VALUES (%d, 'c', 9)", i), "")
	}
	followers.Wait()
	writer.expect("SELECT COUNT(*) FROM amounts", fmt.Sprint(3+added))
}

func TestResultsAreNotMixedWithAnothersRecords(t *testing.T) {
	n := newCluster(t).node()
	n.expect(`CREATE STREAM theirs (amount INT) WITH (kafka_topic = 'AMOUNTS', partitions = 1, format = 'JSON');
		INSERT INTO theirs VALUES (99); DROP STREAM theirs;`+totals, "a,5 b,2")
	n.expect("CREATE STREAM amounts AS SELECT id, amount FROM sales; SELECT SUM(amount) FROM amounts", "7")
}

func TestAChangeRestartsOnlyWhatItChanges(t *testing.T) {
	c := newCluster(t)
	worker, other := c.node(), c.node()
	worker.work()
	other.expect(totals, "a,5 b,2")
	claims := worker.faults.claims.Load()
	other.expect("CREATE TYPE point AS STRUCT<x INT>; INSERT INTO sales VALUES (4, 'c', 8);"+allTotals, "a,5 b,2 c,8")
	if worker.Catalog().Types["POINT"] == nil || worker.faults.claims.Load() != claims {
		t.Errorf("the worker has the types %v, and claimed %d times more", worker.Catalog().Types, worker.faults.claims.Load()-claims)
	}
}

func TestAWorkerWithAnOldCatalogWritesNothing(t *testing.T) {
	const copies = `CREATE STREAM s (x INT) WITH (kafka_topic = 's', partitions = 1, format = 'JSON');
		CREATE STREAM copies AS SELECT x FROM s; INSERT INTO s VALUES (1); SELECT x FROM copies;`
	for name, c := range map[string]struct{ change, want string }{
		"paused":     {"PAUSE ALL", "1"},
		"terminated": {"TERMINATE ALL", "1"},
		"replaced":   {"CREATE OR REPLACE STREAM copies AS SELECT x FROM s WHERE x > 2", "1 3"},
		"made anew":  {"DROP STREAM copies DELETE TOPIC; CREATE STREAM copies AS SELECT 10 * x AS x FROM s", "10 20 30"},
	} {
		t.Run(name, func(t *testing.T) {
			cl := newCluster(t)
			worker, other := cl.node(), cl.node()
			worker.work()
			other.expect(copies, "1")
			worker.faults.deaf.Store(true)
			other.expect(c.change+"; INSERT INTO s VALUES (2); INSERT INTO s VALUES (3)", "")
			cl.eventually("the worker found out", func() bool { return worker.Catalog().Revision == other.Catalog().Revision })
			worker.faults.deaf.Store(false)
			other.expect("SELECT x FROM copies", c.want)
		})
	}
}

func TestAFencedWorkerLeavesWhatIsAnothers(t *testing.T) {
	c := newCluster(t)
	frozen, fresh := c.node(), c.node()
	frozen.work()
	fresh.expect(totals, "a,5 b,2")
	frozen.faults.deaf.Store(true)
	fresh.work()
	c.eventually("the new worker took a share", func() bool { return fresh.faults.claims.Load() > 0 })
	before := frozen.faults.claims.Load()
	for i := range 30 {
		fresh.expect(fmt.Sprintf("INSERT INTO sales VALUES (%d, 'shop %[1]d', 1)", i), "")
	}
	c.eventually("all was processed", func() bool {
		shops, err := fresh.try("SHOW QUERIES")
		return err == nil && strings.Contains(shops, ",0,")
	})
	if more := frozen.faults.claims.Load() - before; more > 0 {
		t.Errorf("the fenced worker claimed %d times", more)
	}
	frozen.faults.deaf.Store(false)
	fresh.expect("SELECT COUNT(*), SUM(total) FROM totals", "32,37")
}

func TestASourceRunsOnOneWorkerAndMoves(t *testing.T) {
	c := newCluster(t)
	var requests atomic.Int64
	url := c.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `[{"id":%d}]`, requests.Add(1)) })
	stops := []func(){c.node().work(), c.node().work(), c.node().work()}
	n := c.node()
	n.expect(fmt.Sprintf("CREATE SOURCE STREAM s (id INT) WITH (uri = '%s', event_id = '$.id', poll = '1h')", url), "")
	idleAfter := func(polls int64) engine.TaskStatus {
		t.Helper()
		var s engine.TaskStatus
		c.eventually("the source is idle", func() bool { s = n.status("S"); return s.State == task.Idle && s.Output.Stored >= polls })
		return s
	}
	if s := idleAfter(1); len(s.Workers) != 1 || requests.Load() != 1 {
		t.Fatalf("it is on %q, and made %d requests", s.Workers, requests.Load())
	}
	n.check(n.Reset(n.Context(), engine.ResetRequest{Task: "s", To: "earliest"}))
	home := idleAfter(2).Workers[0]

	members, err := c.store.Members(c.Context(), "workers")
	c.check(err)
	stops[slices.Index(members, home)]()
	if s := idleAfter(3); s.Workers[0] == home || requests.Load() != 3 {
		t.Fatalf("it is on %q after %s left, and made %d requests", s.Workers, home, requests.Load())
	}
	for _, stop := range stops {
		stop()
	}
	if s := n.status("S"); s.State != task.Stopped || s.Workers != nil {
		t.Errorf("without workers it is %s on %q", s.State, s.Workers)
	}
}

func TestOnceBesideWorkersPollsAndHearsOfFailures(t *testing.T) {
	c := newCluster(t)
	var newest atomic.Int64
	var script string
	for i := range 6 { // Some fall to the other workers.
		url := c.serve(func(w http.ResponseWriter, _ *http.Request) {
			if newest.Load() < 0 {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprintf(w, `[{"id":%d}]`, newest.Load())
		})
		script += fmt.Sprintf("CREATE SOURCE STREAM s%d (id INT) WITH (uri = '%s', event_id = '$.id', poll = '1h'); SELECT MAX(id) FROM s%[1]d;", i, url)
	}
	c.node().work()
	c.node().work()
	n := c.node()
	for id := range 3 {
		newest.Store(int64(id))
		if got, err := n.once(script); err != nil || got != strings.TrimSpace(strings.Repeat(fmt.Sprint(id, " "), 6)) {
			t.Fatalf("round %d: got %q, %v", id, got, err)
		}
	}
	newest.Store(-1)
	if _, err := n.once(script); err == nil || strings.Count(err.Error(), "401 Unauthorized") != 6 {
		t.Fatalf("got %v", err)
	}
	c.eventually("status shows the failure", func() bool {
		s := n.status("S0")
		return s.State == task.Failed && strings.Contains(s.LastError, "401 Unauthorized")
	})
}

func TestAJoinWaitsForATableThatLoadsElsewhere(t *testing.T) {
	c := newCluster(t)
	url := c.serve(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(300 * time.Millisecond)
		fmt.Fprint(w, `[{"shop":"a","city":"x"},{"shop":"b","city":"y"}]`)
	})
	for range 3 {
		c.node().work()
	}
	got, err := c.node().once(totals + fmt.Sprintf(`
		CREATE SOURCE TABLE shops (shop STRING PRIMARY KEY, city STRING) WITH (uri = '%s');
		CREATE STREAM placed AS SELECT s.shop, amount, city FROM sales s LEFT JOIN shops ON s.shop = shops.shop;
		SELECT amount, city FROM placed ORDER BY amount;`, url))
	if want := "a,5 b,2 1,x 2,y 4,x"; err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestWorkersShareALookupCache(t *testing.T) {
	c := newCluster(t)
	var requests atomic.Int64
	url := c.serve(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		fmt.Fprintf(w, `{"city":"near %s"}`, r.URL.Path[1:])
	})
	nodes := []node{c.node(), c.node()}
	nodes[0].expect(totals+fmt.Sprintf("CREATE LOOKUP TABLE shops (shop STRING PRIMARY KEY, city STRING) WITH (uri = '%s/{shop}')", url), "a,5 b,2")
	for i := range 4 {
		nodes[i%2].expect(fmt.Sprintf("INSERT INTO sales VALUES (%d, 'new%[1]d', 0)", i), "")
		nodes[i%2].expect("SELECT COUNT(DISTINCT city) FROM sales s JOIN shops ON s.shop = shops.shop", fmt.Sprint(3+i))
	}
	if requests.Load() != 6 {
		t.Errorf("%d requests were made for 6 keys", requests.Load())
	}
}

func TestARefusedTopicFailsOnlyItsStatement(t *testing.T) {
	n := newCluster(t).node()
	n.faults.refuses.Store(true)
	if _, err := n.try(totals); !errors.Is(err, errRefused) {
		t.Fatalf("got %v", err)
	}
	n.expect("CREATE TYPE point AS STRUCT<x INT>", "")
}

func TestAnotherEngineFinishesTheChores(t *testing.T) {
	c := newCluster(t)
	faults := &faultyStore{Store: c.store}
	e, err := engine.Open(c.Context(), faults, options)
	c.check(err)
	dying := node{c, e, faults}
	dying.expect(totals, "a,5 b,2")
	faults.refuses.Store(true)
	_, err = dying.once("", "totals")
	if e.Close(); !errors.Is(err, errRefused) {
		t.Fatalf("got %v", err)
	}
	c.node().expect(allTotals, "a,5 b,2")
}

func TestLiteralCredentialsAreRefused(t *testing.T) {
	_, err := newCluster(t).node().try("CREATE SOURCE STREAM s (id INT) WITH (uri = 'http://127.0.0.1:1/', bearer_token = 'hunter2')")
	if err == nil || !strings.Contains(err.Error(), "environment of every worker") {
		t.Fatalf("got %v", err)
	}
}
