// Package source pulls records from outside into a topic. Each source is a
// task.Job, whose place commits together with its records.
//
// A source has three layers. A transport (HTTP, files) fetches bytes and owns
// the place. A decoder turns bytes into records with ids, and lists the rest as
// rejects. The Target, which the caller gives, stores them.
package source

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	stdjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Target is where a source's records go.
type Target struct {
	Row  *column.Type // The STRUCT that records are decoded as.
	JSON json.Options
	// Known reports which ids the topic holds durably.
	Known func(ctx context.Context, ids []store.ID) ([]bool, error)
	// Emit prepares the step that stores a batch, which is never empty. Calls may
	// overlap. The steps run in order, but those after a bad page do not run at all.
	Emit func(Batch) task.Step
	// Table is set if the records are rows that change. They then have no ids, and
	// each is emitted whenever it is read.
	Table *FullReads
	// OnePage, if set, ends a walk at its first page with records, and hears what that
	// says about the others. A page that no rule follows is then no error.
	OnePage func(Paging)
	// Parent is set if the source has for_each.
	Parent *Parent
	// Logger is told of gaps. If it is nil, slog's default is.
	Logger *slog.Logger
}

// FullReads lets a table find the rows that are gone. A source with a cursor runs
// neither step, since it sees only what changed.
//
// Between a Begin and the next End, a source emits every row that exists: it may
// skip a whole read if nothing has changed, but no page or file of one. A read may
// span restarts. One that starts again from its first row runs Begin again, and
// one that fails or has unreadable input never runs End.
type FullReads struct{ Begin, End task.Step }

// Batch is records on their way to a topic.
type Batch struct {
	// Values has the records as they came. Its memory is reused once the commit
	// that holds its step is durable.
	Values *column.Vector
	Rows   *column.Vector
	Faults []column.Fault
	IDs    []store.ID // Nil if the records have no identity.
	// Keys and Times are nil unless the records came with their own. A stream's key
	// columns and timestamp property come first.
	Keys  *column.Vector
	Times []int64
	// Source is the file, object or URL that all of them came from. It holds no secret.
	Source string
	// Position spells where a row came from. It holds no secret.
	Position func(row int) string
}

// NewJob returns the job that runs a source.
func NewJob(cfg *Config, shared *Shared, target Target) task.Job {
	if target.Logger == nil {
		target.Logger = slog.Default()
	}
	return &job{cfg: cfg, shared: shared, target: target,
		decoder: newDecoder(target.Row, target.JSON, nil, cfg.eventID, cfg.cursorPath)}
}

type job struct {
	cfg     *Config
	shared  *Shared
	target  Target
	decoder *decoder
	buffers buffers
	warned  sync.Map // What the converters have warned of.
}

func (j *job) Open(ctx context.Context, state store.State) (task.Worker, error) {
	if j.cfg.transport == fromFiles {
		return openFiles(ctx, j, state)
	}
	if j.cfg.transport == fromBucket {
		return openBucketSource(ctx, j, state)
	}
	if j.cfg.transport == fromDatabase {
		return openDatabaseSource(ctx, j, state)
	}
	if j.cfg.transport == fromKinesis {
		return openKinesisSource(ctx, j, state)
	}
	return openHTTP(ctx, j, state)
}

// emit prepares the step that stores decoded records and lists the rejects. The
// buffer that holds the values, if there is one, is reused after the commit.
func (j *job) emit(r *records, buffer []byte) task.Step {
	var keep task.Step
	if r.Values.Len > 0 {
		keep = j.target.Emit(r.Batch)
	}
	return func(ctx context.Context, tx *task.Tx) error {
		tx.Counters.Read += int64(r.Values.Len + len(r.rejects))
		tx.Reject(r.rejects...)
		tx.Hold(max(0, max(cap(buffer), r.Values.Len*task.RowBytes)-len(r.Values.Data)))
		if buffer != nil {
			tx.After(func() { j.buffers.put(buffer) })
		}
		if keep == nil {
			return nil
		}
		return keep(ctx, tx)
	}
}

// rest waits until the next poll is due.
func (j *job) rest(ctx context.Context, interval time.Duration) error {
	if j.cfg.never {
		<-ctx.Done()
		return ctx.Err()
	}
	return sleep(ctx, interval)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lazyRegexp is for a pattern that is slow to compile, which every start would wait for.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// stateVersion is the first byte of every value that a source keeps in state.
const stateVersion = 1

// encodeState writes a value for a task's state: the version, then JSON.
func encodeState(value any) []byte {
	// The structs of this package hold nothing that JSON cannot.
	text, _ := stdjson.Marshal(value, jsontext.AllowInvalidUTF8(true))
	return append([]byte{stateVersion}, text...)
}

// decodeState leaves out as it is if the value is absent.
func decodeState(value []byte, out any) error {
	if value == nil {
		return nil
	}
	text, err := checkVersion(value)
	if err != nil {
		return err
	}
	if err := stdjson.Unmarshal(text, out); err != nil {
		return fmt.Errorf("%w: a source's saved place: %w", store.ErrCorrupt, err)
	}
	return nil
}

func checkVersion(value []byte) (rest []byte, err error) {
	if len(value) == 0 || value[0] != stateVersion {
		return nil, fmt.Errorf("%w: a source's saved place is not of version %d: was it written by a newer Headwater?", store.ErrCorrupt, stateVersion)
	}
	return value[1:], nil
}

// loadState decodes the value of one key.
func loadState(ctx context.Context, state store.State, key []byte, out any) error {
	values, err := state.Get(ctx, key)
	if err != nil {
		return err
	}
	return decodeState(values[0], out)
}
