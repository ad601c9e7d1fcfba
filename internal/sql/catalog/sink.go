package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/headwater-stream/headwater/internal/store"
)

// Sink writes a stream or table to an outside system.
type Sink struct {
	Name   string `json:"name"`
	Serial int64  `json:"serial"`
	// ID is random. Targets tell sinks apart by it, also those of other deployments.
	ID    string `json:"id"`
	Input string `json:"input"` // The name of a relation.
	// Edition counts how often the sink had to start over, as when its input was rebuilt.
	Edition int64 `json:"edition,omitzero"`
	// Start is where the edition began, by partition. Nil is the beginning.
	Start  []store.Offset `json:"start,omitzero"`
	Target *Source        `json:"target"`
	Definition
}

// Owner returns the state that the sink's task has.
func (s *Sink) Owner() store.Owner { return store.Owner{Task: fmt.Sprintf("sink/%d", s.Serial)} }

// SinkList returns the sinks in order of creation.
func (c *Catalog) SinkList() []*Sink {
	return slices.SortedFunc(maps.Values(c.Sinks), func(a, b *Sink) int { return cmp.Compare(a.Serial, b.Serial) })
}

// SinksOf returns the sinks that read a relation.
func (c *Catalog) SinksOf(name string) []*Sink {
	return slices.DeleteFunc(c.SinkList(), func(s *Sink) bool { return s.Input != name })
}
