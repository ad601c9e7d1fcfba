package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/headwater-stream/headwater/internal/store"
)

// Reset is the package's Reset for every source, also those that take a connector
// to find their latest place.
func (s *Shared) Reset(ctx context.Context, cfg *Config, state store.State, to string) (changes store.Changes, err error) {
	if cfg.transport == fromKinesis {
		return s.resetKinesis(ctx, cfg, state, to)
	}
	if cfg.transport != fromBucket {
		return Reset(ctx, cfg, state, to)
	}
	if to = strings.ToLower(to); to != resetEarliest && to != resetLatest {
		return changes, fmt.Errorf("a bucket has no cursor, so it can be reset only to %s or %s", resetEarliest, resetLatest)
	}
	changes.DeleteRange(store.Prefix(objectPrefix))
	if changes.Delete(bucketKey); to == resetEarliest {
		return changes, nil
	}
	b, err := s.openBucket(ctx, cfg)
	if err != nil {
		return changes, err
	}
	defer b.close()
	reading, listing := cfg.reading(), cfg.polled()
	for page, err := range b.pages(ctx) {
		if err != nil {
			return changes, err
		}
		for _, o := range page {
			tag := objectTag(o, reading)
			changes.Set(b.stateKey(o), encodeState(objectState{Tag: tag, Done: true}))
			listing.Tag += tag
		}
		if changes.Size() > store.MaxCommitBytes {
			return changes, fmt.Errorf("the list of its objects takes over %d MiB, the limit of a commit: narrow the uri instead", store.MaxCommitBytes>>20)
		}
	}
	changes.Set(bucketKey, encodeState(listing))
	return changes, nil
}
