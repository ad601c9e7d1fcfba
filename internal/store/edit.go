package store

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// MaxContention is how long Contend goes on while others keep winning.
const MaxContention = 2 * time.Minute

// Contend calls attempt again for as long as it fails with ErrFenced. The pauses
// are random and grow, since writers that retried at once could fence each other
// for ever.
func Contend(ctx context.Context, attempt func() error) error {
	pace := backoff.NewExponentialBackOff()
	pace.Reset()
	for start, try := time.Now(), 0; ; try++ {
		began := time.Now()
		err := attempt()
		if !errors.Is(err, ErrFenced) || time.Since(start) > MaxContention {
			return err
		}
		if try == 0 {
			// The winner needs about as long as this attempt took.
			pace.InitialInterval, pace.MaxInterval = min(max(time.Since(began), time.Millisecond), time.Second), 3*time.Second
			pace.Reset()
		}
		select {
		case <-time.After(pace.NextBackOff()):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Edit changes state that has no lasting owner. It claims the state, and commits
// what edit adds to c, unless that is nothing. If another writer comes between, it
// starts again.
func Edit(ctx context.Context, s Store, o Owner, edit func(state State, c *Commit) error) error {
	return Contend(ctx, func() error {
		lease, err := s.Claim(ctx, o)
		if err != nil {
			return err
		}
		defer lease.Release()
		var c Commit
		if err := edit(lease, &c); err != nil || c.Size() == 0 {
			return err
		}
		_, err = lease.Commit(ctx, &c).Wait(context.WithoutCancel(ctx))
		return err
	})
}

// Fencer is a Store whose Claim is costly, as it first restores the state.
type Fencer interface {
	// Fence ends the owner's lease as Claim does, and gives no new one.
	Fence(ctx context.Context, o Owner) error
}

// Fence ends the lease of whoever has the owner's state.
func Fence(ctx context.Context, s Store, o Owner) error {
	if f, ok := s.(Fencer); ok {
		return f.Fence(ctx, o)
	}
	return Edit(ctx, s, o, func(State, *Commit) error { return nil })
}
