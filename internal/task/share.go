package task

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/store"
)

// ErrReassigned is why Share ends the context of an owner that has gone to another member.
var ErrReassigned = errors.New("another process has taken over")

// Share joins a group, and calls run, on a goroutine of its own, for each of the
// owners for as long as it falls to this member. It returns the first error of a
// call that was not told to stop. A call that returns nil has finished. Once all of
// its share has, Share leaves the group and returns nil; a member without a share
// stands by.
func Share(ctx context.Context, s store.Store, group string, owners []store.Owner, run func(context.Context, store.Owner) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer fail(nil)

	changes := make(chan store.Members)
	all.Go(func() {
		for members, err := range s.Join(ctx, group) {
			if err != nil {
				fail(err)
				return
			}
			select {
			case changes <- members:
			case <-ctx.Done():
			}
		}
	})

	calls := map[store.Owner]*sharedCall{}
	finished := make(chan struct{}, 1)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-finished:
		case members := <-changes:
			own := members.Own(owners)
			stopCalls(calls, own)
			for _, o := range own {
				if calls[o] != nil {
					continue
				}
				ctx, stop := context.WithCancelCause(ctx)
				c := &sharedCall{stop, make(chan struct{})}
				calls[o] = c
				all.Go(func() {
					if err := run(ctx, o); err != nil && ctx.Err() == nil {
						fail(err)
					}
					close(c.done)
					select {
					case finished <- struct{}{}:
					default:
					}
				})
			}
		}
		if allDone(calls) {
			return context.Cause(ctx)
		}
	}
}

type sharedCall struct {
	stop context.CancelCauseFunc
	done chan struct{}
}

// stopCalls ends, and forgets, the calls for owners other than those to keep.
func stopCalls(calls map[store.Owner]*sharedCall, keep []store.Owner) {
	var stopped []*sharedCall
	for o, c := range calls {
		if !slices.Contains(keep, o) {
			c.stop(ErrReassigned)
			stopped = append(stopped, c)
			delete(calls, o)
		}
	}
	for _, c := range stopped {
		<-c.done
	}
}

func allDone(calls map[store.Owner]*sharedCall) bool {
	for _, c := range calls {
		select {
		case <-c.done:
		default:
			return false
		}
	}
	return len(calls) > 0
}
