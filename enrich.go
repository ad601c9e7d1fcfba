package headwater

import (
	"context"
	"fmt"
	"slices"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Enrich reads a stream, a table or a topic from its beginning, and stores what fn makes of
// each record in another topic, exactly once, as the task with a name. fn returns any number
// of records, which get the key and the time of the one that it was given.
//
// If fn fails, the records before that one are committed, and it is tried again with
// backoff, unless the error is marked by [Reject] or [Permanent], or is a panic. After a
// crash fn may see a record again, but only one of its results is stored. A record that is
// no In is listed in REJECTS.
//
// fn sees each partition's records in order, and several partitions at once. The
// processes that run one name share the partitions. Unless mode is [Once], Enrich returns
// only when it fails, or with the cause when ctx ends.
func Enrich[In, Out any](ctx context.Context, bus *Bus, name, from, to string, fn func(context.Context, In) ([]Out, error), mode ...Mode) error {
	if from == "" || to == "" || fn == nil {
		return fmt.Errorf("the enricher %s needs something to read, a topic to write and a function", name)
	}
	p := program{
		name: name, kind: "enricher", input: from, output: to, once: slices.Contains(mode, Once), linger: stepLinger, commitBytes: enrichCommitBytes,
		open: func(ctx context.Context, p *part, state store.State) (task.Worker, error) {
			return newStepper(ctx, p, state, &enricher[In, Out]{part: p, fn: fn}, false)
		},
	}
	return p.run(ctx, bus)
}

type enricher[In, Out any] struct {
	part *part
	fn   func(context.Context, In) ([]Out, error)
	out  outbox
	made int // The records in out that whole visits have made.
	// The next commit is likely to be about as large as the last.
	lastRecords, lastBytes int
}

func (w *enricher[In, Out]) visit(ctx context.Context, entries []entry[In]) (bytes int, err error) {
	e := &entries[0]
	values, err := w.fn(ctx, e.value)
	if err != nil {
		return 0, refuseDone(err)
	}
	w.out.reserve(w.lastRecords, w.lastBytes)
	w.out.truncate(w.made)
	for i := range values {
		value, err := encode(&values[i])
		if err == nil {
			err = w.out.add(e.Key, value, e.Time.UnixMilli(), store.ID{})
		}
		if err != nil {
			return 0, Reject(err)
		}
		bytes += len(e.Key) + len(value) + recordOverhead
	}
	w.made = w.out.Len()
	return bytes, nil
}

// recordOverhead is about what a record takes in a commit, beside its key and value.
const recordOverhead = 16

func (w *enricher[In, Out]) flush(tx *task.Tx) error {
	if w.out.truncate(w.made); w.made > 0 {
		w.lastRecords, w.lastBytes = w.made*9/8, min(len(w.out.Values.Data), enrichCommitBytes)*9/8
	}
	w.out.send(w.part, tx)
	w.made = 0
	return nil
}
