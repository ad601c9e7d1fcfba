package headwater

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// States are fetched for this many events at once, or for as many as would take
// foldFetchBytes if all were as large as the largest so far.
const (
	firstFoldFetch = 16
	maxFoldFetch   = 4096
	foldFetchBytes = 8 << 20
)

// folder applies the events of one part of a fold.
type folder[E, S any] struct {
	Fold[E, S]
	part  *part
	state store.State
	flat  bool // Assigning an S copies all of it.

	cache   map[string]*cell[S]
	cached  int // About how much memory the cache takes.
	budget  int
	largest int        // Of the states, as JSON.
	ahead   []*cell[S] // Those of the next events that decoded. Nil for one without a usable key.
	changed []*cell[S]
}

// cell is the state of one key.
type cell[S any] struct {
	key             string
	state           S
	size            int   // As JSON, when it was last in the store. Zero if it was not there.
	time            int64 // Of its last event.
	exists, changed bool
	past            *past // Since it was last saved, unless it is flat.
}

// memory guesses what a cell takes, with its entry in the cache.
func (c *cell[S]) memory() int { return 128 + len(c.key) + 2*c.size }

var errNoKey = Reject(fmt.Errorf("the record has no key, or one of over %d bytes: give the fold a Key that makes one", store.MaxStateKeyBytes-1))

func (w *folder[E, S]) visit(ctx context.Context, entries []entry[E]) (bytes int, err error) {
	if len(w.ahead) == 0 {
		if err := w.fetch(ctx, entries); err != nil {
			return 0, err
		}
	}
	e, c := &entries[0], w.ahead[0]
	if w.ahead = w.ahead[1:]; c == nil {
		return 0, errNoKey
	}
	var before S
	if w.flat {
		before = c.state
	}
	switch err = w.apply(ctx, c, e.value); {
	case err == nil:
	case !errors.Is(err, ErrRejected):
		return 0, err
	case w.flat || !c.exists:
		c.state = before
		return 0, err
	default:
		return 0, cmp.Or(w.rebuild(ctx, c), err)
	}
	// Most states do not grow, and a commit still has room if each keeps all of its events.
	if bytes = len(e.Value) / 4; !w.flat {
		bytes += c.remember(e.Record)
	}
	if c.time = e.Time.UnixMilli(); !c.changed {
		c.changed, w.changed, bytes = true, append(w.changed, c), bytes+c.memory()/2
	}
	return bytes, nil
}

func (w *folder[E, S]) apply(ctx context.Context, c *cell[S], event E) error {
	switch err := w.Apply(ctx, &c.state, event); {
	case err == nil:
		c.exists = true
	case errors.Is(err, Done):
		c.state, c.exists = *new(S), false
	default:
		return err
	}
	return nil
}

// fetch finds the cells of the next events, with one read of the store.
func (w *folder[E, S]) fetch(ctx context.Context, entries []entry[E]) error {
	n := min(max(foldFetchBytes/cmp.Or(w.largest, foldFetchBytes/firstFoldFetch), 1), maxFoldFetch, len(entries))
	var missing []*cell[S]
	var keys [][]byte
	w.ahead = make([]*cell[S], 0, n)
	for i := range entries[:n] {
		e := &entries[i]
		if e.err != nil {
			continue
		}
		var key string
		if w.Key != nil {
			key = w.Key(e.value)
		} else {
			key = string(e.Key)
		}
		c := w.cache[key]
		if w.Key == nil && e.Key == nil || len(key) >= store.MaxStateKeyBytes {
			c = nil
		} else if c == nil {
			c = &cell[S]{key: key}
			w.cache[key], missing, keys = c, append(missing, c), append(keys, foldKey(key))
		}
		w.ahead = append(w.ahead, c)
	}
	if missing == nil {
		return nil
	}
	values, err := w.state.Get(ctx, keys...)
	if err != nil {
		return err
	}
	for i, c := range missing {
		if err := decodeVersioned(values[i], &c.state); err != nil {
			return fmt.Errorf("key %.100q: %w", c.key, err)
		}
		c.exists, c.size = values[i] != nil, len(values[i])
		w.cached, w.largest = w.cached+c.memory(), max(w.largest, c.size, c.memory()/2)
	}
	return nil
}

// flush saves the states that changed, and then forgets any until the cache fits its budget.
func (w *folder[E, S]) flush(tx *task.Tx) error {
	var out outbox
	out.reserve(len(w.changed), 0)
	for _, c := range w.changed {
		if err := w.save(c, tx, &out); err != nil {
			return fmt.Errorf("key %.100q: %w", c.key, err)
		}
	}
	if w.changed = nil; w.To != "" {
		out.send(w.part, tx)
	}
	if w.cached > w.budget {
		w.ahead = nil // Its cells may be among those that go.
	}
	for key, c := range w.cache {
		if w.cached <= w.budget {
			break
		}
		w.cached -= c.memory()
		delete(w.cache, key)
	}
	return nil
}

func (w *folder[E, S]) save(c *cell[S], tx *task.Tx, out *outbox) (err error) {
	key, size := foldKey(c.key), 0
	var text []byte
	switch c.changed, c.past = false, nil; {
	case c.exists:
		if text, err = encodeState(&c.state); err != nil {
			return err
		}
		size = len(text) + 1
		tx.State.Set(key, versioned(text))
	case c.size > 0:
		tx.State.Delete(key)
	default:
		return nil
	}
	w.cached, w.largest, c.size = w.cached+2*(size-c.size), max(w.largest, size), size
	if w.To == "" {
		return nil
	}
	return out.add(key[1:], text, c.time, store.ID{})
}
