package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// sinkKind is one kind of target for the suite of kills. To add one, list it in sinkKinds.
type sinkKind struct {
	name string
	open func(*workspace) sinkTarget
}

func sinkKinds() []sinkKind {
	return slices.Concat(databaseSinks(), folderSinks(), bucketSinks(), httpSinks())
}

// sinkTarget is an empty place for the stream events (id BIGINT, shop STRING, amount INT)
// and the table totals (shop STRING PRIMARY KEY, n BIGINT).
type sinkTarget struct {
	// properties returns the WITH clause for the sink of "events" or "totals".
	properties func(input string) string
	// events returns the id of each row that has arrived, in any order. A target that may
	// get a row twice leaves out the repeats that carry the same key.
	events func() []string
	// totals returns "shop,n" for each row that the table's changes leave, in any order.
	totals func() []string
	// refuses says that it refuses a negative amount for good.
	refuses bool
	// round replaces sinkRound, for a target that is slow.
	round int
}

const (
	sinkKills   = 15
	sinkRound   = 2000 // Events.
	sinkShops   = 997
	sinkCeiling = 20 // A shop with more events leaves the table.
)

func TestSinksWriteEachRowOnceUnderKills(t *testing.T) {
	t.Parallel()
	for _, kind := range sinkKinds() {
		t.Run(kind.name, func(t *testing.T) {
			w := newWorkspace(t)
			target := kind.open(w)
			w.write("sinks.sql", fmt.Sprintf(`
				CREATE SOURCE STREAM events (id BIGINT, shop STRING, amount INT) WITH (uri = 'in.jsonl', partitions = 2);
				CREATE TABLE totals AS SELECT shop, COUNT(*) AS n FROM events GROUP BY shop HAVING COUNT(*) <= %d;
				CREATE SINK events_out FROM events WITH (%s);
				CREATE SINK totals_out FROM totals WITH (%s);`, sinkCeiling, target.properties("events"), target.properties("totals")))
			seed := uint64(time.Now().UnixNano())
			t.Logf("seed %d", seed)
			random := rand.New(rand.NewPCG(seed, 0))

			var lines strings.Builder
			var ids []string
			counts, written, rejects := map[string]int{}, 0, 0
			w.killDuring(sinkKills, random, func() {
				for range cmp.Or(target.round, sinkRound) {
					shop, amount := fmt.Sprint("shop ", random.IntN(1+random.IntN(sinkShops))), fmt.Sprint(random.IntN(300)-1)
					if random.IntN(500) == 0 {
						amount = `"many"`
					}
					if amount == `"many"` || amount == "-1" && target.refuses {
						rejects++
					} else {
						ids = append(ids, fmt.Sprint(written))
					}
					fmt.Fprintf(&lines, `{"id":%d,"shop":%q,"amount":%s}`+"\n", written, shop, amount)
					written, counts[shop] = written+1, counts[shop]+1
				}
				w.write("in.jsonl", lines.String())
			}, "run", "sinks.sql", "--once")

			var totals []string
			for shop := range counts {
				if counts[shop] <= sinkCeiling {
					totals = append(totals, fmt.Sprint(shop, ",", counts[shop]))
				}
			}
			sorted := func(lines []string) string { return strings.Join(slices.Sorted(slices.Values(lines)), "\n") }
			w.expect("the stream's rows", sorted(target.events()), sorted(ids))
			w.expect("the table's rows", sorted(target.totals()), sorted(totals))
			w.expect("the rejects", w.sql("SELECT COUNT(*) AS n, COUNT(DISTINCT position) AS places FROM REJECTS WHERE task = 'EVENTS_OUT';"),
				fmt.Sprintf("N,PLACES\n%d,%[1]d\n", rejects))
			if want := fmt.Sprintf("EVENTS_OUT,stopped,0,%d,", len(ids)); !strings.Contains(w.sql("SHOW SINKS;"), want) {
				t.Errorf("%s is missing from\n%s", want, w.sql("SHOW SINKS;"))
			}
		})
	}
}

// killDuring gives a command more to do and kills it at a random moment, some number of
// times, and then lets it finish. A run that ends first does not count.
func (w *workspace) killDuring(kills int, random *rand.Rand, more func(), args ...string) {
	w.Helper()
	more()
	began := time.Now()
	w.run(args...)
	// The span follows the time that a run takes. Its first third is mostly the start.
	for span := time.Since(began); kills > 0; {
		more()
		cmd := w.command(args...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if err := cmd.Start(); err != nil {
			w.Fatal(err)
		}
		timer := time.AfterFunc(span/3+time.Duration(random.Int64N(int64(span))), func() { _ = cmd.Process.Kill() })
		err := cmd.Wait()
		timer.Stop()
		switch {
		case err == nil:
			span = span * 3 / 4
		case cmd.ProcessState.Exited():
			w.Fatalf("the run failed: %s", &stderr)
		default:
			kills, span = kills-1, span*11/10
		}
	}
	more() // A run that meets only rejects would fail.
	w.run(args...)
}
