package headwater_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/consume/feedtest"
)

type (
	numberBatch    = []headwater.Delivery[int]
	numberConsumer = headwater.Consumer[int]
)

// appendNumbers appends the numbers from one up to another, each a second after the last.
func appendNumbers(t *testing.T, bus *headwater.Bus, topic string, from, to int) {
	t.Helper()
	var events []headwater.Event
	for n := from; n < to; n++ {
		text := strconv.Itoa(n)
		events = append(events, headwater.Event{Key: []byte(text), Value: []byte(text), Time: time.Date(2027, 1, 31, 0, 0, n, 0, time.UTC)})
	}
	_, err := bus.Append(t.Context(), topic, events...)
	must(t, err)
}

// consumeOnce runs the consumer "c" on "numbers", and returns what Process took without an error.
func consumeOnce(t *testing.T, bus *headwater.Bus, c numberConsumer) (got []int, err error) {
	process := c.Process
	c.Once, c.Process = true, func(ctx context.Context, s *headwater.Shard, batch numberBatch) error {
		if process != nil {
			if err := process(ctx, s, batch); err != nil {
				return err
			}
		}
		for _, d := range batch {
			got = append(got, d.Value)
		}
		return nil
	}
	err = headwater.Consume(t.Context(), bus, "c", "numbers", c)
	return got, err
}

func expectConsumed(t *testing.T, bus *headwater.Bus, c numberConsumer, want ...int) {
	t.Helper()
	got, err := consumeOnce(t, bus, c)
	if must(t, err); !slices.Equal(got, want) {
		t.Fatalf("consumed %v, want %v", got, want)
	}
}

func expectFailure(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one with %q", err, want)
	}
}

// awaitConsumer returns the status of the last task once it passes a test.
func awaitConsumer(t *testing.T, bus *headwater.Bus, ok func(headwater.TaskStatus) bool) headwater.TaskStatus {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		tasks, err := bus.Status(t.Context())
		if must(t, err); len(tasks) > 0 && ok(tasks[len(tasks)-1]) {
			return tasks[len(tasks)-1]
		}
		if time.Now().After(deadline) {
			t.Fatalf("the status stays %+v", tasks)
		}
	}
}

// followNumbers runs the consumer "c" on "numbers" until the function returned is called.
func followNumbers(t *testing.T, bus *headwater.Bus, c numberConsumer) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := headwater.Consume(ctx, bus, "c", "numbers", c); !errors.Is(err, context.Canceled) {
			t.Errorf("the consumer ended with %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func acceptNumbers(context.Context, *headwater.Shard, numberBatch) error { return nil }

func execute(t *testing.T, bus *headwater.Bus, sql string) (err error) {
	for _, err = range bus.Query(t.Context(), sql) {
	}
	return err
}

func TestConsumerCheckpointing(t *testing.T) {
	first := func(_ context.Context, s *headwater.Shard, b numberBatch) error { return s.CheckpointAt(b[0].Position) }
	for name, test := range map[string]struct {
		consumer numberConsumer
		again    []int
	}{
		"each batch":    {numberConsumer{}, []int{3}},
		"at intervals":  {numberConsumer{Checkpoint: headwater.Every(time.Hour)}, []int{3}},
		"by hand":       {numberConsumer{Checkpoint: headwater.ByHand(), Process: first}, []int{1, 2, 3}},
		"by hand, none": {numberConsumer{Checkpoint: headwater.ByHand()}, []int{0, 1, 2, 3}},
		"never":         {numberConsumer{Checkpoint: headwater.Never()}, []int{0, 1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
				appendNumbers(t, bus, "numbers", 0, 3)
				expectConsumed(t, bus, test.consumer, 0, 1, 2)
				appendNumbers(t, bus, "numbers", 3, 4)
				expectConsumed(t, bus, test.consumer, test.again...)
			})
		})
	}
}

func TestConsumerCheckpointsWhileIdle(t *testing.T) {
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 3)
	followNumbers(t, bus, numberConsumer{Process: acceptNumbers, Checkpoint: headwater.Every(50 * time.Millisecond)})
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Kind == "consumer" && s.Read == 3 && s.Lag == 0 })
}

