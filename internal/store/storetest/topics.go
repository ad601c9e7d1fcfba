package storetest

import (
	"context"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
)

var topicTests = []test{
	{"ATopicMadeAgainIsAnotherIncarnation", func(f *fixture) {
		incarnation := func() string {
			text, err := f.store.Incarnation(f.ctx, "t")
			f.ok(err)
			return text
		}
		f.create("t", 1)
		first := incarnation()
		f.reopen()
		f.equal("the incarnation after reopening", incarnation(), first)
		f.ok(f.store.DeleteTopic(f.ctx, "t"))
		_, err := f.store.Incarnation(f.ctx, "t")
		f.fails("the incarnation of a deleted topic", err, store.ErrNoTopic)
		f.create("t", 1)
		f.equal("whether it is the same", incarnation() == first, false)
	}},

	{"TrimmingSparesLaterRecordsAndAllIDs", func(f *fixture) {
		p, id := f.create("t", 1), []store.ID{store.NewID([]byte("first"))}
		f.append(store.Append{To: p, Records: pack(record{value: []byte("old")}), IDs: id})
		kept := f.append(store.Append{To: p, Records: pack(record{value: []byte("new")})})[0].Span
		f.store.Trim(f.ctx, map[store.Partition]store.Offset{p: kept.Start})
		f.reopen()
		f.equal("whether the bounds still have the record", f.bounds(p).Start <= kept.Start, true)
		f.equal("what is kept", valuesOf(f.read(p, kept)), []string{"new"})
		known, err := f.store.Known(f.ctx, "t", id)
		f.ok(err)
		f.equal("whether the id is known", known, []bool{true})
	}},

	{"TopicsAreListedByName", func(f *fixture) {
		want := []store.Topic{
			{Name: "Orders", Partitions: 2}, {Name: "a.b-c_9", Partitions: 1, Compact: true},
			{Name: "orders", Partitions: 3}, {Name: strings.Repeat("z", 249), Partitions: 1},
		}
		for _, i := range []int{2, 0, 3, 1} {
			f.ok(f.store.CreateTopic(f.ctx, want[i]))
		}
		f.fails("creating again", f.store.CreateTopic(f.ctx, want[0]), store.ErrTopicExists)
		for range 2 {
			topics, err := f.store.Topics(f.ctx)
			f.ok(err)
			f.equal("topics", topics, want)
			spans, err := f.store.Bounds(f.ctx, "orders")
			f.ok(err)
			f.equal("partitions", len(spans), 3)
			f.equal("the end of an empty partition", spans[2].End, spans[2].Start)
			f.reopen()
		}
	}},

	{"BadTopicsAreRefused", func(f *fixture) {
		for _, t := range []store.Topic{
			{Name: "", Partitions: 1}, {Name: "..", Partitions: 1}, {Name: "a/b", Partitions: 1},
			{Name: strings.Repeat("z", 250), Partitions: 1}, {Name: "none"}, {Name: "negative", Partitions: -1},
		} {
			if f.store.CreateTopic(f.ctx, t) == nil {
				f.Errorf("created %+v", t)
			}
		}
		f.fails("too many partitions", f.store.CreateTopic(f.ctx, store.Topic{Name: "t", Partitions: store.MaxPartitions + 1}), store.ErrTooLarge)
		topics, err := f.store.Topics(f.ctx)
		f.ok(err)
		f.equal("topics", len(topics), 0)
	}},

	{"MissingTopicsAreReported", func(f *fixture) {
		f.create("t", 2)
		_, err := f.store.Bounds(f.ctx, "missing")
		f.fails("Bounds", err, store.ErrNoTopic)
		_, err = f.store.Known(f.ctx, "missing", IDs("a"))
		f.fails("Known", err, store.ErrNoTopic)
		f.fails("DeleteTopic", f.store.DeleteTopic(f.ctx, "missing"), store.ErrNoTopic)
		for _, p := range []store.Partition{{Topic: "missing"}, {Topic: "t", Index: 2}, {Topic: "t", Index: -1}} {
			f.fails("Append", f.errorOf(f.store.Append(f.ctx, Texts(p, "a"))), store.ErrNoTopic)
			f.fails("Read", f.readError(p, store.Span{End: 1}), store.ErrNoTopic)
			f.fails("Wait", f.store.Wait(f.ctx, map[store.Partition]store.Offset{p: 0}), store.ErrNoTopic)
			_, err = f.store.OffsetAt(f.ctx, p, 0)
			f.fails("OffsetAt", err, store.ErrNoTopic)
		}
	}},

	{"DeletionRemovesRecordsAndIDs", func(f *fixture) {
		p, other := f.create("t", 1), f.create("other", 1)
		f.append(Events(p, "a", "b"), Events(other, "a"))
		f.ok(f.store.DeleteTopic(f.ctx, "t"))
		f.fails("Append", f.errorOf(f.store.Append(f.ctx, Texts(p, "c"))), store.ErrNoTopic)
		f.create("t", 2)
		f.append(Events(p, "b"))
		for range 2 {
			f.equal("the new topic", f.values(p), []string{"b"})
			f.equal("its ids", f.known("t", "a", "b"), []bool{false, true})
			f.equal("the other topic", f.values(other), []string{"a"})
			f.reopen()
		}
		f.ok(f.store.DeleteTopic(f.ctx, "t"))
		f.reopen()
		_, err := f.store.Bounds(f.ctx, "t")
		f.fails("Bounds after reopening", err, store.ErrNoTopic)
	}},

	{"WaitEndsWithARecord", func(f *fixture) {
		p, other := f.create("t", 2), f.create("other", 1)
		second := store.Partition{Topic: "t", Index: 1}
		f.append(Texts(second, "old"))
		f.ok(f.store.Wait(f.ctx, map[store.Partition]store.Offset{second: f.bounds(second).Start}))

		end := f.bounds(second).End
		done := f.startWait(f.ctx, other, second)
		f.append(Texts(p, "elsewhere"))
		f.stillWaiting(done)
		pending := f.store.Append(f.ctx, Texts(second, "new"))
		f.ok(<-done)
		f.equal("what was waited for", valuesOf(f.read(second, store.Span{Start: end, End: f.bounds(second).End})), []string{"new"})
		f.wait(pending)
	}},

	{"WaitEndsWithoutARecord", func(f *fixture) {
		p, doomed := f.create("t", 1), f.create("doomed", 1)
		ctx, cancel := context.WithCancel(f.ctx)
		cancelled, deleted, closed := f.startWait(ctx, p), f.startWait(f.ctx, p, doomed), f.startWait(f.ctx, p)
		f.stillWaiting(cancelled)
		cancel()
		f.fails("cancelling", <-cancelled, context.Canceled)
		f.ok(f.store.DeleteTopic(f.ctx, "doomed"))
		f.fails("deleting", <-deleted, store.ErrNoTopic)
		f.close()
		f.fails("closing", <-closed, store.ErrClosed)
	}},

	{"CloseFinishesCommitsAndRefusesCalls", func(f *fixture) {
		p, l, s := f.create("t", 1), f.claim(worker), f.store
		var pending []*store.Pending
		values := Numbered("v", 0, 50)
		for _, v := range values {
			pending = append(pending, l.Commit(f.ctx, setting("last", v, Texts(p, v))))
		}
		f.close()
		for _, commit := range pending {
			f.wait(commit)
		}
		_, topics := s.Topics(f.ctx)
		_, bounds := s.Bounds(f.ctx, "t")
		_, known := s.Known(f.ctx, "t", IDs("a"))
		_, offset := s.OffsetAt(f.ctx, p, 0)
		_, claim := s.Claim(f.ctx, worker)
		_, view := s.View(f.ctx, worker)
		_, get := l.Get(f.ctx, []byte("last"))
		for call, err := range map[string]error{
			"Topics": topics, "Bounds": bounds, "Known": known, "OffsetAt": offset, "Claim": claim, "View": view, "Get": get,
			"CreateTopic": s.CreateTopic(f.ctx, store.Topic{Name: "u", Partitions: 1}), "DeleteTopic": s.DeleteTopic(f.ctx, "t"),
			"DropState": s.DropState(f.ctx, "worker"), "Append": f.errorOf(s.Append(f.ctx, Texts(p, "late"))),
			"Commit": f.errorOf(l.Commit(f.ctx, setting("last", "late"))),
		} {
			f.fails(call, err, store.ErrClosed)
		}
		l.Release()
		f.reopen()
		f.equal("records", f.values(p), values)
		f.equal("state", f.state(worker), []string{"last=v49"})
	}},
}

// startWait waits in the background for any of the partitions to grow.
func (f *fixture) startWait(ctx context.Context, partitions ...store.Partition) <-chan error {
	after := map[store.Partition]store.Offset{}
	for _, p := range partitions {
		after[p] = f.bounds(p).End
	}
	done, s := make(chan error, 1), f.store
	go func() { done <- s.Wait(ctx, after) }()
	return done
}

// stillWaiting gives a wrong return some time to show. A slow machine cannot fail it.
func (f *fixture) stillWaiting(done <-chan error) {
	f.Helper()
	select {
	case err := <-done:
		f.Fatalf("Wait returned too soon: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
}
