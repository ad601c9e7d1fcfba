package headwater

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Fold keeps a state of type S for each key, made from the events of type E that have
// that key. Each event takes effect exactly once. States are saved as JSON, so a type that
// would not come back whole is refused, and only those in use stay in memory.
type Fold[E, S any] struct {
	// Name is the task's, under which its place and its states are saved.
	Name string
	// From is the stream, table or topic to read, from its beginning.
	From string
	// To, if set, is a topic that gets each changed state under its key, once a commit.
	// A table over that topic shows the states to SQL.
	To string
	// Key gives an event's key, and makes one process read all partitions, merged by time.
	// By default the key is the record's own, and partitions run at once, shared among the
	// processes that run the fold.
	Key func(E) string
	// Apply changes a key's state, which starts as the zero S. It returns [Done] to
	// remove the state. If it fails, every state goes back to the last commit, and the
	// events since then come again. If it returns [Reject], its changes are undone, for
	// which it may get the key's events since the last commit once more.
	Apply func(ctx context.Context, state *S, event E) error
}

const foldKind = "fold"

// Run folds the events. It retries and ends as [Enrich] does.
func (f Fold[E, S]) Run(ctx context.Context, bus *Bus, mode ...Mode) error {
	p, err := f.program()
	if err != nil {
		return err
	}
	p.once, p.linger, p.commitBytes = slices.Contains(mode, Once), stepLinger, foldCommitBytes
	flat := isFlat(reflect.TypeFor[S]())
	p.open = func(ctx context.Context, p *part, state store.State) (task.Worker, error) {
		w := &folder[E, S]{Fold: f, part: p, state: state, flat: flat, cache: map[string]*cell[S]{}, budget: bus.cacheBytes / p.Parts}
		return newStepper(ctx, p, state, w, true)
	}
	return p.run(ctx, bus)
}

func (f Fold[E, S]) program() (*program, error) {
	if f.From == "" || f.Apply == nil {
		return nil, fmt.Errorf("the fold %s needs From and Apply", f.Name)
	}
	if err := checkState[S](); err != nil {
		return nil, fmt.Errorf("the fold %s cannot run: %w", f.Name, err)
	}
	return &program{name: f.Name, kind: foldKind, input: f.From, output: f.To, whole: f.Key != nil}, nil
}

// State returns a key's state as of the last commit, whether or not the fold is running.
// It needs only the fold's Name. A fold that has never run has no states.
func (f Fold[E, S]) State(ctx context.Context, bus *Bus, key string) (state S, found bool, err error) {
	err = f.view(ctx, bus, func(ctx context.Context, _ int, v store.View) error {
		values, err := v.Get(ctx, foldKey(key))
		if err != nil || values[0] == nil {
			return err
		}
		if err := decodeVersioned(values[0], &state); err != nil {
			return err
		}
		found = true
		return errLoopEnded
	})
	return state, found, err
}

// Keyed is a key of a [Fold], with its state.
type Keyed[S any] struct {
	Key   string
	State S
}

// States yields the committed states, whether or not the fold is running: partition by
// partition, and by key within each. An error is yielded last.
func (f Fold[E, S]) States(ctx context.Context, bus *Bus) iter.Seq2[Keyed[S], error] {
	return func(yield func(Keyed[S], error) bool) {
		// After a change of holder, the scan goes on from here.
		partition, keys := 0, store.Prefix(foldKey(""))
		err := f.view(ctx, bus, func(ctx context.Context, p int, v store.View) error {
			if p < partition {
				return nil
			}
			for e, err := range v.Scan(ctx, keys) {
				var k Keyed[S]
				if err == nil {
					k.Key, err = string(e.Key[1:]), decodeVersioned(e.Value, &k.State)
				}
				if err != nil {
					return err
				}
				if keys.From = append(foldKey(k.Key), 0); !yield(k, nil) {
					return errLoopEnded
				}
			}
			partition, keys = p+1, store.Prefix(foldKey(""))
			return nil
		})
		if err != nil {
			yield(Keyed[S]{}, err)
		}
	}
}

// view calls read with each partition's state, until it returns errLoopEnded.
func (f Fold[E, S]) view(ctx context.Context, bus *Bus, read func(ctx context.Context, partition int, v store.View) error) error {
	if err := checkState[S](); err != nil {
		return err
	}
	return bus.work(ctx, func(ctx context.Context, service engine.Service, s store.Store) error {
		c, err := service.Definitions(ctx)
		if err != nil {
			return err
		}
		r := c.Programs[f.Name]
		if r == nil {
			return nil
		} else if r.Kind != foldKind {
			return fmt.Errorf("the %s %s is no fold", r.Kind, r.Name)
		}
		for _, o := range r.Owners() {
			v, err := s.View(ctx, o)
			if err != nil {
				return err
			}
			err = func() error {
				defer v.Close()
				return read(ctx, o.Partition, v)
			}()
			if errors.Is(err, errLoopEnded) {
				return nil
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// foldKey is where a key's state is kept.
func foldKey(key string) []byte { return append(append(make([]byte, 0, len(key)+1), 'k'), key...) }
