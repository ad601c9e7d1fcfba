//go:build integration

package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/kafka"
)

var owner = store.Owner{Task: "task"}

// service is a deployment of one test's own. Its helpers stop the test at any error.
type service struct {
	testing.TB
	ctx     context.Context
	options kafka.Options
}

func newService(t testing.TB) *service {
	if t, isTest := t.(*testing.T); isTest {
		t.Parallel()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	return &service{t, ctx, kafka.Options{Brokers: strings.Split(env(t, "TEST_KAFKA_BROKERS"), ","), ServiceID: unique()}}
}

func (v *service) worker() *kafka.Store { return v.workerIn(v.TempDir()) }

func (v *service) workerIn(dir string) *kafka.Store {
	v.Helper()
	options := v.options
	options.Dir = dir
	s, err := kafka.Open(v.ctx, options)
	ok(v, err)
	v.Cleanup(func() { ok(v, s.Close()) })
	return s
}

// client is some other program's.
func (v *service) client(opts ...kgo.Opt) *kgo.Client {
	v.Helper()
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(v.options.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	ok(v, err)
	v.Cleanup(c.Close)
	return c
}

func (v *service) produce(c *kgo.Client, topic string, values ...string) {
	v.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	ok(v, c.ProduceSync(v.ctx, records...).FirstErr())
}

func (v *service) configure(kind kmsg.ConfigResourceType, name string, pairs ...string) {
	v.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for i := 0; i < len(pairs); i += 2 {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pairs[i], Value: &pairs[i+1]})
	}
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(v.ctx, v.client())
	ok(v, err)
	ok(v, kerr.ErrorForCode(resp.Resources[0].ErrorCode))
}

// trim deletes a topic's first records, as retention would. It waits for a new setting that allows it.
func (v *service) trim(topic string, before store.Offset) {
	v.Helper()
	c, req := v.client(), kmsg.NewPtrDeleteRecordsRequest()
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: int64(before)}}}}
	v.eventually("records are deleted", func() bool {
		resp, err := req.RequestWith(v.ctx, c)
		return err == nil && resp.Topics[0].Partitions[0].ErrorCode == 0
	})
}

func (v *service) eventually(what string, holds func() bool) {
	v.Helper()
	for !holds() {
		if v.ctx.Err() != nil {
			v.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (v *service) create(s store.Store, partitions int) store.Partition {
	v.Helper()
	p := store.Partition{Topic: unique()}
	ok(v, s.CreateTopic(v.ctx, store.Topic{Name: p.Topic, Partitions: partitions}))
	return p
}

func (v *service) wait(p *store.Pending) []store.Receipt {
	v.Helper()
	receipts, err := p.Wait(v.ctx)
	ok(v, err)
	return receipts
}

func (v *service) errorOf(p *store.Pending) error {
	_, err := p.Wait(v.ctx)
	return err
}

func (v *service) claim(s store.Store, o store.Owner) store.Lease {
	v.Helper()
	l, err := s.Claim(v.ctx, o)
	ok(v, err)
	return l
}

func (v *service) bounds(s store.Store, p store.Partition) store.Span {
	v.Helper()
	spans, err := s.Bounds(v.ctx, p.Topic)
	ok(v, err)
	return spans[p.Index]
}

// read returns the records of a span, each in a batch of its own.
func (v *service) read(s store.Store, p store.Partition, span store.Span) (all []store.Records, _ error) {
	next := span.Start
	for block, err := range s.Read(v.ctx, p, span) {
		if err != nil {
			return nil, err
		}
		records, err := block.Load()
		if err != nil {
			return nil, err
		}
		for i := range records.Len() {
			all = append(all, records.Slice(i, i+1))
		}
		next = block.Next
	}
	v.equal("the end of the last block", next, span.End)
	return all, nil
}

func (v *service) records(s store.Store, p store.Partition) []store.Records {
	v.Helper()
	all, err := v.read(s, p, v.bounds(s, p))
	ok(v, err)
	return all
}

func (v *service) values(s store.Store, p store.Partition) (values []string) {
	v.Helper()
	for _, r := range v.records(s, p) {
		values = append(values, r.Values.Text(0))
	}
	return values
}

func (v *service) entries(state store.State) map[string]string {
	v.Helper()
	entries := map[string]string{}
	for e, err := range state.Scan(v.ctx, store.Range{}) {
		ok(v, err)
		entries[string(e.Key)] = string(e.Value)
	}
	return entries
}

func (v *service) state(s store.Store, o store.Owner) map[string]string {
	v.Helper()
	view, err := s.View(v.ctx, o)
	ok(v, err)
	defer view.Close()
	return v.entries(view)
}

func (v *service) equal(what string, got, want any) {
	v.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		v.Fatalf("%s:\n got %.1000q\nwant %.1000q", what, g, w)
	}
}

// fails checks an error's kind, unless that is nil, and its words.
func (v *service) fails(err, kind error, words ...string) {
	v.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		v.Fatalf("got error %v, want %v with %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			v.Fatalf("the error lacks %q: %v", word, err)
		}
	}
}

func setting(key, value string, appends ...store.Append) *store.Commit {
	c := &store.Commit{Appends: appends}
	c.State.Set([]byte(key), []byte(value))
	return c
}
