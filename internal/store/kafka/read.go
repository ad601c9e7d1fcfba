package kafka

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

const (
	// fetchBytes is what one request asks for. A read holds two answers.
	fetchBytes = 2 << 20
	// bytesPerOffset keeps a short read from fetching much that lies beyond it.
	bytesPerOffset = 4 << 10
	// blockBytes is the size at which a block takes no more batches.
	blockBytes = 256 << 10
	fetchWait  = 500 * time.Millisecond
)

type fetched = kmsg.FetchResponseTopicPartition

// fetchFrom asks once for committed records of some partitions of one topic.
func (c *cluster) fetchFrom(ctx context.Context, broker int32, from []reach, maxBytes int32, wait time.Duration) (map[int32]*fetched, error) {
	t := kmsg.FetchRequestTopic{Topic: from[0].name, TopicID: from[0].id}
	for _, f := range from {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = f.index, int64(f.end), maxBytes
		t.Partitions = append(t.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.IsolationLevel, req.Topics = -1, -1, readCommitted, []kmsg.FetchRequestTopic{t}
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, maxBytes, int32(wait.Milliseconds())
	resp, err := ask[*kmsg.FetchResponse](ctx, c, broker, req)
	if err != nil {
		return nil, err
	}
	if err := c.refused(resp.ErrorCode, nil, "read topic %s", t.Topic); err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(from) {
		return nil, c.unmentioned(t.Topic)
	}
	answers := map[int32]*fetched{}
	for i := range from {
		p := &resp.Topics[0].Partitions[i]
		if p.ErrorCode == kerr.OffsetOutOfRange.Code {
			return nil, fmt.Errorf("partition %d of topic %s: %w: Kafka may have deleted the records, as the topic's retention tells it to",
				p.Partition, t.Topic, store.ErrOutOfRange)
		} else if p.ErrorCode != 0 {
			return nil, c.refused(p.ErrorCode, nil, "read topic %s", t.Topic)
		}
		answers[p.Partition] = p
	}
	return answers, nil
}

// page is the committed batches from one offset up to the next to fetch.
type page struct {
	batches []rawBatch
	next    store.Offset
	err     error
}

// fetch returns the start of a span, and always gets further or fails.
func (c *cluster) fetch(ctx context.Context, p part, span store.Span) (pg page) {
	maxBytes := int32(min(span.End-span.Start-1, fetchBytes/bytesPerOffset))*bytesPerOffset + 1
	pg.err = c.byLeader(ctx, []part{p}, func(broker int32, _ []part) error {
		answers, err := c.fetchFrom(ctx, broker, []reach{{p, span.Start}}, maxBytes, fetchWait)
		if err != nil {
			return err
		}
		answer := answers[p.index]
		if answer == nil {
			return c.unmentioned(p.name)
		}
		if store.Offset(answer.LastStableOffset) < span.End {
			// A new leader may be behind for a moment, and then lists no offsets.
			if end, err := c.offset(ctx, p, stableEnd); err != nil {
				return err
			} else if end < span.End {
				return fmt.Errorf("partition %d of topic %s ends at %d, before %d: %w", p.index, p.name, end, span.End, store.ErrOutOfRange)
			}
		}
		if pg.batches, pg.next, err = committedBatches(answer, span); err != nil {
			return p.unreadable(pg.next, err)
		} else if pg.next == span.Start {
			return c.unmentioned(p.name)
		}
		return nil
	})
	return pg
}

func (p part) unreadable(offset store.Offset, err error) error {
	return fmt.Errorf("partition %d of topic %s, at offset %d: %w", p.index, p.name, offset, err)
}

// pages yields a span, and fetches each page while the one before is in use.
func (c *cluster) pages(ctx context.Context, p part, span store.Span) iter.Seq[page] {
	return func(yield func(page) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var ahead sync.WaitGroup
		defer ahead.Wait()
		defer cancel()
		next := c.fetch(ctx, p, span)
		for {
			ahead.Wait()
			pg := next
			more := pg.err == nil && pg.next < span.End
			if more {
				ahead.Go(func() { next = c.fetch(ctx, p, store.Span{Start: pg.next, End: span.End}) })
			}
			if !yield(pg) || !more {
				return
			}
		}
	}
}

// blocks yields a span, decompressed a block at a time, since only that tells its size.
func (c *cluster) blocks(ctx context.Context, p part, span store.Span) iter.Seq2[*block, error] {
	return func(yield func(*block, error) bool) {
		if span.Start < 0 || span.Start > span.End {
			yield(nil, fmt.Errorf("offsets %d to %d of topic %s: %w", span.Start, span.End, p.name, store.ErrOutOfRange))
			return
		} else if span.Start == span.End {
			return
		}
		b := &block{part: p, span: span}
		cut := func(end store.Offset) bool {
			full := b
			full.span.End, b = end, &block{part: p, span: store.Span{Start: end}}
			return yield(full, nil)
		}
		for pg := range c.pages(ctx, p, span) {
			if pg.err != nil {
				yield(nil, pg.err)
				return
			}
			for _, batch := range pg.batches {
				if err := b.add(batch); err != nil {
					yield(nil, p.unreadable(batch.first(), err))
					return
				}
				if b.size() >= blockBytes && !cut(min(batch.next(), span.End)) {
					return
				}
			}
			if b.span.Start < pg.next && !cut(pg.next) {
				return
			}
		}
	}
}

// records is blocks, unpacked, and with pointers left as they are.
func (c *cluster) records(ctx context.Context, p part, span store.Span) iter.Seq2[store.Records, error] {
	return func(yield func(store.Records, error) bool) {
		for b, err := range c.blocks(ctx, p, span) {
			var records store.Records
			if err == nil {
				records, _, err = b.decode()
			}
			if !yield(records, err) || err != nil {
				return
			}
		}
	}
}

// Read implements store.Store. Close does not wait for it, since it runs the caller's code.
func (s *Store) Read(ctx context.Context, partition store.Partition, span store.Span) iter.Seq2[store.Block, error] {
	return func(yield func(store.Block, error) bool) {
		if s.calls.Err() != nil {
			yield(store.Block{}, store.ErrClosed)
			return
		}
		ctx, cancel := s.untilClose(ctx)
		defer cancel()
		p, err := s.part(ctx, partition)
		if err != nil {
			yield(store.Block{}, err)
			return
		}
		for b, err := range s.blocks(ctx, p, span) {
			if err != nil {
				yield(store.Block{}, err)
				return
			}
			load := func() (store.Records, error) {
				records, pointers, err := b.decode()
				if err != nil || pointers == nil {
					return records, err
				}
				return s.resolve(s.calls, p, records, pointers)
			}
			if !yield(store.Block{Next: b.span.End, Bytes: b.size(), Load: load}, nil) {
				return
			}
		}
	}
}
