package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/store"
)

// The registry is the state of one owner: a list of registrations that only
// grows. A key is a registration's place in the list, as 8 big-endian bytes,
// and its value is an entry as JSON.
//
// Reading needs no lease. A writer claims the owner for one registration, which
// fences any other process that is registering, so two never pick the same id.
var owner = store.Owner{Task: "_schemas"}

const storedVersion = 1

type entry struct {
	Version int    `json:"version"`
	Subject string `json:"subject"`
	Schema  Schema `json:"schema,omitzero"`
	Retire  bool   `json:"retire,omitzero"` // Instead of a Schema.
	// Outside makes this the only entry: the store's records name another registry's ids.
	Outside bool `json:"outside,omitzero"`
}

type stored struct {
	store store.Store

	mu       sync.Mutex
	entries  uint64 // How many have been loaded.
	lastID   int
	schemas  map[int]Schema
	subjects map[string][]int
	retired  map[string]int // How many of a subject's versions.
}

// InStore returns the registry that s keeps. It touches s only when it is used.
func InStore(s store.Store) Registry {
	return &stored{store: s, schemas: map[int]Schema{}, subjects: map[string][]int{}, retired: map[string]int{}}
}

func (r *stored) ByID(ctx context.Context, id int) (Schema, error) {
	return r.find(ctx, true, func() int { return id }, "schema %d", id)
}

func (r *stored) Version(ctx context.Context, subject string, version int) (Schema, error) {
	if version == Latest {
		return r.find(ctx, false, func() int { return r.latestID(subject) }, "subject %s", subject)
	}
	return r.find(ctx, true, func() int { return r.versionID(subject, version) }, "version %d of subject %s", version, subject)
}

func (r *stored) Lookup(ctx context.Context, subject string, s Schema) (int, error) {
	found, err := r.find(ctx, false, func() int { return r.idIn(subject, s) }, "this schema of subject %s", subject)
	return found.ID, err
}

// find returns the schema whose id pick gives. An answer that is final needs no
// look at the store once it is known.
func (r *stored) find(ctx context.Context, final bool, pick func() int, what string, args ...any) (Schema, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s, ok := r.schemas[pick()]; ok && final {
		return s, nil
	}
	view, err := r.store.View(ctx, owner)
	if err == nil {
		err = errors.Join(r.load(ctx, view), view.Close())
	}
	if err != nil {
		return Schema{}, unavailable(err)
	}
	if s, ok := r.schemas[pick()]; ok {
		return s, nil
	}
	return Schema{}, fmt.Errorf("%s is %w", fmt.Sprintf(what, args...), ErrNotFound)
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }

func (r *stored) versionID(subject string, version int) int {
	if ids := r.subjects[subject]; version >= 1 && version <= len(ids) {
		return ids[version-1]
	}
	return 0
}

// live returns the ids of the versions that are not retired.
func (r *stored) live(subject string) []int { return r.subjects[subject][r.retired[subject]:] }

func (r *stored) latestID(subject string) int {
	if ids := r.live(subject); len(ids) > 0 {
		return ids[len(ids)-1]
	}
	return 0
}

func (r *stored) idIn(subject string, s Schema) int {
	for _, id := range r.live(subject) {
		if r.schemas[id].Same(s) && (s.ID == 0 || s.ID == id) {
			return id
		}
	}
	return 0
}

func (r *stored) nextKey() []byte { return binary.BigEndian.AppendUint64(nil, r.entries) }

// load reads the entries that are new.
func (r *stored) load(ctx context.Context, state store.State) error {
	for item, err := range state.Scan(ctx, store.Range{From: r.nextKey()}) {
		if err != nil {
			return err
		}
		var e entry
		if err := json.Unmarshal(item.Value, &e); err != nil {
			return fmt.Errorf("%w: registration %d: %w", store.ErrCorrupt, r.entries, err)
		}
		if e.Version != storedVersion {
			return fmt.Errorf("registration %d is stored in version %d, which needs a newer Headwater", r.entries, e.Version)
		}
		if e.Outside {
			return errDisplaced
		}
		r.add(e)
	}
	return nil
}

