// Package consume hands the records of a feed's shards to a user's processor, and
// keeps its checkpoints. One piece of logic serves both kinds of feed, topics and
// Kinesis streams, and both kinds of processor, Go functions and child processes.
//
// A checkpoint never passes a record that the processor was not given, and never goes
// back. What follows the checkpoint comes again after a restart.
package consume

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
)

// ErrLost says that a shard has another owner now.
var ErrLost = errors.New("the shard has another owner")

// Feed is an outside service with streams of shards, which also keeps consumers'
// leases and checkpoints.
type Feed interface {
	// Share divides a stream's shards among the processes that run one consumer, and calls
	// serve, on a goroutine of its own, for each that this process comes to own. A shard is
	// served only after its parents have the checkpoint ShardEnd.
	//
	// To take a shard back, Share ends its call's context: with the cause ErrLost if the
	// lease is gone, and else it keeps the lease until serve returns, for a last checkpoint.
	// serve retries failures itself. It returns nil once it has stored ShardEnd, has been
	// stopped cleanly or, under Once, has caught up; and ErrLost if the lease is gone.
	// Any other error ends Share.
	//
	// Share returns when ctx ends or, under Once, when no shard is left that it could
	// serve and has not. Every call of serve has returned by then.
	Share(ctx context.Context, s Subscription, serve func(context.Context, Shard) error) error
}

// Subscription says what a consumer reads.
type Subscription struct {
	Consumer string // KCL's applicationName.
	Stream   string
	Once     bool
	Logger   *slog.Logger
}

// Shard is one shard, while this process owns it. Calls never overlap.
type Shard interface {
	ID() string
	// Start is the checkpoint that was stored when the shard was taken.
	Start() Position
	// Read returns the next records after a position, without waiting for any to be
	// written. The position is the last that it returned, except at first and after a
	// failure, when it may be as early as Start.
	Read(ctx context.Context, after Position) (Batch, error)
	// Wait returns when it is time to read again after a batch that had caught up.
	// It is often cut short by its context.
	Wait(ctx context.Context) error
	// Checkpoint durably stores a position, or fails with ErrLost.
	Checkpoint(ctx context.Context, p Position) error
}

// Batch is the result of one read. It may have no records.
type Batch struct {
	Records            []Record // They belong to the caller.
	MillisBehindLatest int64
	CaughtUp           bool // No record follows for now.
	Ended              bool // No record will ever follow.
}

// Record is one record, or one member of an aggregate.
type Record struct {
	Position
	PartitionKey string
	Data         []byte
	UnixMilli    int64 // When it arrived.
}

// Position is the place of a record in its shard. As a checkpoint, it says that this
// record and all before it are done with.
type Position struct {
	Sequence    string // A whole number of any length, or a sentinel.
	Subsequence int64
}

// The sentinels that KCL has for a Sequence. The first three come before every record.
const (
	TrimHorizon = "TRIM_HORIZON"
	Latest      = "LATEST"
	AtTimestamp = "AT_TIMESTAMP"
	ShardEnd    = "SHARD_END"
)

// IsRecord reports whether the sequence is a number.
func (p Position) IsRecord() bool {
	return p.Sequence != "" && strings.Trim(p.Sequence, "0123456789") == ""
}

// Compare orders the positions of one shard.
func (p Position) Compare(other Position) int {
	if !p.IsRecord() || !other.IsRecord() {
		return cmp.Compare(p.stage(), other.stage())
	}
	a, b := strings.TrimLeft(p.Sequence, "0"), strings.TrimLeft(other.Sequence, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b), cmp.Compare(p.Subsequence, other.Subsequence))
}

func (p Position) stage() int {
	switch {
	case p.IsRecord():
		return 0
	case p.Sequence == ShardEnd:
		return 1
	}
	return -1
}
