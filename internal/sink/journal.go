package sink

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// saved is a sink's state, as JSON under savedKey. The offsets that count are not
// those of Place, but the task.Place beside it, which status reads and others may move.
type saved struct {
	Place    Place  `json:"place"`
	Prepared *Place `json:"prepared,omitzero"`
	Moved    bool   `json:"moved,omitzero"`
}

var savedKey = []byte("sink")

// load returns a Place with Version 0 if the sink has never run.
func load(ctx context.Context, state store.State) (s saved, err error) {
	values, err := state.Get(ctx, savedKey)
	if err != nil {
		return s, err
	}
	if values[0] != nil {
		if err := json.Unmarshal(values[0], &s); err != nil {
			return s, fmt.Errorf("%w: the sink's place: %w", store.ErrCorrupt, err)
		}
	}
	if s.Place.Version > placeVersion {
		return s, task.Permanent(fmt.Errorf("the sink's place has version %d: use a newer Headwater", s.Place.Version))
	}
	place, err := task.LoadPlace(ctx, state)
	if s.Place.Offsets = nil; len(place) > 0 {
		s.Place.Offsets = place[0]
	}
	return s, err
}

func (s saved) writeTo(state *store.Changes) error {
	value, err := json.Marshal(s)
	if err != nil {
		return err
	}
	state.Set(savedKey, value)
	return task.Place{s.Place.Offsets}.WriteTo(state)
}

// anew returns the start of another pass.
func (p Place) anew(edition int64, offsets []store.Offset) Place {
	return Place{Version: placeVersion, Edition: edition, Pass: rand.Text(), Offsets: offsets, Read: p.Read, Written: p.Written}
}

// sameCommit reports whether two places come from one commit. Their offsets may
// still differ, by gaps in the log.
func (p Place) sameCommit(other Place) bool {
	return p.Pass == other.Pass && p.Serial == other.Serial && slices.Equal(p.Last, other.Last)
}

// Reset returns the changes to a stopped sink's state that move it to some offsets.
func Reset(ctx context.Context, state store.State, edition int64, offsets []store.Offset) (changes store.Changes, err error) {
	s, err := load(ctx, state)
	if err != nil {
		return changes, err
	}
	moved := saved{Place: s.Place.anew(edition, offsets), Moved: true}
	moved.Place.Note = s.Place.Note
	err = moved.writeTo(&changes)
	return changes, err
}

// undecided is the error for a target whose rows the sink cannot account for.
func (s Spec) undecided(cause string) error {
	return task.Permanent(fmt.Errorf("%s. Remove those rows to have all written again, or say where to go on: headwater reset %s --to earliest adds all rows, and --to latest only new ones",
		cause, s.Name))
}

// Journal is how a Target moves the sink's place. It is valid only during the call
// that was given it.
type Journal struct {
	// Queue is the task's, for pauses and quotas.
	Queue *task.Queue
	// Underway says that the target is about to be busy with the rows. See Limits.Staged.
	Underway func()

	topic   string
	saved   saved // As last queued.
	next    Place // Past the rows given to Write, but without those that open adds.
	open    []*Batch
	rejects []task.Reject // Not yet queued.
	pending bool          // Rows were given to Write since the last Commit.
	// noted says that the attempt has stored something other than progress.
	noted, progressed bool
}

// maxUnlisted bounds the rejects that wait for a commit.
const maxUnlisted = 10_000

// begin moves past the rows of a Write.
func (j *Journal) begin(batches []*Batch) {
	j.next.Offsets, j.next.Last = slices.Clone(j.next.Offsets), slices.Clone(j.next.Last)
	for _, b := range batches {
		for p, mark := range b.last {
			j.next.Last = append(j.next.Last, make([]Mark, max(0, int(p)+1-len(j.next.Last)))...)
			j.next.Offsets[p], j.next.Last[p] = mark.Offset+1, mark
		}
		j.next.Read += int64(b.Len())
	}
	j.open, j.pending = batches, true
}

// tally takes in what has become of the rows of the present Write.
func (j *Journal) tally() {
	for _, b := range j.open {
		j.next.Written += int64(b.Len())
		for row, reason := range b.reasons {
			if reason == "" {
				continue
			}
			if j.next.Written--; reason != unlisted {
				position := task.Position(j.topic, int(b.Partitions[row]), b.Offsets[row])
				j.rejects = append(j.rejects, task.Reject{Reason: reason, Position: position, ID: store.NewID([]byte(j.next.Pass + position))})
			}
		}
	}
	j.open = nil
}

// Pass returns Place.Pass.
func (j *Journal) Pass() string { return j.next.Pass }

// Place returns the place that Commit will store. No row may be refused afterwards.
func (j *Journal) Place() Place {
	j.tally()
	p := j.next
	p.Serial++
	return p
}

// List makes the refusals so far durable. A target that keeps the place itself calls
// it before its own commit, since those rows will not come again.
func (j *Journal) List(ctx context.Context) error {
	if j.tally(); len(j.rejects) == 0 {
		return nil
	}
	j.noted = true
	return j.sync(ctx)
}

// Prepare durably says that the rows so far are about to be published. If no Commit
// follows, the next Resume gets their place, with the note, as Resumption.Prepared.
// Rows may still be refused afterwards, unless Resume would ever return that place.
func (j *Journal) Prepare(ctx context.Context, note string) error {
	open, written := j.open, j.next.Written
	prepared := j.Place()
	j.open, j.next.Written = open, written // They are tallied again, and ids keep their rejects single.
	prepared.Note, j.saved.Prepared, j.noted = note, &prepared, true
	return j.sync(ctx)
}

// Commit says that the rows given to Write have arrived for good. The store learns
// it soon, and before any later Prepare.
func (j *Journal) Commit(ctx context.Context, note string) error {
	j.next = j.Place()
	j.next.Note = note
	j.saved, j.pending, j.progressed = saved{Place: j.next}, false, true
	return j.store(ctx)
}

// skipTo moves past offsets that hold no record.
func (j *Journal) skipTo(ctx context.Context, ends []store.Offset) error {
	offsets := slices.Clone(j.next.Offsets)
	for p := range offsets {
		offsets[p] = max(offsets[p], ends[p])
	}
	if j.pending || slices.Equal(offsets, j.next.Offsets) {
		return nil
	}
	j.next.Offsets, j.saved.Place.Offsets = offsets, offsets
	return j.store(ctx)
}

func (j *Journal) sync(ctx context.Context) error {
	if err := j.store(ctx); err != nil {
		return err
	}
	return j.Queue.Sync(ctx)
}

// store queues the step that saves the state and lists the rejects.
func (j *Journal) store(ctx context.Context) error {
	s, rejects := j.saved, j.rejects
	j.rejects = nil
	return j.Queue.Do(ctx, 256*len(rejects), func(_ context.Context, tx *task.Tx) error {
		tx.Reject(rejects...)
		tx.Counters.Read = s.Place.Read
		tx.SetWritten(s.Place.Written)
		return s.writeTo(&tx.State)
	})
}
