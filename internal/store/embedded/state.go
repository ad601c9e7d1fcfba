package embedded

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/headwater-stream/headwater/internal/radix"
	"github.com/headwater-stream/headwater/internal/store"
)

// A scan copies entries out in steps, so that no iterator is open while the
// caller runs. Steps double, since many scans want only the first few entries.
const (
	firstScanEntries = 16
	maxScanEntries   = 4096
	maxScanBytes     = 256 << 10
)

// state is one owner's keys.
type state struct {
	db       *database
	prefix   []byte
	snapshot *pebble.Snapshot // Nil for the latest data.
}

// bounds returns a range of the owner's keys as Pebble spells them.
func (s state) bounds(r store.Range) (full store.Range, empty bool) {
	full = store.Range{From: slices.Concat(s.prefix, r.From), To: slices.Concat(s.prefix, r.To)}
	if len(r.To) == 0 {
		full.To = store.Prefix(s.prefix).To
	}
	return full, bytes.Compare(full.From, full.To) >= 0
}

// Get seeks in the order of the keys, so that each table and block is opened once.
func (s state) Get(ctx context.Context, keys ...[]byte) ([][]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	values := make([][]byte, len(keys))
	err := s.db.iterate(s.snapshot, store.Prefix(s.prefix), func(it *pebble.Iterator) error {
		key, arena := bytes.Clone(s.prefix), []byte{}
		for _, at := range radix.Order(len(keys), func(i int) []byte { return keys[i] }) {
			key = append(key[:len(s.prefix)], keys[at]...)
			if !it.SeekPrefixGE(key) { // A key is its own prefix.
				if it.Error() != nil {
					return it.Error()
				}
				continue
			}
			value, err := it.ValueAndErr()
			if err != nil {
				return err
			}
			if len(value) > cap(arena) {
				arena = make([]byte, max(len(value), min(len(value)*len(keys), 32<<10)))
			}
			n := copy(arena, value)
			values[at], arena = arena[:n:n], arena[n:]
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// batchOf sorts the changes between range deletions, since Pebble inserts sorted
// keys several times faster. It applies last after the others, and returns where the
// batch's bytes have the value of each of those keys.
func (s state) batchOf(changes *store.Changes, last []store.Change) (batch, map[string]int) {
	count := 0
	for range changes.All() {
		count++
	}
	b := batch{s.db.pebble.NewBatchWithSize(changes.Size() + count*len(s.prefix) + 1<<10)}
	values := make(map[string]int, len(last))
	// A point is a change's place, or the complement of its index in last.
	points := make([]int32, 0, count+len(last))
	key := func(i int) []byte {
		if points[i] < 0 {
			return last[^points[i]].Key
		}
		return changes.KeyAt(int(points[i]))
	}
	addPoints := func() {
		order := radix.Order(len(points), key)
		for i, at := range order {
			switch {
			case i+1 < len(order) && bytes.Equal(key(int(at)), key(int(order[i+1]))):
			case points[at] < 0:
				c := last[^points[at]]
				s.add(b, c)
				values[string(c.Key)] = b.Len() - len(c.Value)
			default:
				c, _ := changes.At(int(points[at]))
				s.add(b, c)
			}
		}
		points = points[:0]
	}
	for place := 0; place < changes.Size(); {
		c, next := changes.At(place)
		if c.Op != store.OpDeleteRange {
			points = append(points, int32(place))
		} else if r, empty := s.bounds(store.Range{From: c.Key, To: c.Value}); !empty {
			addPoints()
			b.deleteRange(r)
		}
		place = next
	}
	for i := range last {
		points = append(points, ^int32(i))
	}
	addPoints()
	return b, values
}

// add puts the setting or deletion of one key in b.
func (s state) add(b batch, c store.Change) {
	var op *pebble.DeferredBatchOp
	if c.Op == store.OpSet {
		op = b.SetDeferred(len(s.prefix)+len(c.Key), len(c.Value))
		copy(op.Value, c.Value)
	} else {
		op = b.DeleteDeferred(len(s.prefix) + len(c.Key))
	}
	copy(op.Key[copy(op.Key, s.prefix):], c.Key)
	_ = op.Finish()
}

// view is state that is frozen.
type view struct {
	mu     sync.RWMutex // Held for reading while the snapshot is in use.
	closed bool
	state  state
}

// View implements store.Store.
func (s *Store) View(ctx context.Context, o store.Owner) (store.View, error) {
	e, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	v, err := state{db: e.db, prefix: ownerPrefix(o)}.freeze(e.db.durableSnapshot)
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (s state) freeze(snapshot func() (*pebble.Snapshot, error)) (v *view, err error) {
	s.snapshot, err = snapshot()
	return &view{state: s}, err
}

func (v *view) Get(ctx context.Context, keys ...[]byte) ([][]byte, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.closed {
		return nil, store.ErrClosed
	}
	return v.state.Get(ctx, keys...)
}

func (v *view) Scan(ctx context.Context, r store.Range) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		var step scanStep
		rest, done := v.state.bounds(r)
		for limit := firstScanEntries; !done; limit = min(4*limit, maxScanEntries) {
			if err := v.fetch(ctx, rest, limit, &step); err != nil {
				yield(store.Entry{}, err)
				return
			}
			for _, entry := range step.entries {
				if !yield(entry, nil) {
					return
				}
			}
			rest.From, done = step.next, step.next == nil
		}
	}
}

type scanStep struct {
	entries []store.Entry
	data    []byte
	next    []byte // The key to go on from, or nil at the end.
}

func (v *view) fetch(ctx context.Context, r store.Range, limit int, step *scanStep) error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.closed {
		return store.ErrClosed
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	*step = scanStep{entries: step.entries[:0], data: step.data[:0]}
	keep := func(b []byte) []byte {
		if step.data == nil {
			step.data = make([]byte, 0, 1<<10)
		}
		step.data = append(step.data, b...)
		return slices.Clip(step.data[len(step.data)-len(b):])
	}
	return v.state.db.iterate(v.state.snapshot, r, func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); it.Next() {
			if len(step.entries) == limit || len(step.data) >= maxScanBytes {
				step.next = bytes.Clone(it.Key())
				break
			}
			value, err := it.ValueAndErr()
			if err != nil {
				return err
			}
			step.entries = append(step.entries, store.Entry{Key: keep(it.Key()[len(v.state.prefix):]), Value: keep(value)})
		}
		return nil
	})
}

func (v *view) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	v.state.db.release(v.state.snapshot)
	return nil
}

// Peek implements store.Store.
func (s *Store) Peek(ctx context.Context, o store.Owner) (entries store.Entries, err error) {
	v, err := s.View(ctx, o)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	for e, err := range v.Scan(ctx, store.Peeked) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, store.Entry{Key: bytes.Clone(e.Key), Value: bytes.Clone(e.Value)})
	}
	return entries, nil
}
