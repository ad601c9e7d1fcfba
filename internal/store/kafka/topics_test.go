//go:build integration

package kafka_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/storetest"
)

func TestOtherClientsRecordsAreRead(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p := v.create(s, 1)
	var want []string
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		values := storetest.Numbered(strings.Repeat("v", 200), 3000*i, 3000*(i+1))
		v.produce(v.client(kgo.ProducerBatchCompression(codec)), p.Topic, values...)
		want = append(want, values...)
	}
	v.equal("values", v.values(s, p), want)

	v.trim(p.Topic, 4000)
	v.equal("bounds", v.bounds(s, p), store.Span{Start: 4000, End: 15000})
	v.equal("what retention left", v.values(s, p), want[4000:])
	_, err := v.read(s, p, store.Span{Start: 3999, End: 15000})
	v.fails(err, store.ErrOutOfRange, p.Topic, "retention")
}

func TestTheBrokersTimeWinsWhereItSetsOne(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p := v.create(s, 1)
	v.configure(kmsg.ConfigResourceTypeTopic, p.Topic, "message.timestamp.type", "LogAppendTime")
	v.eventually("records have the broker's time", func() bool {
		a := storetest.Texts(p, "a", "b")
		a.Records.Times[1] = 1e6
		records, err := v.read(s, p, v.wait(s.Append(v.ctx, a))[0].Span)
		ok(t, err)
		return records[0].Times[0] > 1e12 && records[0].Times[0] == records[1].Times[0]
	})
}

