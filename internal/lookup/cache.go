package lookup

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// A cache is state of its own, so an answer is kept whatever becomes of the query
// that asked. Times are Unix nanoseconds, in 8 big-endian bytes.
//
//	'a' edition key         version, the time fetched, and the document (none for a miss)
//	't' time 'a' edition key    nothing: it finds the answers that have expired
const (
	answerSpace = 'a'
	timeSpace   = 't'
	version     = 1
	headerBytes = 1 + 8
)

// maxFreed is how many expired answers one round of asking removes. A round adds
// far fewer, so the cache holds little more than what is fresh.
const maxFreed = 4096

// maxUnsentBytes ends a round of asking early in a shared cache, to bound its commit.
const maxUnsentBytes = 16 << 20

// Cache holds the answers of one table. Only its store's cache keeps any in memory.
type Cache struct {
	store  store.Store
	owner  store.Owner
	shared bool

	writing chan struct{} // Holds a token while there is a writer.
	freedTo []byte        // The writer's. No time key before it is left.

	mu    sync.Mutex
	lease store.Lease // Nil until first used, and after a failure.
}

// NewCache returns the cache that an owner's state holds. Close it when done. If it
// is shared with other processes, it keeps no lease: it reads views, and commits the
// answers of a round of asking together.
func NewCache(s store.Store, owner store.Owner, shared bool) *Cache {
	return &Cache{store: s, owner: owner, shared: shared, writing: make(chan struct{}, 1), freedTo: []byte{timeSpace}}
}

func (c *Cache) claim(ctx context.Context) (store.Lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease == nil {
		lease, err := c.store.Claim(ctx, c.owner)
		if err != nil {
			return nil, err
		}
		c.lease = lease
	}
	return c.lease, nil
}

// Close gives up the state. A later use claims it again.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease != nil {
		c.lease.Release()
		c.lease = nil
	}
}

func answerKey(edition string, keys *column.Vector, row int) []byte {
	return keys.AppendKey(append([]byte{answerSpace}, edition...), row)
}

func appendTime(dst []byte, at time.Time) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(max(at.UnixNano(), 0)))
}

func timeKey(at time.Time, name []byte) []byte {
	return append(appendTime([]byte{timeSpace}, at), name...)
}

func (c *Cache) read(ctx context.Context, names [][]byte) ([][]byte, error) {
	if c.shared {
		view, err := c.store.View(ctx, c.owner)
		if err != nil {
			return nil, err
		}
		defer view.Close()
		return view.Get(ctx, names...)
	}
	lease, err := c.claim(ctx)
	if err != nil {
		return nil, err
	}
	values, err := lease.Get(ctx, names...)
	if err != nil && ctx.Err() == nil {
		c.Close()
	}
	return values, err
}

// get returns the zero Answer for a key that has none.
func (c *Cache) get(ctx context.Context, names [][]byte) ([]Answer, error) {
	values, err := c.read(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("read the cache: %w", err)
	}
	answers := make([]Answer, len(values))
	for i, value := range values {
		if value == nil {
			continue
		}
		if len(value) < headerBytes || value[0] != version {
			return nil, fmt.Errorf("%w: a cached answer is not of version %d: was it written by a newer Headwater?", store.ErrCorrupt, version)
		}
		answers[i].Fetched = time.Unix(0, int64(binary.BigEndian.Uint64(value[1:])))
		if len(value) > headerBytes {
			answers[i].Document = value[headerBytes:]
		}
	}
	return answers, nil
}

// writer is the one caller that may ask and write, so no key is asked for twice.
type writer struct {
	cache  *Cache
	lease  store.Lease    // Nil if the cache is shared.
	last   *store.Pending // Nil if nothing was written.
	unsent store.Changes
}

func (c *Cache) write(ctx context.Context) (*writer, error) {
	select {
	case c.writing <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if c.shared {
		return &writer{cache: c}, nil
	}
	lease, err := c.claim(ctx)
	if err != nil {
		<-c.writing
		return nil, err
	}
	return &writer{cache: c, lease: lease}, nil
}

// put starts to commit an answer, while the next is asked for. It has cost a
// request, so it is kept even if ctx has ended.
func (w *writer) put(ctx context.Context, name []byte, old, a Answer) {
	if !old.Fetched.IsZero() {
		w.unsent.Delete(timeKey(old.Fetched, name))
	}
	w.unsent.Set(name, append(appendTime([]byte{version}, a.Fetched), a.Document...))
	w.unsent.Set(timeKey(a.Fetched, name), []byte{})
	if w.lease != nil {
		w.send(context.WithoutCancel(ctx))
	}
}

func (w *writer) send(ctx context.Context) {
	if w.unsent.Size() > 0 {
		w.last, w.unsent = w.lease.Commit(ctx, &store.Commit{State: w.unsent}), store.Changes{}
	}
}

// full reports whether the writer should finish before it is given more.
func (w *writer) full() bool { return w.unsent.Size() >= maxUnsentBytes }

// finish frees answers from before oldest, and waits until all is durable.
func (w *writer) finish(ctx context.Context, oldest time.Time) (err error) {
	defer func() { <-w.cache.writing }()
	ctx = context.WithoutCancel(ctx)
	switch {
	case w.last != nil:
		if err = w.free(ctx, w.lease, oldest, &w.unsent); err == nil {
			w.send(ctx)
			_, err = w.last.Wait(ctx)
		}
	case w.unsent.Size() > 0:
		from := w.cache.freedTo
		err = store.Edit(ctx, w.cache.store, w.cache.owner, func(state store.State, c *store.Commit) error {
			// The new answers come last, since an expired one may have the same name.
			w.cache.freedTo = from
			err := w.free(ctx, state, oldest, &c.State)
			for change := range w.unsent.All() {
				c.State.Add(change)
			}
			return err
		})
	}
	if err != nil {
		w.cache.Close()
		return fmt.Errorf("write the cache: %w", err)
	}
	return nil
}

func (w *writer) free(ctx context.Context, state store.State, oldest time.Time, changes *store.Changes) error {
	expired := store.Range{From: w.cache.freedTo, To: timeKey(oldest, nil)}
	if bytes.Compare(expired.From, expired.To) >= 0 {
		return nil
	}
	freed := 0
	for e, err := range state.Scan(ctx, expired) {
		if err != nil {
			return err
		}
		changes.Delete(e.Key)
		changes.Delete(e.Key[headerBytes:])
		w.cache.freedTo = bytes.Clone(e.Key)
		if freed++; freed == maxFreed {
			break
		}
	}
	return nil
}