var errDisplaced = errors.New("this deployment keeps its schemas in an outside registry, and this process is given none: set --schema-registry, as for the others")

// InUse reports whether the registry that s keeps has any schema.
func InUse(ctx context.Context, s store.Store) (bool, error) {
	r := InStore(s).(*stored)
	if _, err := r.ByID(ctx, 0); !errors.Is(err, ErrNotFound) {
		return false, err
	}
	return r.entries > 0, nil
}

// Displace durably puts the registry that s keeps out of use, unless it has schemas.
// Ids of two registries in one store's records could not be told apart.
func Displace(ctx context.Context, s store.Store) error {
	_, err := InUse(ctx, s)
	if r := InStore(s).(*stored); err == nil {
		err = r.write(ctx, func() (*entry, error) {
			if r.entries > 0 {
				return nil, unavailable(errors.New("this deployment's records name the schemas of the built-in registry, so it cannot take an outside one: leave out --schema-registry, or choose another service id"))
			}
			return &entry{Outside: true}, nil
		})
	}
	if errors.Is(err, errDisplaced) {
		return nil
	}
	return err
}

func (r *stored) add(e entry) {
	if r.entries++; e.Retire {
		r.retired[e.Subject] = len(r.subjects[e.Subject])
		return
	}
	r.lastID = max(r.lastID, e.Schema.ID)
	r.schemas[e.Schema.ID] = e.Schema
	r.subjects[e.Subject] = append(r.subjects[e.Subject], e.Schema.ID)
}

func (r *stored) Register(ctx context.Context, subject string, s Schema) (int, error) {
	if len(s.Text) > MaxSchemaBytes {
		return 0, fmt.Errorf("a schema of %d bytes is %w: the limit is %d", len(s.Text), store.ErrTooLarge, MaxSchemaBytes)
	}
	id, err := r.Lookup(ctx, subject, s)
	if !errors.Is(err, ErrNotFound) {
		return id, err
	}
	err = r.write(ctx, func() (_ *entry, err error) {
		if id = r.idIn(subject, s); id != 0 {
			return nil, nil
		}
		chosen := s
		chosen.ID, err = r.chooseID(s)
		id = chosen.ID
		return &entry{Subject: subject, Schema: chosen}, err
	})
	if err != nil {
		return 0, err
	}
	return id, nil
}

func (r *stored) Retire(ctx context.Context, subject string) error {
	if _, err := r.Version(ctx, subject, Latest); errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return r.write(ctx, func() (*entry, error) { return &entry{Subject: subject, Retire: true}, nil })
}

// write stores the entry, if any, that next gives once all others are loaded.
func (r *stored) write(ctx context.Context, next func() (*entry, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return store.Contend(ctx, func() error { return r.attempt(ctx, next) })
}

func (r *stored) attempt(ctx context.Context, next func() (*entry, error)) error {
	lease, err := r.store.Claim(ctx, owner)
	if err != nil {
		return unavailable(err)
	}
	defer lease.Release()
	if err := r.load(ctx, lease); err != nil {
		return unavailable(err)
	}
	e, err := next()
	if e == nil || err != nil {
		return err
	}
	e.Version = storedVersion
	value, err := json.Marshal(e)
	if err != nil {
		return fmt.Errorf("storing a schema of subject %s: %w", e.Subject, err)
	}
	var commit store.Commit
	commit.State.Set(r.nextKey(), value)
	if _, err := lease.Commit(ctx, &commit).Wait(ctx); err != nil {
		return unavailable(err)
	}
	r.add(*e)
	return nil
}

func (r *stored) chooseID(s Schema) (int, error) {
	if s.ID == 0 {
		s.ID = r.lastID + 1
		for id, known := range r.schemas {
			if id < s.ID && known.Same(s) {
				s.ID = id
			}
		}
	}
	if known, ok := r.schemas[s.ID]; ok && !known.Same(s) {
		return 0, fmt.Errorf("the id %d belongs to another schema", s.ID)
	}
	if s.ID < 1 || s.ID > math.MaxInt32 {
		return 0, fmt.Errorf("a schema's id is from 1 to %d, not %d", math.MaxInt32, s.ID)
	}
	return s.ID, nil
}
