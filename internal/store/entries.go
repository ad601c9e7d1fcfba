package store

import (
	"bytes"
	"context"
	"iter"
	"slices"
)

// Entries is a small State in memory, in order of key.
type Entries []Entry

// Peeked is the range of keys that Store.Peek returns.
var Peeked = Prefix([]byte{0})

func (e Entries) find(key []byte) (int, bool) {
	return slices.BinarySearchFunc(e, key, func(entry Entry, key []byte) int { return bytes.Compare(entry.Key, key) })
}

// Get implements State.
func (e Entries) Get(_ context.Context, keys ...[]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	for i, key := range keys {
		if at, found := e.find(key); found {
			values[i] = append([]byte{}, e[at].Value...)
		}
	}
	return values, nil
}

// Scan implements State.
func (e Entries) Scan(_ context.Context, r Range) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		from, _ := e.find(r.From)
		for _, entry := range e[from:] {
			if len(r.To) > 0 && bytes.Compare(entry.Key, r.To) >= 0 || !yield(entry, nil) {
				return
			}
		}
	}
}
