package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/store"
)

// groupBytes is the size at which a transaction takes no more appends.
const groupBytes = 16 << 20

// appender commits the appends that have no lease, many to a transaction.
type appender struct {
	store    *Store
	producer *producer // Nil until it is needed, and after a failure.

	mu       sync.Mutex
	queue    []*appendCall
	draining bool
}

type appendCall struct {
	store.Commit
	pending *store.Pending
	release func()
}

// Append implements store.Store.
func (s *Store) Append(ctx context.Context, appends ...store.Append) *store.Pending {
	call := &appendCall{Commit: store.Commit{Appends: appends}, pending: store.NewPending()}
	var err error
	if call.release, err = s.admit(ctx, &call.Commit); err != nil {
		return store.Failed(err)
	}
	a := s.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue = append(a.queue, call); !a.draining {
		a.draining = true
		s.running.Go(func() {
			for group := a.next(); len(group) > 0; group = a.next() {
				a.serve(s.commits, group)
			}
		})
	}
	return call.pending
}

func (a *appender) next() []*appendCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := 0
	for size := 0; n < len(a.queue) && size < groupBytes; n++ {
		size += a.queue[n].Size()
	}
	group := slices.Clone(a.queue[:n])
	a.queue, a.draining = slices.Delete(a.queue, 0, n), n > 0
	return group
}

// serve commits a group. If one call may be at fault, it halves the group to spare the rest.
func (a *appender) serve(ctx context.Context, group []*appendCall) {
	var appends []store.Append
	for _, call := range group {
		appends = append(appends, call.Appends...)
	}
	receipts, err := a.commit(ctx, appends)
	if len(group) > 1 && blames(err) {
		a.serve(ctx, group[:len(group)/2])
		a.serve(ctx, group[len(group)/2:])
		return
	}
	for _, call := range group {
		var own []store.Receipt
		if n := len(call.Appends); err == nil {
			own, receipts = receipts[:n:n], receipts[n:]
		}
		call.pending.Resolve(own, err)
		call.release()
	}
}

// blames reports whether a commit certainly had no effect, for a cause that may lie in its appends.
func blames(err error) bool {
	return err != nil && !errors.As(err, new(*unconfirmed)) && !passing(err)
}

// maxEpochLosses is how often an append is tried again after its transaction timed out.
const maxEpochLosses = 3

func (a *appender) commit(ctx context.Context, appends []store.Append) ([]store.Receipt, error) {
	s := a.store
	for losses := 0; ; losses++ {
		if a.producer == nil {
			p, err := s.newProducer(ctx, s.prefix+"append-"+s.local.worker)
			if err != nil {
				return nil, err
			}
			a.producer = p
		}
		tx, err := s.commit(ctx, a.producer, func() (*transaction, error) { return s.plan(ctx, appends) })
		if err == nil {
			return tx.receipts, nil
		}
		a.producer = nil
		if !errors.Is(err, errLostEpoch) {
			return nil, err
		} else if losses == maxEpochLosses {
			return nil, errors.New("an append's transactions keep being aborted: they time out, or another worker has a copy of this one's directory")
		}
	}
}
