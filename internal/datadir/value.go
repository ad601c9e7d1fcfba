package datadir

import (
	"context"

	"github.com/headwater-stream/headwater/internal/store"
)

var valueKey = []byte("value")

// Value returns the one small value that an owner's state holds, or nil.
func (d *Dir) Value(ctx context.Context, o store.Owner) (value []byte, err error) {
	err = d.call(ctx, always, func(ctx context.Context, l *link) error {
		view, err := l.store.View(ctx, o)
		if err != nil {
			return err
		}
		defer view.Close()
		values, err := view.Get(ctx, valueKey)
		if err == nil {
			value = values[0]
		}
		return err
	})
	return value, err
}

// UpdateValue durably replaces that value, atomically among all processes. It may
// call change several times, and stores the last result.
func (d *Dir) UpdateValue(ctx context.Context, o store.Owner, change func(old []byte) ([]byte, error)) error {
	return d.call(ctx, func() bool { return false }, func(ctx context.Context, l *link) error {
		return store.Edit(ctx, l.store, o, func(state store.State, c *store.Commit) error {
			values, err := state.Get(ctx, valueKey)
			if err != nil {
				return err
			}
			value, err := change(values[0])
			c.State.Set(valueKey, value)
			return err
		})
	})
}