func TestConsumerRefusesCheckpointsOutOfRange(t *testing.T) {
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 4)
	expectConsumed(t, bus, numberConsumer{MaxRecords: 2, Process: func(_ context.Context, s *headwater.Shard, b numberBatch) error {
		for _, sequence := range []string{"4", "", "x", "-1", "SHARD_END", "99999999999999999999999", map[int]string{0: "2", 2: "0"}[b[0].Value]} {
			if s.CheckpointAt(headwater.Position{SequenceNumber: sequence}) == nil {
				t.Errorf("at %d, a checkpoint at %q was accepted", b[0].Value, sequence)
			}
		}
		return nil
	}}, 0, 1, 2, 3)
}

func TestAFailedBatchComesAgain(t *testing.T) {
	t.Parallel()
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 14)
	// More batches fail than Once would bear in a row, and none that succeeded is repeated.
	failed, starts := map[int]bool{}, 0
	expectConsumed(t, bus, numberConsumer{
		MaxRecords: 2, Checkpoint: headwater.Never(),
		Initialize: func(context.Context, *headwater.Shard) error { starts++; return nil },
		Process: func(_ context.Context, _ *headwater.Shard, b numberBatch) error {
			if failed[b[0].Value] {
				return nil
			}
			failed[b[0].Value] = true
			return errors.New("not now")
		},
	}, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)
	if starts != 1 {
		t.Errorf("it was initialized %d times", starts)
	}
}

func refuseThree(_ context.Context, _ *headwater.Shard, b numberBatch) error {
	if slices.ContainsFunc(b, func(d headwater.Delivery[int]) bool { return d.Value == 3 }) {
		return errors.New("not three")
	}
	return nil
}

func TestABatchThatKeepsFailingIsRejectedOnlyIfAsked(t *testing.T) {
	t.Parallel()
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 6)
	var reasons []headwater.ShutdownReason
	c := numberConsumer{MaxRecords: 2, Process: refuseThree, Checkpoint: headwater.Every(time.Hour)}
	c.Shutdown = func(_ context.Context, _ *headwater.Shard, why headwater.ShutdownReason) error {
		reasons = append(reasons, why)
		return nil
	}
	_, err := consumeOnce(t, bus, c)
	expectFailure(t, err, "the consumer c failed: shardId-000000000000: Process: not three")
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.State == "failed" && s.Lag == 4 && s.Rejects == 0 })
	if len(reasons) != 1 || reasons[0] != headwater.Stopped {
		t.Errorf("it was shut down for %v", reasons)
	}

	c.RejectFailures = true
	expectConsumed(t, bus, c, 2, 4, 5)
	if got := fmt.Sprint(rows(t, bus, "SELECT task + ': ' + reason + ': ' + position FROM REJECTS")); !strings.Contains(got, "c: Process: not three: topic numbers, partition 0, offset 3") {
		t.Errorf("REJECTS has %s", got)
	}
}

func TestARecordOfAnotherTypeIsRejectedOnce(t *testing.T) {
	bus := open(t, t.TempDir())
	_, err := bus.Append(t.Context(), "numbers", headwater.Event{Value: []byte("1")}, headwater.Event{Value: []byte(`"two"`)}, headwater.Event{Value: []byte("3")})
	must(t, err)
	for range 2 {
		expectConsumed(t, bus, numberConsumer{Checkpoint: headwater.Never()}, 1, 3)
	}
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Rejects == 1 })
}

