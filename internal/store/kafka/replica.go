package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
)

const (
	// saveInterval bounds what is replayed twice after a crash.
	saveInterval = time.Second
	// A replay that took longer than maxReplay, which is well within compactionLag,
	// may have missed keys that compaction has since moved beyond its end.
	maxReplay = time.Minute
	// A replica older than maxReplicaAge, which is well within tombstoneRetention,
	// may have missed deletions.
	maxReplicaAge = 3 * 24 * time.Hour
)

// replica is the local copy of one of our logs. That of a changelog is the state
// of a task in the embedded store, and that of ids is a topic there, both under
// the log's name. All its methods need its lock, from local.lock.
type replica struct {
	*local
	log  string
	turn chan struct{}

	progress
	lease store.Lease    // Nil until progress is loaded, and after a failure.
	last  *store.Pending // Of the latest write.
	saved time.Time
	dirty bool
}

// progress says how much of its log a replica holds at least.
type progress struct {
	Log    topicID
	Offset store.Offset
	// Since is when the replica was last up to date, or else when it was begun.
	Since time.Time
	// Pieces counts the pieces of each value that is split, by the hash of its key in hex.
	Pieces map[string]int
}

func (r *replica) unlock() { <-r.turn }

func (r *replica) holdsIDs() bool { return strings.HasPrefix(r.log, idsPrefix) }

func (r *replica) owner() store.Owner { return store.Owner{Task: r.log} }

// clear empties the replica, and fences its lease. The note stays, and matches no
// log, so that a crash midway leaves nothing that is trusted or forgotten.
func (r *replica) clear(ctx context.Context) error {
	r.lease, r.dirty = nil, false
	if err := r.put(ctx, replicaKind+r.log, progress{}); err != nil {
		return err
	}
	if !r.holdsIDs() {
		return r.db.DropState(ctx, r.log)
	}
	if err := r.db.DeleteTopic(ctx, r.log); !errors.Is(err, store.ErrNoTopic) {
		return err
	}
	return nil
}

// load makes the replica one that a replay of the log up to end will bring up to date.
func (r *replica) load(ctx context.Context, log *topic, end store.Offset) (err error) {
	if r.lease != nil {
		if _, err := r.lease.Get(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			r.lease = nil // The embedded store has failed, and will open again.
		}
	}
	if r.lease == nil {
		r.progress, r.dirty = progress{}, false
		if _, err := r.get(ctx, replicaKind+r.log, &r.progress); err != nil {
			return err
		}
	}
	outdated := !r.holdsIDs() && r.Offset < end && time.Since(r.Since) > maxReplicaAge
	if r.Log != log.id || r.Offset > end || outdated {
		if err := r.clear(ctx); err != nil {
			return err
		}
		if r.holdsIDs() {
			if err := r.db.CreateTopic(ctx, store.Topic{Name: r.log, Partitions: 1}); err != nil {
				return err
			}
		}
		r.progress = progress{Log: log.id, Since: wallClock(), Pieces: map[string]int{}}
	}
	if r.lease == nil {
		lease, err := r.db.Claim(ctx, r.owner())
		if err != nil {
			return err
		}
		r.lease, r.last = lease, store.Failed(nil)
	}
	return nil
}

// wallClock is the time, such that a machine's sleep counts towards an age.
func wallClock() time.Time { return time.Now().Round(0) }

// catchUp replays the log up to its stable end, and waits until the embedded store shows it.
func (r *replica) catchUp(ctx context.Context, log *topic) error {
	for {
		p, start := part{log, 0}, wallClock()
		end, err := r.cluster.offset(ctx, p, stableEnd)
		if err != nil {
			return err
		}
		if err := r.load(ctx, log, end); err != nil {
			return r.explain(err)
		}
		if err := r.replay(ctx, p, store.Span{Start: r.Offset, End: end}); err != nil {
			return fmt.Errorf("replay topic %s: %w", r.log, err)
		}
		if r.holdsIDs() || time.Since(start) < maxReplay {
			r.Since = start
			return r.settle(ctx)
		}
	}
}

func (r *replica) replay(ctx context.Context, p part, span store.Span) error {
	var c store.Commit
	var pieces assembler
	for records, err := range r.cluster.records(ctx, p, span) {
		if err == nil && r.holdsIDs() {
			err = replayIDs(&c, r.log, records)
		} else if err == nil {
			err = pieces.replay(&c.State, r.Pieces, records)
		}
		if err != nil {
			return err
		}
		if c.Size() < replayBytes {
			continue
		}
		// A replay that resumed among a value's pieces would lose the value.
		upTo := r.Offset
		if pieces.idle() {
			upTo = records.Offsets[records.Len()-1] + 1
		}
		if err := r.write(ctx, c, upTo); err != nil {
			return err
		}
		c = store.Commit{}
	}
	if span.Start == span.End {
		return nil
	}
	return r.write(ctx, c, span.End)
}

// replayBytes is how much of a log is written to the embedded store at a time.
const replayBytes = 4 << 20

// write applies what the log has up to an offset. It waits only for the write before.
func (r *replica) write(ctx context.Context, c store.Commit, upTo store.Offset) error {
	if c.Size() > 0 {
		if err := r.settle(ctx); err != nil {
			return err
		}
		// A commit that was cancelled would end the lease, which a task may be reading.
		r.last = r.lease.Commit(context.WithoutCancel(ctx), &c)
	}
	r.Offset, r.dirty = upTo, true
	if time.Since(r.saved) < saveInterval {
		return nil
	}
	return r.save(ctx)
}

func (r *replica) settle(ctx context.Context) error {
	_, err := r.last.Wait(ctx)
	if err != nil && ctx.Err() == nil {
		r.lease, r.dirty = nil, false
	}
	return r.explain(err)
}

// save notes the progress, once what it describes is durable.
func (r *replica) save(ctx context.Context) error {
	if !r.dirty {
		return nil
	}
	if err := r.settle(ctx); err != nil {
		return err
	}
	r.dirty, r.saved = false, time.Now()
	return r.put(ctx, replicaKind+r.log, r.progress)
}
