// Package shard reads the shards of an Amazon Kinesis stream, for sources and
// consumers alike. It links no client: the package kinesis provides the Stream.
//
// What must stay true:
//   - A shard is read only when each of its parents has ended or expired, which keeps
//     the records of every partition key in order.
//   - A Reader gives each record after its Position once, or fails with ErrExpired.
//     Kinesis itself would jump to the oldest record that it still has.
//   - All times are on Kinesis' clock, in milliseconds since the epoch.
package shard

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
)

// Stream is the calls of Kinesis on one stream. It is safe for concurrent use, waits
// out throttling, and marks a refusal as task.Permanent.
type Stream interface {
	// Shards lists all that have not expired.
	Shards(ctx context.Context) ([]Shard, error)
	Describe(ctx context.Context) (Summary, error)
	// Seek returns an iterator at a sequence number or, if that is empty, no later than
	// a time. The time 0 is the oldest record. It may fail with ErrSequence.
	Seek(ctx context.Context, shard, sequence string, since int64) (iterator string, err error)
	// Get returns at most limit records, or ErrIterator.
	Get(ctx context.Context, iterator string, limit int) (Reply, error)
	// Now is the time on Kinesis' clock.
	Now() time.Time
}

// The errors of a Stream that a Reader can get over.
var (
	ErrIterator = errors.New("the iterator has expired")
	ErrSequence = errors.New("the shard does not know the sequence number")
)

// Summary describes a stream.
type Summary struct {
	Created   int64 // It tells a stream from an earlier one of the same name.
	Retention time.Duration
}

// Shard is one part of a stream.
type Shard struct {
	ID                  string
	Parents             []string // One after a split, and two after a merge.
	FirstHash, LastHash *big.Int
	Closed              bool
}

// Reply is what one read gave.
type Reply struct {
	Records []Record
	Next    string // Empty at the end of a closed shard, and only there.
	Behind  time.Duration
}

// Record is a record of Kinesis, or one member of a KPL aggregate.
type Record struct {
	Key      string
	Data     []byte
	Sequence string
	Sub      int64 // Its place in its aggregate.
	Arrived  int64
}

// Position returns the position just after the record.
func (r Record) Position() Position {
	return Position{Sequence: r.Sequence, Sub: r.Sub, Arrived: r.Arrived, Through: r.Arrived}
}

// Position is how far a shard has been read. The zero Position is before its oldest
// record. Its JSON is a stored format.
type Position struct {
	// Sequence, Sub and Arrived are those of the last record read, if there is one.
	Sequence string `json:"sequence,omitzero"`
	Sub      int64  `json:"sub,omitzero"`
	Arrived  int64  `json:"arrived,omitzero"`
	// Since, until there is such a record, passes over those that arrived earlier.
	Since int64 `json:"since,omitzero"`
	// Through is a time before which no unread record arrived, or 0 if none is known. It
	// tells a quiet shard, whose last record has expired, from one that has lost records.
	Through int64 `json:"through,omitzero"`
	Ended   bool  `json:"ended,omitzero"`
}

// throughStep is how far Through moves before that alone is worth a write.
const throughStep = 10 * time.Minute

// Outdates reports whether p should be stored in the place of a saved position.
func (p Position) Outdates(saved Position) bool {
	moved := p.Through - saved.Through
	p.Through = saved.Through
	return p != saved || moved >= throughStep.Milliseconds()
}

// Has reports whether a record lies at or before the position.
func (p Position) Has(r Record) bool {
	if p.Sequence == "" {
		return r.Arrived < p.Since
	}
	return r.Position().Checkpoint().Compare(p.Checkpoint()) <= 0
}

// Checkpoint returns the position as a consumer knows it, if it has a record.
func (p Position) Checkpoint() consume.Position {
	return consume.Position{Sequence: p.Sequence, Subsequence: p.Sub}
}

// Start is where reading begins in a stream of which nothing has been read. The zero
// Start is the oldest record.
type Start struct {
	Latest bool
	Time   time.Time
}

// ParseStart reads "earliest", "latest" or a time.
func ParseStart(text string) (Start, error) {
	if latest := strings.EqualFold(text, "latest"); latest || strings.EqualFold(text, "earliest") {
		return Start{Latest: latest}, nil
	}
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return Start{Time: at}, nil
		}
	}
	return Start{}, fmt.Errorf("%q is neither earliest, latest nor a time like 2027-01-31T09:00:00Z", text)
}

// Position pins the start. The latest place becomes a time, since a restart before
// the first record would otherwise skip whatever came in between.
func (s Start) Position(now time.Time) Position {
	switch {
	case s.Latest:
		return Position{Since: now.UnixMilli(), Through: now.UnixMilli()}
	case s.Time.IsZero():
		return Position{}
	}
	return Position{Since: max(0, s.Time.UnixMilli())}
}