func TestOtherClientsReadOurRecords(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p := v.create(s, 1)
	values := storetest.Numbered(strings.Repeat("v", 300), 0, 10_000)
	a := storetest.Texts(p, values...)
	a.Records.Keys, a.Records.Sources, a.Records.Headers = a.Records.Values, store.Sources{{Name: "a.csv"}}, make([][]store.Header, len(values))
	for i := range values {
		a.Records.Times[i], a.Records.Headers[i] = int64(1e12-i), []store.Header{{Key: "h", Value: []byte("v")}}
	}
	v.wait(s.Append(v.ctx, a))
	c := v.client(kgo.ConsumeTopics(p.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for i := 0; i < len(values); {
		fetches := c.PollFetches(v.ctx)
		ok(t, fetches.Err())
		for _, r := range fetches.Records() {
			v.equal("a record", fmt.Sprintf("%s %s %d %s", r.Key, r.Value, r.Timestamp.UnixMilli(), r.Headers),
				fmt.Sprintf("%s %[1]s %d [{h v} {headwater.source a.csv}]", values[i], int64(1e12-i)))
			i++
		}
	}
}

func TestOnlyCommittedRecordsAreSeen(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p := v.create(s, 1)
	first, second := v.client(kgo.TransactionalID(unique())), v.client(kgo.TransactionalID(unique()))
	begin := func(c *kgo.Client, values ...string) {
		ok(t, c.BeginTransaction())
		v.produce(c, p.Topic, values...)
	}
	begin(first, "aborted")
	begin(second, "committed")
	v.produce(first, p.Topic, "aborted too")
	ok(t, second.EndTransaction(v.ctx, kgo.TryCommit))
	v.equal("bounds behind an open transaction", v.bounds(s, p), store.Span{})

	pending, woken := s.Append(v.ctx, storetest.Texts(p, "ours")), make(chan error, 1)
	go func() { woken <- s.Wait(v.ctx, map[store.Partition]store.Offset{p: 0}) }()
	select {
	case <-pending.Done():
		t.Fatal("an append ended before readers could see it")
	case err := <-woken:
		t.Fatalf("Wait returned behind an open transaction: %v", err)
	case <-time.After(300 * time.Millisecond):
	}
	ok(t, first.EndTransaction(v.ctx, kgo.TryAbort))
	v.wait(pending)
	ok(t, <-woken)

	begin(first, "committed later")
	ok(t, first.EndTransaction(v.ctx, kgo.TryCommit))
	begin(first, "aborted last")
	ok(t, first.EndTransaction(v.ctx, kgo.TryAbort))
	v.eventually("all 6 records and 5 markers are stable", func() bool { return v.bounds(s, p).End == 11 })
	all := v.records(s, p)
	v.equal("values", v.values(s, p), []string{"committed", "ours", "committed later"})
	for start := range store.Offset(11) {
		for end := start; end <= 11; end++ {
			got, err := v.read(s, p, store.Span{Start: start, End: end})
			ok(t, err)
			want := slices.DeleteFunc(slices.Clone(all), func(r store.Records) bool { return r.Offsets[0] < start || r.Offsets[0] >= end })
			v.equal(fmt.Sprint("records from ", start, " to ", end), len(got), len(want))
		}
	}
	at, err := s.OffsetAt(v.ctx, p, 1)
	ok(t, err)
	v.equal("the offset at a time that an aborted record has reached", at, all[0].Offsets[0])
}

func TestAnyTimeKeyAndHeaderIsKept(t *testing.T) {
	v := newService(t)
	s := v.worker()
	for _, compact := range []bool{false, true} {
		p := store.Partition{Topic: unique()}
		ok(t, s.CreateTopic(v.ctx, store.Topic{Name: p.Topic, Partitions: 1, Compact: compact}))
		a := storetest.Texts(p, storetest.Numbered("", 0, 7)...)
		a.Records.Times = []int64{math.MinInt64, -1e12, -1, 0, 1, 253402300799000, math.MaxInt64}
		headers := []store.Header{{Key: "headwater.source", Value: []byte("mine")}, {Key: "headwater.pointer"}, {Key: "headwater.user.x"}}
		a.Records.Headers = slices.Repeat([][]store.Header{headers}, 7)
		v.wait(s.Append(v.ctx, a))
		all := v.records(s, p)
		v.equal("records", len(all), 7)
		for i, r := range all {
			v.equal("a record", []any{r.Times[0], r.Keys == nil, r.Headers[0], len(r.Sources)}, []any{a.Records.Times[i], true, headers, 0})
			at, err := s.OffsetAt(v.ctx, p, r.Times[0])
			ok(t, err)
			v.equal(fmt.Sprint("the offset at ", r.Times[0]), at, r.Offsets[0])
		}
	}
}

func TestOurOwnTopicsAreHiddenAndNoneIsMadeByAccident(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p, missing := v.create(s, 1), store.Partition{Topic: unique()}
	v.wait(v.claim(s, owner).Commit(v.ctx, setting("k", "v", storetest.Events(p, "a"))))
	v.fails(v.errorOf(s.Append(v.ctx, storetest.Texts(missing, "a"))), store.ErrNoTopic, missing.Topic)
	v.fails(s.CreateTopic(v.ctx, store.Topic{Name: "_headwater-mine", Partitions: 1}), nil, "Headwater's own")
	topics, err := s.Topics(v.ctx)
	ok(t, err)
	for _, topic := range topics {
		if strings.HasPrefix(topic.Name, "_headwater-") || strings.HasPrefix(topic.Name, "__") || topic.Name == missing.Topic {
			t.Errorf("topic %s is listed", topic.Name)
		}
	}
}

func TestATopicMadeAnewElsewhere(t *testing.T) {
	v := newService(t)
	a, b := v.worker(), v.worker()
	p := v.create(a, 1)
	for round := range 3 {
		v.wait(b.Append(v.ctx, storetest.Events(p, "x"), storetest.Texts(p, "y")))
		v.equal("values", v.values(a, p), []string{"x", "y"})
		woken, end := make(chan error, 1), v.bounds(b, p).End
		ctx, cancel := context.WithCancel(v.ctx)
		go func() { woken <- b.Wait(ctx, map[store.Partition]store.Offset{p: end}) }()
		ok(t, a.DeleteTopic(v.ctx, p.Topic))
		if round == 0 {
			v.fails(<-woken, store.ErrNoTopic)
		}
		cancel()
		ok(t, a.CreateTopic(v.ctx, store.Topic{Name: p.Topic, Partitions: round + 2}))
	}
	spans, err := b.Bounds(v.ctx, p.Topic)
	ok(t, err)
	v.equal("partitions", len(spans), 4)
}

func TestLargeRecords(t *testing.T) {
	v := newService(t)
	bare, bucket := v.worker(), &memoryBucket{}
	v.options.Bucket = bucket
	s, large := v.worker(), strings.Repeat("x", 20<<20)
	p := v.create(s, 1)

	err := v.errorOf(v.claim(bare, owner).Commit(v.ctx, setting("cursor", "past", storetest.Events(p, "small", large))))
	v.fails(err, store.ErrTooLarge, "20971520 bytes", p.Topic, "1048588", "bucket", "max.message.bytes")
	v.equal("what a refused record left", []any{v.values(s, p), v.state(s, owner)}, "[[] map[]]")
	keyed := storetest.Texts(p, large)
	keyed.Records.Keys = keyed.Records.Values.Slice(0, 1)
	keyed.Records.Values = storetest.Texts(p, "v").Records.Values
	v.fails(v.errorOf(s.Append(v.ctx, keyed)), store.ErrTooLarge, "key")

	v.wait(s.Append(v.ctx, storetest.Events(p, "small", large, "last")))
	if !slices.Equal(v.values(s, p), []string{"small", large, "last"}) {
		t.Fatal("a large record changed on its round trip")
	}
	size := 0
	for block, err := range s.Read(v.ctx, p, v.bounds(s, p)) {
		ok(t, err)
		size += block.Bytes
	}
	v.equal("whether blocks count the value in the bucket", size > len(large), true)
	_, err = v.read(bare, p, v.bounds(s, p))
	v.fails(err, nil, "offset 1", "bucket")
	for name := range bucket.objects.Range {
		bucket.objects.Store(name, []byte("changed"))
	}
	_, err = v.read(s, p, v.bounds(s, p))
	v.fails(err, store.ErrCorrupt, "checksum")

	// The other remedy, at the very edge.
	const limit = 3 << 20
	other := v.create(s, 1)
	edge := storetest.Texts(other, "before", large[:limit-93], "after")
	v.fails(v.errorOf(bare.Append(v.ctx, edge)), store.ErrTooLarge)
	v.configure(kmsg.ConfigResourceTypeTopic, other.Topic, "max.message.bytes", fmt.Sprint(limit), "compression.type", "uncompressed")
	v.eventually("the record fits", func() bool { return v.errorOf(bare.Append(v.ctx, edge)) == nil })
	v.fails(v.errorOf(bare.Append(v.ctx, storetest.Texts(other, large[:limit-92]))), store.ErrTooLarge)
	v.equal("records", len(v.values(bare, other)), 3)
}

func TestServicesHaveTheirOwnSystemTopics(t *testing.T) {
	first := newService(t)
	second := &service{t, first.ctx, first.options}
	second.options.ServiceID += "-more" // One id starts with the other.
	p, incarnations := store.Partition{Topic: "_headwater_rejects"}, map[string]bool{}
	workers := map[*service]store.Store{first: first.worker(), second: second.worker()}
	for v, s := range workers {
		ok(t, s.CreateTopic(v.ctx, store.Topic{Name: p.Topic, Partitions: 1}))
		values := column.New(column.Bytes, 1)
		values.AppendText(v.options.ServiceID)
		v.wait(s.Append(v.ctx, store.Append{To: p, Records: store.Records{Values: values, Times: []int64{1}}, IDs: []store.ID{{1}}}))
	}
	for v, s := range workers {
		v.equal("its records", v.values(s, p), []string{v.options.ServiceID})
		topics, err := s.Topics(v.ctx)
		ok(t, err)
		topics = slices.DeleteFunc(topics, func(t store.Topic) bool { return !strings.HasPrefix(t.Name, "_headwater") })
		v.equal("its system topics", topics, []store.Topic{{Name: p.Topic, Partitions: 1}})
		incarnation, err := s.Incarnation(v.ctx, p.Topic)
		ok(t, err)
		incarnations[incarnation] = true
	}
	first.equal("the incarnations", len(incarnations), 2)

	end := first.bounds(workers[first], p).End
	workers[first].Trim(first.ctx, map[store.Partition]store.Offset{p: end})
	first.equal("the bounds after a trim", first.bounds(workers[first], p), store.Span{Start: end, End: end})
	ok(t, workers[first].DeleteTopic(first.ctx, p.Topic))
	second.equal("the other's records", second.values(workers[second], p), []string{second.options.ServiceID})
}

func TestOnlyTheLatestTasksAreMirrored(t *testing.T) {
	v := newService(t)
	s := v.worker()
	p := v.create(s, 1)
	groups := func() (names []string) {
		listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(v.ctx, v.client())
		ok(t, err)
		for _, g := range listed.Groups {
			if name, ours := strings.CutPrefix(g.Group, "_headwater-"+v.options.ServiceID+"-place:"); ours {
				names = append(names, name)
			}
		}
		return slices.Sorted(slices.Values(names))
	}
	type places = map[string]map[store.Partition]store.Offset
	ok(t, s.MirrorPlaces(v.ctx, places{"kept": {p: 0}, "dropped é": {p: 0}}))
	v.equal("the groups", groups(), []string{"dropped é", "kept"})
	ok(t, s.MirrorPlaces(v.ctx, places{"kept": {p: 0}}))
	v.equal("the groups", groups(), []string{"kept"})
}