func TestAPanicEndsItsConsumerAlone(t *testing.T) {
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 2)
	boom := func(context.Context, *headwater.Shard) error { panic("boom") }
	for hook, c := range map[string]numberConsumer{
		"Initialize": {Initialize: boom, Process: acceptNumbers},
		"Process":    {Process: func(ctx context.Context, s *headwater.Shard, _ numberBatch) error { return boom(ctx, s) }, RejectFailures: true},
		"an updater": {Process: acceptNumbers, Checkpoint: headwater.Never(), Updaters: []headwater.Updater{{Every: time.Millisecond, Update: boom}}},
		"Shutdown": {Process: acceptNumbers, Once: true, Checkpoint: headwater.Every(time.Hour),
			Shutdown: func(ctx context.Context, s *headwater.Shard, _ headwater.ShutdownReason) error { return boom(ctx, s) }},
	} {
		expectFailure(t, headwater.Consume(t.Context(), bus, "c", "numbers", c), "panic in "+hook+": boom")
		awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.State == "failed" && strings.Contains(s.LastError, hook) })
	}
	expectConsumed(t, bus, numberConsumer{}, 0, 1)
}

func TestNoTwoCallsOfAConsumerOverlap(t *testing.T) {
	bus := open(t, t.TempDir())
	must(t, execute(t, bus, "CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', partitions = 3, value_format = 'JSON', wrap_single_value = false)"))
	appendNumbers(t, bus, "numbers", 0, 60)
	var busy atomic.Bool
	var often, seldom, records atomic.Int64
	work := func(count *atomic.Int64) error {
		if busy.Swap(true) {
			t.Error("two calls overlap")
		}
		time.Sleep(200 * time.Microsecond)
		count.Add(1)
		busy.Store(false)
		return nil
	}
	stop := followNumbers(t, bus, numberConsumer{
		MaxRecords: 1,
		Process:    func(context.Context, *headwater.Shard, numberBatch) error { return work(&records) },
		Updaters: []headwater.Updater{
			{Every: time.Millisecond, Update: func(context.Context, *headwater.Shard) error { return work(&often) }},
			{Every: time.Hour, Update: func(context.Context, *headwater.Shard) error { return work(&seldom) }},
		},
	})
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Read == 60 && s.Lag == 0 && often.Load() > 70 })
	if stop(); records.Load() != 60 || seldom.Load() != 0 {
		t.Errorf("%d records, and %d calls of the hourly updater", records.Load(), seldom.Load())
	}
}

func TestConsumerLog(t *testing.T) {
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 0, 1)
	for level, want := range map[slog.Level]string{
		slog.LevelInfo:   `^time=\S+Z level=INFO msg=hello task=c shard=shardId-000000000000\ntime=\S+ level=ERROR msg=oh .*\n$`,
		slog.LevelError:  `^time=\S+ level=ERROR msg=oh .*\n$`,
		headwater.LogOff: `^$`,
	} {
		path := filepath.Join(t.TempDir(), "c.log")
		expectConsumed(t, bus, numberConsumer{LogFile: path, LogLevel: level, Checkpoint: headwater.Never(), Initialize: func(_ context.Context, s *headwater.Shard) error {
			s.Logger().Info("hello")
			s.Logger().Error("oh")
			return nil
		}}, 0)
		if text, _ := os.ReadFile(path); !regexp.MustCompile(want).Match(text) {
			t.Errorf("at %v the log has %q", level, text)
		}
	}
}

func TestConsumerOutlivesTheHolder(t *testing.T) {
	dir := t.TempDir()
	holder, guest := open(t, dir), open(t, dir)
	appendNumbers(t, guest, "numbers", 0, 2)
	followNumbers(t, guest, numberConsumer{Process: acceptNumbers})
	awaitConsumer(t, guest, func(s headwater.TaskStatus) bool { return s.Read == 2 && s.Lag == 0 })
	must(t, holder.Close())
	appendNumbers(t, open(t, dir), "numbers", 2, 5)
	awaitConsumer(t, guest, func(s headwater.TaskStatus) bool { return s.Read == 5 && s.Lag == 0 })
}

