package embedded

// What a copy to another store needs beyond the contract.

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded/ids"
)

// OpenExisting is Open, but creates no store.
func OpenExisting(dir string, options Options) (*Store, error) {
	if created, _ := (directory{options.withDefaults().FS, dir}).inspect(); !created {
		return nil, fmt.Errorf("%s is no data directory", dir)
	}
	return Open(dir, options)
}

// Owners lists those that have any state.
func (s *Store) Owners(ctx context.Context) (owners []store.Owner, err error) {
	e, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	err = e.db.iterate(nil, store.Prefix([]byte{kindState}), func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); {
			o, ok := ownerOf(it.Key())
			if !ok {
				return fmt.Errorf("%w: %s holds a key of no task", store.ErrCorrupt, e.db.path)
			}
			owners = append(owners, o)
			it.SeekGE(store.Prefix(ownerPrefix(o)).To)
		}
		return nil
	})
	return owners, err
}

// ownerOf reads what ownerPrefix wrote.
func ownerOf(key []byte) (_ store.Owner, ok bool) {
	size, n := binary.Uvarint(key[1:])
	if n <= 0 || size > uint64(len(key)-1-n) {
		return store.Owner{}, false
	}
	task, rest := key[1+n:][:size], key[1+n:][size:]
	partition, n := binary.Uvarint(rest)
	return store.Owner{Task: string(task), Partition: int(partition)}, n > 0
}

// IDs yields a topic's event ids, each once. Nothing may be committed meanwhile.
func (s *Store) IDs(ctx context.Context, topic string) iter.Seq2[ids.Kept, error] {
	return func(yield func(ids.Kept, error) bool) {
		var set *ids.Set
		e, t, err := s.topic(ctx, topic)
		if err == nil {
			set, err = e.idsOf(t)
		}
		if err != nil {
			yield(ids.Kept{}, err)
			return
		}
		set.All()(yield)
	}
}
