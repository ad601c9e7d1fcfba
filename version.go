package headwater

import (
	"context"
	"fmt"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/versions"
)

// Expectation is a condition on an event's key. Its zero value is none.
type Expectation struct {
	version int64
	set     bool
}

// AtVersion expects the key to have exactly n events before this one, counting earlier
// ones in the same call. A new key has version 0.
func AtVersion(n int64) Expectation { return Expectation{n, true} }

// VersionError says that an append stored nothing, because a key had another version
// than an event expected.
type VersionError struct {
	Topic            string
	Key              []byte
	Expected, Actual int64
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("the key %.200q of %s is at version %d, not %d, so nothing was appended", e.Key, e.Topic, e.Actual, e.Expected)
}

// Version returns how many events a topic has with a key. It names the topic as
// [Bus.Append] does.
func (b *Bus) Version(ctx context.Context, topic string, key []byte) (int64, error) {
	result, err := b.versioned(ctx, topic, versions.Request{Ask: key})
	return result.Version, err
}

func (b *Bus) versioned(ctx context.Context, topic string, req versions.Request) (versions.Result, error) {
	d, err := b.directory()
	if err != nil {
		return versions.Result{}, err
	}
	return d.AppendVersioned(ctx, engine.VersionedRequest{Name: topic, Request: req})
}

func (b *Bus) appendVersioned(ctx context.Context, topic string, events []Event, records store.Records, ids []store.ID) (store.Tally, error) {
	req := versions.Request{Records: records, IDs: ids, Expected: map[int]int64{}}
	for i, e := range events {
		if e.Expect.set && e.Key == nil {
			return store.Tally{}, fmt.Errorf("event %d expects a version, and so needs a key", i+1)
		} else if e.Expect.set {
			req.Expected[i] = e.Expect.version
		}
	}
	result, err := b.versioned(ctx, topic, req)
	if err == nil && result.Conflict >= 0 {
		e := events[result.Conflict]
		err = &VersionError{Topic: topic, Key: e.Key, Expected: e.Expect.version, Actual: result.Version}
	}
	return result.Tally, err
}
