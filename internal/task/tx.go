package task

import (
	"time"

	"github.com/headwater-stream/headwater/internal/store"
)

// Tx gathers what the steps since the last commit have done. Only steps and
// Worker.Flush may use it, and only until they return.
type Tx struct {
	// State lists the changes to the task's state.
	State store.Changes
	// Counters are the task's totals so far, for steps to add to.
	Counters Counters

	appends  []store.Append
	handoffs map[int]*Decoded // By index in appends.
	rejects  []Reject
	after    []func()
	marks    []*mark
	bytes    int
	steps    int
	again    bool
	pause    pause
	quota    *int64
	deadline time.Time
}

// Counters are totals that commit with the work that they count.
type Counters struct {
	Read int64 `json:"read"` // Records taken in, whatever became of them.
	Gaps int64 `json:"gaps"` // Polls that may have missed events.
	// Unmatched counts the rows for which a join found no partner.
	Unmatched int64 `json:"unmatched,omitzero"`
	// Skipped counts the rows that went without a lookup, for lack of quota.
	Skipped int64 `json:"skipped,omitzero"`
}

// Append adds records to a topic, and counts them as the task's output. Their
// memory must stay untouched until the commit ends. If decoded is not nil, the
// topic's readers in this process get it instead of decoding the records again.
func (tx *Tx) Append(a store.Append, decoded *Decoded) {
	if a.Records.Len() == 0 {
		return
	}
	if decoded != nil {
		if tx.handoffs == nil {
			tx.handoffs = map[int]*Decoded{}
		}
		tx.handoffs[len(tx.appends)] = decoded
	}
	a.TallyKey = outputTallyKey
	tx.appends = append(tx.appends, a)
	tx.bytes += a.Records.Size()
}

// SetWritten sets the total of the task's output, for a task that writes elsewhere
// than to topics. Only StoredStatus shows it.
func (tx *Tx) SetWritten(records int64) {
	tx.State.Set(outputTallyKey, store.Tally{Stored: records}.Encode())
}

// Reject lists records in REJECTS.
func (tx *Tx) Reject(rejects ...Reject) {
	for _, r := range rejects {
		tx.rejects = append(tx.rejects, r)
		tx.bytes += len(r.Reason) + len(r.Position) + min(len(r.Record), MaxRejectBytes)
	}
}

// Hold says that Flush will add about this many bytes, so that the loop commits
// before too much has gathered.
func (tx *Tx) Hold(bytes int) { tx.bytes += bytes }

// CommitBy replaces the task's Linger for this Tx, which then waits for further steps
// until the given time.
func (tx *Tx) CommitBy(deadline time.Time) { tx.deadline = deadline }

// After has the loop call fn once the commit is durable, for example to reuse a
// buffer. If the commit fails, fn is not called.
func (tx *Tx) After(fn func()) { tx.after = append(tx.after, fn) }

// Again says that a Follower has work left, which is recorded in its state. The
// loop then commits at once, and calls FollowUp before any further step. The task
// has not caught up until a commit goes without Again.
func (tx *Tx) Again() { tx.again = true }

// Pause is Again for work that cannot go on before a given time. Once the commit
// is durable, the loop waits as Queue.Pause does.
func (tx *Tx) Pause(until time.Time, reason string) { tx.again, tx.pause = true, pause{until, reason} }

// SetQuota is Queue.SetQuota for a step.
func (tx *Tx) SetQuota(left int64) { tx.quota = &left }

// Unfinished reports whether Again was called.
func (tx *Tx) Unfinished() bool { return tx.again }

func (tx *Tx) size() int { return tx.bytes + tx.State.Size() }
