package kafka

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
)

// The kinds of note, which start their keys.
const (
	workerKind  = "w" // → the worker's name.
	epochKind   = "e" // transactional id → the epoch that this worker held.
	replicaKind = "r" // log → progress.
)

// localName is the embedded store within the directory. Its number is the format's version.
const localName = "kafka-replicas-1"

var notesOwner = store.Owner{Task: "notes"}

// local is the worker's directory: an embedded store with the replicas, and notes on them.
type local struct {
	cluster *cluster
	db      *embedded.Store
	worker  string // Stays the same for as long as the directory does.
	writing sync.Mutex

	mu       sync.Mutex
	replicas map[string]*replica
}

func openLocal(ctx context.Context, c *cluster, dir string) (*local, error) {
	if dir == "" {
		return nil, errors.New("a worker on Kafka needs a local directory")
	}
	db, err := embedded.Open(filepath.Join(dir, localName), embedded.Options{Logger: c.options.Logger})
	l := &local{cluster: c, db: db, replicas: map[string]*replica{}}
	if err != nil {
		return nil, l.explain(err)
	}
	found, err := l.get(ctx, workerKind, &l.worker)
	if err == nil && !found {
		l.worker = strings.ToLower(rand.Text()[:12])
		err = l.put(ctx, workerKind, l.worker)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return l, nil
}

// explain adds the remedy for damage in the directory.
func (l *local) explain(err error) error {
	if errors.Is(err, store.ErrCorrupt) {
		return fmt.Errorf("%w; or delete %s, which Kafka can rebuild", err, filepath.Join(l.cluster.options.Dir, localName))
	}
	return err
}

// change durably changes the notes.
func (l *local) change(ctx context.Context, changes store.Changes) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	lease, err := l.db.Claim(ctx, notesOwner)
	if err != nil {
		return l.explain(err)
	}
	defer lease.Release()
	_, err = lease.Commit(ctx, &store.Commit{State: changes}).Wait(ctx)
	return l.explain(err)
}

// put makes a note, or removes it if the value is nil.
func (l *local) put(ctx context.Context, key string, value any) error {
	var changes store.Changes
	if value == nil {
		changes.Delete([]byte(key))
	} else if encoded, err := json.Marshal(value); err == nil {
		changes.Set([]byte(key), encoded)
	} else {
		return err
	}
	return l.change(ctx, changes)
}

func (l *local) get(ctx context.Context, key string, into any) (found bool, _ error) {
	v, err := l.db.View(ctx, notesOwner)
	if err != nil {
		return false, l.explain(err)
	}
	defer v.Close()
	values, err := v.Get(ctx, []byte(key))
	if err != nil || values[0] == nil {
		return false, l.explain(err)
	}
	return true, json.Unmarshal(values[0], into)
}

// list returns the notes of a kind, by the rest of their keys.
func list[T any](ctx context.Context, l *local, kind string) (map[string]T, error) {
	v, err := l.db.View(ctx, notesOwner)
	if err != nil {
		return nil, l.explain(err)
	}
	defer v.Close()
	notes := map[string]T{}
	for entry, err := range v.Scan(ctx, store.Prefix([]byte(kind))) {
		var note T
		if err == nil {
			err = json.Unmarshal(entry.Value, &note)
		}
		if err != nil {
			return nil, l.explain(err)
		}
		notes[string(entry.Key[len(kind):])] = note
	}
	return notes, nil
}

// lock returns the replica of a log, for the caller alone until it calls unlock.
func (l *local) lock(ctx context.Context, log string) (*replica, error) {
	l.mu.Lock()
	r := l.replicas[log]
	if r == nil {
		r = &replica{local: l, log: log, turn: make(chan struct{}, 1)}
		l.replicas[log] = r
	}
	l.mu.Unlock()
	select {
	case r.turn <- struct{}{}:
		return r, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// drop removes the replica of a log.
func (l *local) drop(ctx context.Context, log string) error {
	r, err := l.lock(ctx, log)
	if err != nil {
		return err
	}
	defer r.unlock()
	if err := r.clear(ctx); err != nil {
		return err
	}
	return l.put(ctx, replicaKind+log, nil)
}

// keepOnly drops the replicas of logs that other workers have deleted.
func (l *local) keepOnly(ctx context.Context, topics []*topic) error {
	gone, err := list[progress](ctx, l, replicaKind)
	if err != nil {
		return err
	}
	for _, t := range topics {
		delete(gone, t.name)
	}
	for log := range gone {
		if err := l.drop(ctx, log); err != nil {
			return err
		}
	}
	return nil
}

// close follows all other use.
func (l *local) close() (err error) {
	for _, r := range l.replicas {
		err = errors.Join(err, r.save(context.Background()))
	}
	return errors.Join(err, l.db.Close())
}
