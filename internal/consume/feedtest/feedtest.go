// Package feedtest is a feed in memory, for tests of what topics cannot show: the end of a
// shard, aggregates, and a lease that is lost.
package feedtest

import (
	"context"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/consume"
)

// Feed has one shard.
type Feed struct {
	Records []consume.Record
	Ended   bool

	mu         sync.Mutex
	checkpoint consume.Position
	lost       bool
}

// Aggregate returns the members of one record, each with one of the values.
func Aggregate(sequence string, values ...string) (records []consume.Record) {
	for i, v := range values {
		records = append(records, consume.Record{Position: consume.Position{Sequence: sequence, Subsequence: int64(i)}, Data: []byte(v)})
	}
	return records
}

// Lose has later checkpoints refused.
func (f *Feed) Lose() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lost = true
}

// Share implements consume.Feed.
func (f *Feed) Share(ctx context.Context, _ consume.Subscription, serve func(context.Context, consume.Shard) error) error {
	return serve(ctx, f)
}

// ID implements consume.Shard.
func (*Feed) ID() string { return "shardId-000000000007" }

// Start implements consume.Shard. It returns the latest checkpoint.
func (f *Feed) Start() consume.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checkpoint.Sequence == "" {
		return consume.Position{Sequence: consume.TrimHorizon}
	}
	return f.checkpoint
}

// Read implements consume.Shard.
func (f *Feed) Read(_ context.Context, after consume.Position) (consume.Batch, error) {
	records := slices.DeleteFunc(slices.Clone(f.Records), func(r consume.Record) bool { return r.Compare(after) <= 0 })
	return consume.Batch{Records: records, CaughtUp: true, Ended: f.Ended}, nil
}

// Wait implements consume.Shard.
func (*Feed) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// Checkpoint implements consume.Shard.
func (f *Feed) Checkpoint(_ context.Context, p consume.Position) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lost {
		return consume.ErrLost
	}
	f.checkpoint = p
	return nil
}