func TestConsumersOfOneNameSharePartitions(t *testing.T) {
	bus := open(t, t.TempDir())
	must(t, execute(t, bus, "CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', partitions = 4, value_format = 'JSON', wrap_single_value = false)"))
	var seen sync.Map
	var shards [2]atomic.Int64
	member := func(i int) numberConsumer {
		return numberConsumer{
			Initialize: func(context.Context, *headwater.Shard) error { shards[i].Add(1); return nil },
			Shutdown:   func(context.Context, *headwater.Shard, headwater.ShutdownReason) error { shards[i].Add(-1); return nil },
			Process: func(_ context.Context, _ *headwater.Shard, b numberBatch) error {
				for _, d := range b {
					seen.Store(d.Value, true)
				}
				return nil
			},
		}
	}
	stopFirst := followNumbers(t, bus, member(0))
	awaitConsumer(t, bus, func(headwater.TaskStatus) bool { return shards[0].Load() == 4 })
	followNumbers(t, bus, member(1))
	appendNumbers(t, bus, "numbers", 0, 50)
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return shards[0].Load() == 2 && shards[1].Load() == 2 && s.Lag == 0 })
	stopFirst()
	appendNumbers(t, bus, "numbers", 50, 100)
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return shards[1].Load() == 4 && s.Lag == 0 })
	for n := range 100 {
		if _, ok := seen.Load(n); !ok {
			t.Errorf("%d was not delivered", n)
		}
	}
}

func TestResetAConsumer(t *testing.T) {
	t.Parallel()
	asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
		reset := func(to string) error { return bus.Reset(t.Context(), "C", headwater.ResetOptions{To: to}) }
		appendNumbers(t, bus, "numbers", 0, 4)
		stop := followNumbers(t, bus, numberConsumer{Process: acceptNumbers})
		awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Read == 4 })
		expectFailure(t, reset("earliest"), "the consumer c is running")
		expectFailure(t, bus.Remove(t.Context(), "c"), "the consumer c is running")
		stop()

		for to, want := range map[string][]int{"Earliest": {0, 1, 2, 3}, "latest": nil, "0": {0, 1, 2, 3}, "3": {3}, "0:2": {2, 3}, "2027-01-31T00:00:01Z": {1, 2, 3}, "2028-01-01": nil} {
			must(t, reset(to))
			expectConsumed(t, bus, numberConsumer{}, want...)
		}
		for to, want := range map[string]string{"5": "ends at 4", "-1": "starts at offset 0", "1:0": "partitions 0 to 0", "soon": "is not earliest, latest"} {
			expectFailure(t, reset(to), want)
		}
		must(t, bus.Remove(t.Context(), "c"))
		expectFailure(t, bus.Remove(t.Context(), "c"), "there is no consumer")
		expectConsumed(t, bus, numberConsumer{}, 0, 1, 2, 3)
	})
}

func TestAConsumerSkipsNothingOfATopicThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	bus := open(t, t.TempDir())
	must(t, execute(t, bus, "CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', partitions = 1, value_format = 'JSON', wrap_single_value = false)"))
	appendNumbers(t, bus, "numbers", 0, 2)
	stop := followNumbers(t, bus, numberConsumer{Process: acceptNumbers})
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Read == 2 })
	expectFailure(t, execute(t, bus, "DROP STREAM numbers DELETE TOPIC"), "the consumer c is running")
	stop()
	must(t, execute(t, bus, "DROP STREAM numbers DELETE TOPIC"))
	appendNumbers(t, bus, "numbers", 5, 8)
	expectConsumed(t, bus, numberConsumer{}, 5, 6, 7)
}

func TestConsumeAFeed(t *testing.T) {
	feed := &feedtest.Feed{Records: slices.Concat(feedtest.Aggregate("99", "0", "1", "2"), feedtest.Aggregate("100", "3"))}
	var why headwater.ShutdownReason
	c := numberConsumer{From: feed, Checkpoint: headwater.ByHand()}
	c.Process = func(_ context.Context, s *headwater.Shard, b numberBatch) error { return s.CheckpointAt(b[1].Position) }
	c.Shutdown = func(_ context.Context, _ *headwater.Shard, reason headwater.ShutdownReason) error {
		why = reason
		return nil
	}
	expectConsumed(t, nil, c, 0, 1, 2, 3)

	// It resumes inside the aggregate, and the shard's end is saved whatever the hooks do.
	feed.Ended, c.Process = true, nil
	if expectConsumed(t, nil, c, 2, 3); why != headwater.ShardEnded || feed.Start().Sequence != consume.ShardEnd {
		t.Errorf("it ended with %v at %v", why, feed.Start())
	}

	feed = &feedtest.Feed{Records: feedtest.Aggregate("1", "0")}
	feed.Lose()
	c.From, c.Checkpoint = feed, headwater.EachBatch()
	if _, err := consumeOnce(t, nil, c); !errors.Is(err, headwater.ErrShardLost) || why != headwater.ShardLost {
		t.Errorf("without its lease it ended with %v and %v", why, err)
	}

	c.From = &feedtest.Feed{Records: feedtest.Aggregate("1", "x", "1")}
	_, err := consumeOnce(t, nil, c)
	expectFailure(t, err, "give the consumer a Bus")
	bus := open(t, t.TempDir())
	if expectConsumed(t, bus, c, 1); len(rows(t, bus, "SELECT * FROM REJECTS WHERE record = 'x'")) != 1 {
		t.Error("REJECTS lacks the record")
	}
}

