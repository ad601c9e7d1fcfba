package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

// The times that ask Kafka for the ends of a partition.
const (
	stableEnd = -1 // No transaction that is still open has a record before it.
	earliest  = -2
)

const readCommitted = 1

// offsets returns the offset of each part at a time, or -1 if it has no record so late.
func (c *cluster) offsets(ctx context.Context, parts []part, at int64) ([]store.Offset, error) {
	var mu sync.Mutex
	found := make(map[named]store.Offset, len(parts))
	err := c.byLeader(ctx, parts, func(broker int32, led []part) error {
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel = readCommitted
		for name, parts := range byTopic(led) {
			t := kmsg.ListOffsetsRequestTopic{Topic: name}
			for _, p := range parts {
				rp := kmsg.NewListOffsetsRequestTopicPartition()
				rp.Partition, rp.Timestamp = p.index, at
				t.Partitions = append(t.Partitions, rp)
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := ask[*kmsg.ListOffsetsResponse](ctx, c, broker, req)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 {
					return c.refused(p.ErrorCode, nil, "list the offsets of topic %s", t.Topic)
				}
				found[named{t.Topic, p.Partition}] = store.Offset(p.Offset)
			}
		}
		for _, p := range led {
			if _, ok := found[p.named()]; !ok {
				return c.unmentioned(p.name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	offsets := make([]store.Offset, len(parts))
	for i, p := range parts {
		offsets[i] = found[p.named()]
	}
	return offsets, nil
}

func (c *cluster) offset(ctx context.Context, p part, at int64) (store.Offset, error) {
	offsets, err := c.offsets(ctx, []part{p}, at)
	if err != nil {
		return 0, err
	}
	return offsets[0], nil
}

// reach is an offset that a partition's stable end is to reach.
type reach struct {
	part
	end store.Offset
}

// awaitStable waits until the transactions before each offset are decided. A topic
// that has been deleted has nothing to wait for.
func (c *cluster) awaitStable(ctx context.Context, goals []reach) error {
	goals = slices.Clone(goals)
	start, warned := time.Now(), false
	for pause := newPause(100 * time.Millisecond); len(goals) > 0; {
		parts := make([]part, len(goals))
		for i, goal := range goals {
			parts[i] = goal.part
		}
		ends, err := c.offsets(ctx, parts, stableEnd)
		if gone, ok := errors.AsType[noTopic](err); ok {
			goals = slices.DeleteFunc(goals, func(goal reach) bool { return goal.name == string(gone) })
			continue
		} else if err != nil {
			return err
		}
		behind := goals[:0]
		for i, goal := range goals {
			if ends[i] < goal.end {
				behind = append(behind, goal)
			}
		}
		if goals = behind; len(goals) == 0 {
			break
		}
		if !warned && time.Since(start) > 3*time.Second {
			c.options.Logger.Warn("waiting for another writer's open transaction", "topic", goals[0].name, "partition", goals[0].index)
			warned = true
		}
		if err := pause.take(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Bounds implements store.Store. It asks the brokers each time, since it must show
// every commit that has ended on any worker.
func (s *Store) Bounds(ctx context.Context, name string) ([]store.Span, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	t, err := s.topic(ctx, s.scoped(name), 0)
	if err != nil {
		return nil, err
	}
	return s.bounds(ctx, t.parts())
}

func (c *cluster) bounds(ctx context.Context, parts []part) ([]store.Span, error) {
	var starts []store.Offset
	var startsErr error
	var both sync.WaitGroup
	both.Go(func() { starts, startsErr = c.offsets(ctx, parts, earliest) })
	ends, err := c.offsets(ctx, parts, stableEnd)
	if both.Wait(); err == nil {
		err = startsErr
	}
	if err != nil {
		return nil, err
	}
	spans := make([]store.Span, len(parts))
	for i := range spans {
		spans[i] = store.Span{Start: starts[i], End: max(starts[i], ends[i])}
	}
	return spans, nil
}

// OffsetAt implements store.Store. Kafka's answer is only where to start looking:
// it may be a marker or an aborted record, and knows no time before 1970.
func (s *Store) OffsetAt(ctx context.Context, partition store.Partition, unixMilli int64) (store.Offset, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return 0, err
	}
	defer leave()
	p, err := s.part(ctx, partition)
	if err != nil {
		return 0, err
	}
	spans, err := s.bounds(ctx, []part{p})
	if err != nil {
		return 0, err
	}
	span := spans[0]
	if unixMilli > 0 {
		if span.Start, err = s.offset(ctx, p, unixMilli); err != nil || span.Start < 0 || span.Start >= span.End {
			return span.End, err
		}
	}
	for records, err := range s.records(ctx, p, span) {
		if err != nil {
			return 0, err
		}
		if i := slices.IndexFunc(records.Times, func(t int64) bool { return t >= unixMilli }); i >= 0 {
			return records.Offsets[i], nil
		}
	}
	return span.End, nil
}
