package embedded

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/store"
)

// groups lives only in memory: a member is a call that is under way in the
// directory's holder, and so cannot outlast it.
type groups struct {
	mu     sync.Mutex
	joins  int
	byName map[string]*group
}

// group is replaced, never changed.
type group struct {
	members  []string
	replaced chan struct{}
}

func (g *groups) get(name string) *group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.byName[name]
}

func (g *groups) change(name string, edit func(members []string) []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var members []string
	if old := g.byName[name]; old != nil {
		members = slices.Clone(old.members)
		close(old.replaced)
		delete(g.byName, name)
	}
	if members = edit(members); len(members) > 0 {
		g.byName[name] = &group{members, make(chan struct{})}
	}
}

// Join implements store.Store.
func (s *Store) Join(ctx context.Context, name string) iter.Seq2[store.Members, error] {
	return func(yield func(store.Members, error) bool) {
		var self string
		s.groups.change(name, func(members []string) []string {
			s.groups.joins++
			self = fmt.Sprintf("member-%012d", s.groups.joins)
			return append(members, self)
		})
		defer s.groups.change(name, func(members []string) []string {
			return slices.DeleteFunc(members, func(m string) bool { return m == self })
		})
		for {
			if _, err := s.current(ctx); err != nil {
				yield(store.Members{}, err)
				return
			}
			g := s.groups.get(name)
			if !yield(store.Members{Self: self, All: g.members}, nil) {
				return
			}
			select {
			case <-g.replaced:
			case <-s.closed:
			case <-ctx.Done():
			}
		}
	}
}

// Members implements store.Store.
func (s *Store) Members(ctx context.Context, name string) ([]string, error) {
	_, err := s.current(ctx)
	if g := s.groups.get(name); g != nil && err == nil {
		return g.members, nil
	}
	return nil, err
}
