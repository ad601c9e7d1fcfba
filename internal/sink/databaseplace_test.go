package sink_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
)

// twin returns a copy of the world's data directory, beside the same database.
func (w *world) twin() (original, twin *world) {
	w.must(w.bus.Close())
	dir := w.TempDir()
	w.must(os.CopyFS(dir, os.DirFS(w.dir)))
	return newWorld(w.T, w.DB, w.dir), newWorld(w.T, w.DB, dir)
}

// serve runs the tasks until the test ends.
func (w *world) serve() {
	ctx, stop := context.WithCancel(w.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = w.bus.Run(ctx, headwater.RunOptions{})
	}()
	w.Cleanup(func() { stop(); <-done })
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s:\n%s", what, w.log)
		}
	}
}

func (w *world) status() headwater.TaskStatus {
	tasks, err := w.bus.Status(w.Context())
	w.must(err)
	return tasks[len(tasks)-1]
}

const numbers = "SELECT n FROM t ORDER BY n"

func TestDeploymentsAreNotConfused(t *testing.T) {
	eachDatabase(t, func(w *world) {
		other := newWorld(w.T, w.DB, w.TempDir())
		w.define("STREAM", "n INT")
		other.define("STREAM", "n INT")
		w.add(`{"n":1}`, `{"n":2}`)
		w.run()
		other.add(`{"n":3}`)
		other.run()
		w.add(`{"n":4}`)
		w.run()
		w.expect(numbers, "1; 2; 3; 4")
		w.contains(other.log, "has rows from another sink, or from an earlier data directory")
	})
}

// A store that is behind the database is what a crash after the database's commit
// leaves, and what a backup brings back.
func TestDatabaseAheadOfTheStore(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("STREAM", "n INT")
		w.add(`{"n":1}`)
		w.run()
		w, same := w.twin()
		w, different := w.twin()
		w.add(`{"n":2}`)
		w.run()
		w.contains(same.try(), "another row there, or none yet")
		same.add(`{"n":2}`, `{"n":3}`)
		same.run()
		w.expect(numbers, "1; 2; 3")
		if s := same.status(); s.Written != 3 || s.Lag != 0 {
			w.Errorf("the status is %+v", s)
		}

		different.add(`{"n":7}`, `{"n":8}`, `{"n":9}`)
		w.contains(different.try(), "offset 2", "restored from a backup")
		w.must(different.bus.Reset(w.Context(), "out", headwater.ResetOptions{To: "1"}))
		different.run()
		w.expect(numbers, "1; 2; 3; 7; 8; 9")
	})
}

func TestNewColumnDoesNotDisownThePlace(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE t (n INT, more INT)")
		w.define("STREAM", "n INT")
		w.add(`{"n":1,"more":1}`)
		w, behind := w.twin()
		w.run()
		behind.sql("ALTER STREAM input ADD COLUMN more INT;")
		behind.add(`{"n":2,"more":2}`)
		behind.run()
		w.expect("SELECT * FROM t ORDER BY n", "1|NULL; 2|2")
	})
}

func TestDatabaseBehindTheStore(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("STREAM", "n INT")
		w.add(`{"n":1}`)
		w.run()
		w.Exec("CREATE TABLE backup AS SELECT * FROM headwater_sinks")
		w.add(`{"n":2}`)
		w.run()
		w.Exec("DELETE FROM t WHERE n = 2", "DELETE FROM headwater_sinks", "INSERT INTO headwater_sinks SELECT * FROM backup")
		w.run()
		w.expect(numbers, "1; 2")

		w.Exec("DROP TABLE t")
		w.run()
		w.expect(numbers, "1; 2")

		w.Exec("DROP TABLE headwater_sinks")
		w.contains(w.try(), "headwater_sinks does not say")
		w.Exec("DELETE FROM t")
		w.run()
		w.expect(numbers, "1; 2")
	})
}

func TestStaleOwnerCannotWrite(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("STREAM", "n INT")
		w.add(`{"n":1}`)
		stale, next := w.twin()
		stale.serve()
		w.await("the first row", func() bool { return stale.status().Written == 1 })
		next.add(`{"n":2}`)
		next.run()
		stale.add(`{"n":2}`)
		w.await("the place to be read again", func() bool { return stale.status().Written == 2 })
		w.contains(stale.status().LastError, "another process has taken the sink over")
		w.expect(numbers, "1; 2")
	})
}

func TestRebuildNeverDoublesOrLeavesRows(t *testing.T) {
	eachDatabase(t, func(w *world) {
		script := func(limit string, rebuild ...string) error {
			return w.bus.Run(w.Context(), headwater.RunOptions{Once: true, Rebuild: rebuild, Scripts: []headwater.Script{{SQL: `
				CREATE STREAM input (n INT) WITH (kafka_topic = 'in', format = 'JSON', partitions = 1);
				CREATE STREAM small AS SELECT n FROM input WHERE n < ` + limit + `;
				CREATE TABLE counts AS SELECT n, COUNT(*) AS times FROM small GROUP BY n;
				CREATE SINK out FROM small WITH (uri = '` + w.URI + `', table_name = 't');
				CREATE SINK counts_out FROM counts WITH (uri = '` + w.URI + `');`}}})
		}
		w.must(script("9"))
		w.add(`{"n":1}`, `{"n":1}`, `{"n":5}`)
		w.must(script("9"))
		w.contains(script("3", "small"), "OUT: ", "rows from before the rebuild")
		w.expect(numbers, "1; 1; 5")
		w.expect("SELECT * FROM counts", "1|2")
		w.Exec("DELETE FROM t")
		w.must(script("3"))
		w.expect(numbers, "1; 1")

		// A table that the sink did not make may have rows of others.
		w.Exec("CREATE TABLE mine (n INT PRIMARY KEY, times BIGINT)", "INSERT INTO mine VALUES (7, 7)")
		w.sql("CREATE OR REPLACE SINK counts_out FROM counts WITH (uri = '$URI', table_name = 'mine');")
		w.run()
		w.contains(w.try("counts_out"), "the table mine has rows from before the rebuild")
		w.expect("SELECT * FROM mine ORDER BY n", "1|2; 7|7")
	})
}

func TestPartitionsEachKeepTheirPlace(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.sql(`CREATE STREAM input (n INT KEY, v INT) WITH (kafka_topic = 'in', format = 'JSON', partitions = 3);
			CREATE SINK out FROM input WITH (uri = '$URI', table_name = 't');`)
		w.add("1=>{}", "2=>{}", "3=>{}", "4=>{}")
		w, behind := w.twin()
		w.run()
		behind.add("5=>{}", "6=>{}")
		behind.run()
		w.expect(numbers, "1; 2; 3; 4; 5; 6")
	})
}
