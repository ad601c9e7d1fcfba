package task

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/store"
)

// SetPlace moves the place of a task that is not running.
func SetPlace(ctx context.Context, s store.Store, o store.Owner, place Place) error {
	return store.Edit(ctx, s, o, func(_ store.State, c *store.Commit) error { return place.WriteTo(&c.State) })
}

// StartAt gives a task its first place. One that has a place keeps it.
func StartAt(ctx context.Context, s store.Store, o store.Owner, place Place) error {
	return store.Edit(ctx, s, o, func(state store.State, c *store.Commit) error {
		if old, err := LoadPlace(ctx, state); err != nil || old != nil {
			return err
		}
		return place.WriteTo(&c.State)
	})
}

// WriteTo adds the place to a commit of a task's state.
func (p Place) WriteTo(state *store.Changes) error {
	value, err := json.Marshal(p)
	state.Set(placeKey, value)
	return err
}

// Flow counts what a task has passed to and taken from the other parts of its
// query. It is among the keys that Store.Peek shows, so that a part can tell
// whether it has all that another has sent. Entries are rows and marks.
type Flow struct {
	Sent      []int64 `json:"sent,omitzero"` // Entries, by receiver.
	Taken     int64   `json:"taken,omitzero"`
	SentRows  int64   `json:"sent_rows,omitzero"`
	TakenRows int64   `json:"taken_rows,omitzero"`
}

var flowKey = []byte("\x00flow")

// LoadFlow returns the Flow in a task's state.
func LoadFlow(ctx context.Context, state store.State) (flow Flow, err error) {
	values, err := state.Get(ctx, flowKey)
	if err != nil {
		return flow, err
	}
	err = unmarshalState(values[0], &flow)
	return flow, err
}

// WriteTo adds the flow to a commit of a task's state.
func (f Flow) WriteTo(state *store.Changes) error {
	value, err := json.Marshal(f)
	state.Set(flowKey, value)
	return err
}
