package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// Entry is a key of a task's state, with its value.
type Entry struct{ Key, Value []byte }

// Range is the keys from From up to, but not including, To. An empty To has no end.
type Range struct{ From, To []byte }

// Prefix returns the range of the keys that start with prefix.
func Prefix(prefix []byte) Range {
	to := bytes.Clone(prefix)
	for len(to) > 0 && to[len(to)-1] == 0xFF {
		to = to[:len(to)-1]
	}
	if len(to) > 0 {
		to[len(to)-1]++
	}
	return Range{From: prefix, To: to}
}

// Op is a kind of change to state.
type Op uint8

// The kinds of change.
const (
	OpSet Op = iota
	OpDelete
	OpDeleteRange
)

// Change is one change to state. OpDeleteRange removes Range{Key, Value}.
type Change struct {
	Op         Op
	Key, Value []byte
}

// Changes lists changes to state, to be applied in order. It copies the bytes
// that it is given into one buffer. The zero value is empty.
type Changes struct {
	data       []byte
	longestKey int
}

// Set gives key a value.
func (c *Changes) Set(key, value []byte) { c.Add(Change{OpSet, key, value}) }

// Delete removes key.
func (c *Changes) Delete(key []byte) { c.Add(Change{OpDelete, key, nil}) }

// DeleteRange removes the keys in r.
func (c *Changes) DeleteRange(r Range) { c.Add(Change{OpDeleteRange, r.From, r.To}) }

// Add lists a change of any kind.
func (c *Changes) Add(change Change) {
	if size := 1 + 2*binary.MaxVarintLen32 + len(change.Key) + len(change.Value); cap(c.data)-len(c.data) < size {
		// Left to itself, append would copy a large list five times over.
		c.data = slices.Grow(c.data, size+len(c.data))
	}
	data := append(c.data, byte(change.Op))
	data = append(binary.AppendUvarint(data, uint64(len(change.Key))), change.Key...)
	c.data = append(binary.AppendUvarint(data, uint64(len(change.Value))), change.Value...)
	c.longestKey = max(c.longestKey, len(change.Key))
}

// Size returns the bytes that the list takes, which is 0 only if it is empty.
func (c *Changes) Size() int { return len(c.data) }

// All yields the changes in order. Their bytes belong to the list.
func (c *Changes) All() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for place := 0; place < c.Size(); {
			var change Change
			if change, place = c.At(place); !yield(change) {
				return
			}
		}
	}
}

// At returns the change at a place, and the place of the next. The first is at 0, and
// Size is the place after the last.
func (c *Changes) At(place int) (change Change, next int) {
	key, rest := cutSized(c.data[place+1:])
	value, rest := cutSized(rest)
	return Change{Op(c.data[place]), key, value}, len(c.data) - len(rest)
}

// KeyAt returns only the key of the change at a place.
func (c *Changes) KeyAt(place int) []byte {
	key, _ := cutSized(c.data[place+1:])
	return key
}

func cutSized(b []byte) (field, rest []byte) {
	size, n := binary.Uvarint(b)
	end := n + int(size)
	return b[n:end:end], b[end:]
}
