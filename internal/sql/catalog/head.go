package catalog

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/store"
)

var headKey = []byte("\x00head")

// Head is what a peek tells of the stored catalog.
type Head struct {
	Revision   int64 `json:"revision"`
	Unfinished bool  `json:"unfinished,omitzero"` // It has Chores.
}

// LoadHead reads the head from Owner's state, or from a peek at it.
func LoadHead(ctx context.Context, state store.State) (h Head, err error) {
	values, err := state.Get(ctx, headKey)
	if err != nil || values[0] == nil {
		return h, err
	}
	if err := json.Unmarshal(values[0], &h); err != nil {
		return h, fmt.Errorf("%w: catalog: %w", store.ErrCorrupt, err)
	}
	return h, nil
}

func (c *Catalog) writeHead(state *store.Changes) error {
	value, err := json.Marshal(Head{c.Revision, len(c.Chores) > 0})
	state.Set(headKey, value)
	return err
}

// Reuse gives c those of old's entries that are equal to its own, since an entry's
// identity is what tells whether it has changed.
func (c *Catalog) Reuse(old *Catalog) {
	reuse(c.Relations, old.Relations)
	reuse(c.Queries, old.Queries)
	reuse(c.Programs, old.Programs)
	reuse(c.Sinks, old.Sinks)
	reuse(c.Types, old.Types)
}

func reuse[T any](entries, old map[string]*T) {
	stored := func(entry *T) string {
		text, _ := json.Marshal(entry, json.Deterministic(true)) // It has been stored this way.
		return string(text)
	}
	for name, entry := range entries {
		if before := old[name]; before != nil && stored(before) == stored(entry) {
			entries[name] = before
		}
	}
}
