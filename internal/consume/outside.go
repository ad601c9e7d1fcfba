package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// RunFeed consumes a stream of an outside feed, until ctx ends or as Config.Once says.
// list stores entries of REJECTS.
func RunFeed(ctx context.Context, c Config, feed Feed, stream string, list func(context.Context, []task.Reject) error) error {
	subscription := Subscription{Consumer: c.Name, Stream: stream, Once: c.Once, Logger: c.Logger.With("task", c.Name)}
	return feed.Share(ctx, subscription, func(ctx context.Context, shard Shard) error {
		r := &runner{Config: c, shard: &outsideShard{Shard: shard, start: shard.Start()}}
		r.rejects.list = func(all []task.Reject) error { return list(r.attempt, all) }
		r.rejects.describe = func(r Record) task.Reject {
			return task.Reject{Position: fmt.Sprintf("stream %s, %s, sequence number %s, subsequence %d", stream, shard.ID(), r.Sequence, r.Subsequence), Record: r.Data}
		}
		err := r.run(ctx, store.Owner{}, nowhere{})
		if errors.Is(err, ErrLost) {
			return ErrLost
		}
		return err
	})
}

// outsideShard starts each processor from the latest checkpoint.
type outsideShard struct {
	Shard
	start Position
	// busy keeps a checkpoint between batches from overlapping the wait, which it ends.
	busy    sync.Mutex
	endWait atomic.Pointer[context.CancelFunc]
}

func (s *outsideShard) Start() Position { return s.start }

func (s *outsideShard) Wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.endWait.Store(&cancel)
	s.busy.Lock()
	defer s.busy.Unlock()
	if err := s.Shard.Wait(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *outsideShard) Checkpoint(ctx context.Context, p Position) error {
	for !s.busy.TryLock() {
		(*s.endWait.Load())()
		time.Sleep(time.Millisecond)
	}
	defer s.busy.Unlock()
	if err := s.Shard.Checkpoint(ctx, p); err != nil {
		return err
	}
	s.start = p
	return nil
}

// nowhere is the store of a task whose place another service keeps. A task only claims.
type nowhere struct{ store.Store }

func (nowhere) Claim(context.Context, store.Owner) (store.Lease, error) { return noLease{}, nil }

type noLease struct{ store.NoState }

func (noLease) Commit(context.Context, *store.Commit) *store.Pending { return store.Failed(nil) }
func (noLease) Release()                                             {}
