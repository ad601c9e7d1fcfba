package store

import "context"

// Mirror is a Store that can show how far tasks have read, to tools of its own. It
// never reads that back.
type Mirror interface {
	// MirrorPlaces takes the next offsets of every task that reads topics, by the task's name.
	MirrorPlaces(ctx context.Context, places map[string]map[Partition]Offset) error
}