func TestBatchesAreFullAcrossTheStoresBlocks(t *testing.T) {
	bus := open(t, t.TempDir())
	var want []int
	for n := range 70 {
		if want = append(want, n); n%7 == 0 {
			appendNumbers(t, bus, "numbers", n, n+7)
		}
	}
	// The second run starts from a checkpoint inside a block.
	refuse := headwater.Permanent(errors.New("enough"))
	got, err := consumeOnce(t, bus, numberConsumer{MaxRecords: 10, Process: func(_ context.Context, _ *headwater.Shard, b numberBatch) error {
		return map[int]error{30: refuse}[b[0].Value]
	}})
	if !errors.Is(err, refuse) || !slices.Equal(got, want[:30]) {
		t.Fatalf("consumed %v, and ended with %v", got, err)
	}
	expectConsumed(t, bus, numberConsumer{MaxRecords: 10, Process: func(_ context.Context, _ *headwater.Shard, b numberBatch) error {
		if len(b) != 10 {
			t.Errorf("a batch has %d records", len(b))
		}
		return nil
	}}, want[30:]...)
}

func TestProcessCanRejectARecord(t *testing.T) {
	bus := open(t, t.TempDir())
	appendNumbers(t, bus, "numbers", 1, 6)
	expectConsumed(t, bus, numberConsumer{Process: func(ctx context.Context, s *headwater.Shard, b numberBatch) error {
		return headwater.Reject(refuseThree(ctx, s, b))
	}}, 1, 2, 4, 5)
	awaitConsumer(t, bus, func(s headwater.TaskStatus) bool { return s.Rejects == 1 && s.Lag == 0 })
}

func TestAnEnricherGoesBackOnlyIfToldTo(t *testing.T) {
	bus := open(t, t.TempDir())
	enrich := func() error {
		return headwater.Enrich(t.Context(), bus, "e", "numbers", "copies", func(_ context.Context, n int) ([]int, error) { return []int{n}, nil }, headwater.Once)
	}
	reset := func(to string, repeat bool) error {
		return bus.Reset(t.Context(), "e", headwater.ResetOptions{To: to, Repeat: repeat})
	}
	must(t, execute(t, bus, "CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', partitions = 1, value_format = 'JSON', wrap_single_value = false)"))
	appendNumbers(t, bus, "numbers", 0, 2)
	must(t, enrich())
	for _, to := range []string{"earliest", "1", "2027-01-31"} {
		expectFailure(t, reset(to, false), "add --repeat")
	}
	must(t, reset("1", true))
	must(t, enrich())

	// In a topic that is made again, it skips nothing and repeats nothing unasked.
	must(t, execute(t, bus, "DROP STREAM numbers DELETE TOPIC"))
	appendNumbers(t, bus, "numbers", 5, 8)
	expectFailure(t, enrich(), "the enricher e has lost its place")
	must(t, reset("earliest", false))
	must(t, enrich())
	var copies string
	for r, err := range bus.Read(t.Context(), "copies", headwater.ReadOptions{}) {
		must(t, err)
		copies += string(r.Value)
	}
	if copies != "011567" {
		t.Errorf("it wrote %s", copies)
	}
}
