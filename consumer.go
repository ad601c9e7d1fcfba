package headwater

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
)

// Consumer is what [Consume] runs. Only Process is required.
//
// Each shard, which is a topic's partition or a Kinesis shard, has its own calls of the
// hooks and updaters. No two calls overlap, even of different shards, unless Parallel is set.
// A call that returns an error is made again after a pause, unless the error is [Permanent].
// A panic ends the consumer, and Consume returns it as an error.
type Consumer[T any] struct {
	// Initialize is called when this process takes a shard on.
	Initialize func(context.Context, *Shard) error
	// Process is called with each batch, which is never empty and belongs to the callee.
	Process func(context.Context, *Shard, []Delivery[T]) error
	// Shutdown is called last for each shard that was initialized, unless a hook panicked.
	// Its context is not cancelled.
	Shutdown func(context.Context, *Shard, ShutdownReason) error
	// Checkpoint says when the consumer's place is saved. The default is after each batch.
	Checkpoint Checkpointing
	Updaters   []Updater

	// From is where the stream is. The default is the Bus.
	From Feed
	// Once makes Consume return when it has caught up.
	Once bool
	// MaxRecords bounds a batch. The default is 10,000.
	MaxRecords int
	// Parallel lets the calls for different shards overlap.
	Parallel bool
	// RejectFailures gives up on a batch after three tries. Process then gets its records
	// one by one, and those that still fail go to REJECTS. An error marked by [Reject] does
	// that at once, for the records that get such an error again.
	RejectFailures bool

	// LogFile is appended to by the consumer and its shards' loggers, instead of the Bus's
	// logger. Each line has the time in UTC and the level.
	LogFile string
	// LogLevel is the least level that is logged. It may be [LogOff].
	LogLevel slog.Level
}

// LogOff is the level at which nothing is logged.
const LogOff = slog.Level(math.MaxInt)

// Delivery is a record as a consumer gets it.
type Delivery[T any] struct {
	// Value is Data as a T. A string or []byte takes any data, and other types take JSON. A
	// record that does not fit goes to REJECTS instead.
	Value        T
	Data         []byte // It must not be changed.
	PartitionKey string // A topic's key, or empty.
	Position
	Time time.Time
}

// Position is the place of a record in its shard.
type Position struct {
	SequenceNumber    string // In a topic, the offset.
	SubsequenceNumber int64  // Within a KPL aggregate.
}

// Updater is work that a consumer does at intervals, between batches and while it is idle.
type Updater struct {
	Every  time.Duration // The first call comes this long after Initialize.
	Update func(context.Context, *Shard) error
}

// Checkpointing says when a consumer's place is saved. What follows that place comes again
// after a restart. The end of a Kinesis shard is always saved, after Shutdown.
type Checkpointing struct {
	mode  checkpointMode
	every time.Duration
}

type checkpointMode int

const (
	atIntervals checkpointMode = iota
	byHand
	never
)

// EachBatch saves the place after each batch.
func EachBatch() Checkpointing { return Checkpointing{} }

// Every saves the place at most once in each period, and after Shutdown.
func Every(period time.Duration) Checkpointing { return Checkpointing{every: period} }

// ByHand leaves it to the hooks to call [Shard.Checkpoint] or [Shard.CheckpointAt].
func ByHand() Checkpointing { return Checkpointing{mode: byHand} }

// Never saves no place, and refuses a hook that asks to, so each run reads the same records.
func Never() Checkpointing { return Checkpointing{mode: never} }

// ShutdownReason says why a consumer leaves a shard.
type ShutdownReason = consume.Reason

// The reasons for a shutdown.
const (
	// Stopped is for a consumer that has caught up under Once, was cancelled, has failed
	// for good, or hands the shard over to another process.
	Stopped = consume.Stopped
	// ShardEnded follows the last record of a Kinesis shard that was split or merged.
	ShardEnded = consume.Ended
	// ShardLost says that another process has the shard, so that no checkpoint can be made.
	ShardLost = consume.Lost
)

// ErrShardLost refuses the checkpoint of a process that no longer owns the shard.
var ErrShardLost = consume.ErrLost
