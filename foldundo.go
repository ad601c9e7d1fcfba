package headwater

// A rejected event must leave its key's state as it was, whatever Apply did first. A flat
// state is copied before each event. A deep copy of any other would cost its size for every
// event, so it is rebuilt only after a rejection: from its last JSON, and the events since.

import (
	"context"
	"fmt"
	"reflect"
	"time"
)

// isFlat reports whether a type refers to nothing that can change.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !isFlat(f.Type) {
				return t == reflect.TypeFor[time.Time]()
			}
		}
	}
	return true
}

// past is how a state came to be what it is.
type past struct {
	from   []byte // As the store would hold it. Nil stands for what it does hold.
	values [][]byte
}

// remember notes an event that was applied, and returns the memory which that holds.
func (c *cell[S]) remember(r *Record) int {
	if c.past == nil {
		c.past = &past{}
	}
	c.past.values = append(c.past.values, r.Value)
	return len(r.Value) + recordOverhead
}

// rebuild makes a state again from its past, and starts a new past there, so that no event
// is replayed twice.
func (w *folder[E, S]) rebuild(ctx context.Context, c *cell[S]) error {
	if c.past == nil {
		c.past = &past{}
	}
	p := c.past
	if p.from == nil && c.size > 0 {
		values, err := w.state.Get(ctx, foldKey(c.key))
		if err != nil {
			return err
		}
		p.from = values[0]
	}
	c.state = *new(S)
	if err := decodeVersioned(p.from, &c.state); err != nil || p.values == nil {
		return err
	}
	for _, value := range p.values {
		var event E
		err := decode(ctx, w.part.formats, value, &event)
		if err == nil {
			err = w.apply(ctx, c, event)
		}
		if err != nil {
			// It is not wrapped, since a second rejection would pass for the first.
			return fmt.Errorf("key %.100q: undo a rejected event: an earlier one now fails: %s", c.key, err.Error())
		}
	}
	text, err := encodeState(&c.state)
	p.from, p.values = versioned(text), nil
	return err
}
