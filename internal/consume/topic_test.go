package consume_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
	"github.com/headwater-stream/headwater/internal/task"
)

var owner = store.Owner{Task: "c"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withRecords returns a store whose topic "t" has five records.
func withRecords(t *testing.T) store.Store {
	s, err := embedded.Open(t.TempDir(), embedded.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	must(t, s.CreateTopic(t.Context(), store.Topic{Name: "t", Partitions: 1}))
	records := store.Records{Values: column.New(column.Bytes, 5), Times: make([]int64, 5)}
	for range 5 {
		records.Values.AppendBytes([]byte("x"))
	}
	_, err = s.Append(t.Context(), store.Append{To: store.Partition{Topic: "t"}, Records: records}).Wait(t.Context())
	must(t, err)
	return s
}

// saver checkpoints after each batch, after calling before.
type saver struct {
	*consume.Session
	before func()
	events *[]string
}

func (s saver) Process(_ context.Context, b consume.Batch) error {
	s.before()
	event := b.Records[0].Sequence + "-" + s.Delivered().Sequence
	if errors.Is(s.Checkpoint(s.Delivered()), consume.ErrLost) {
		event += " refused"
	}
	*s.events = append(*s.events, event)
	return nil
}

func (s saver) End(_ context.Context, why consume.Reason) error {
	*s.events = append(*s.events, string(why))
	return nil
}

func (saver) Between(context.Context, <-chan struct{}) error { return nil }
func (saver) Close()                                         {}

func runOnce(t *testing.T, s store.Store, before func()) (string, error) {
	var events []string
	err := consume.RunPartition(t.Context(), consume.Config{
		Name: "c", Once: true, Logger: slog.New(slog.DiscardHandler),
		Start: func(_ context.Context, s *consume.Session) (consume.Processor, error) {
			return saver{s, before, &events}, nil
		},
	}, s, "t", owner)
	return strings.Join(events, ", "), err
}

func TestTheCheckpointOfAnOwnerThatLostItsPartitionIsRefused(t *testing.T) {
	s, taken := withRecords(t), false
	events, err := runOnce(t, s, func() {
		if !taken {
			taken = true
			must(t, task.SetPlace(t.Context(), s, owner, task.Place{{2}}))
		}
	})
	if must(t, err); events != "0-4 refused, lost, 2-4, stopped" {
		t.Error(events)
	}
}

// reshaped has other bounds, as after retention or the marker of a transaction.
type reshaped struct {
	store.Store
	span store.Span
}

func (s reshaped) Bounds(context.Context, string) ([]store.Span, error) {
	return []store.Span{s.span}, nil
}

func (s reshaped) Read(ctx context.Context, p store.Partition, span store.Span) iter.Seq2[store.Block, error] {
	return func(yield func(store.Block, error) bool) {
		for block, err := range s.Store.Read(ctx, p, store.Span{Start: min(span.Start, 5), End: 5}) {
			if !yield(block, err) {
				return
			}
		}
		yield(store.Block{Next: span.End, Load: func() (store.Records, error) { return store.Records{}, nil }}, nil)
	}
}

func TestACheckpointOutsideThePartitionIsAnError(t *testing.T) {
	s := reshaped{withRecords(t), store.Span{Start: 3, End: 5}}
	if events, err := runOnce(t, s, func() {}); err != nil || events != "3-4, stopped" {
		t.Errorf("a new consumer got %s, and %v", events, err)
	}
	for place, want := range map[store.Offset]string{0: "offset 0 to 2 were removed", 2: "offset 2 to 2 were removed", 6: "made again or cut short"} {
		must(t, task.SetPlace(t.Context(), s, owner, task.Place{{place}}))
		if events, err := runOnce(t, s, func() {}); err == nil || !strings.Contains(err.Error(), want) || events != "stopped" {
			t.Errorf("at %d: %s, and %v", place, events, err)
		}
	}
}

func TestOffsetsWithoutRecordsLeaveNoLag(t *testing.T) {
	s := withRecords(t)
	for _, end := range []store.Offset{6, 8} {
		_, err := runOnce(t, reshaped{s, store.Span{End: end}}, func() {})
		must(t, err)
		state, err := s.Peek(t.Context(), owner)
		must(t, err)
		if place, err := task.LoadPlace(t.Context(), state); err != nil || place[0][0] != end {
			t.Errorf("the place is %v, not %d: %v", place, end, err)
		}
	}
}
