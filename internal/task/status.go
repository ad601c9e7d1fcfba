package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/store"
)

// The keys that this package keeps in a task's state.
var (
	progressKey    = []byte("\x00progress")
	outputTallyKey = []byte("\x00output")
	rejectTallyKey = []byte("\x00rejects")
	placeKey       = []byte("\x00place")
)

// State says what a task is doing.
type State string

// The states of a task.
const (
	Stopped  State = "stopped"  // No process is running it.
	Running  State = "running"  // It is working through input.
	Idle     State = "idle"     // It has caught up.
	Waiting  State = "waiting"  // It is held back, as by an API's quota.
	Retrying State = "retrying" // Its last attempt failed.
	Paused   State = "paused"   // PAUSE has stopped it.
	Failed   State = "failed"   // It keeps failing, or stopped that way.
)

// progress is the part of Status that the loop stores, as JSON.
type progress struct {
	Counters    Counters  `json:"counters"`
	Unfinished  bool      `json:"unfinished,omitzero"`
	Failing     bool      `json:"failing,omitzero"` // No poll has ended well since LastError.
	LastError   string    `json:"last_error,omitzero"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Rate is that at the time of the last commit that read records.
	Rate   float64   `json:"rate,omitzero"`
	RateAt time.Time `json:"rate_at,omitzero"`
}

func (p progress) writeTo(state *store.Changes) error {
	value, err := json.Marshal(p, jsontext.AllowInvalidUTF8(true))
	state.Set(progressKey, value)
	return err
}

// Status describes a task. Its totals count only what is committed.
type Status struct {
	State State
	Counters
	Output      store.Tally
	Rejects     int64
	LastError   string
	LastErrorAt time.Time
	// Unfinished says that the last commit left work for a Follower. Only
	// StoredStatus sets it.
	Unfinished bool

	Rate float64 // Records read per second, lately.

	// The rest is known only where the task runs.
	WaitsFor   string // The reason for Waiting.
	HasQuota   bool   // An API has told QuotaLeft.
	QuotaLeft  int64
	LastReject string // Its position and reason.
}

// byConcern orders states by how much a reader of status needs to know of them.
var byConcern = []State{Stopped, Paused, Idle, Running, Waiting, Retrying, Failed}

// Add makes s describe one more partition of its task.
func (s *Status) Add(part Status) {
	if slices.Index(byConcern, part.State) > slices.Index(byConcern, s.State) {
		s.State, s.WaitsFor = part.State, part.WaitsFor
	}
	s.Counters = Counters{s.Read + part.Read, s.Gaps + part.Gaps, s.Unmatched + part.Unmatched, s.Skipped + part.Skipped}
	s.Output = store.Tally{Stored: s.Output.Stored + part.Output.Stored, Duplicates: s.Output.Duplicates + part.Output.Duplicates, Changed: s.Output.Changed + part.Output.Changed}
	s.Rejects, s.Rate, s.Unfinished = s.Rejects+part.Rejects, s.Rate+part.Rate, s.Unfinished || part.Unfinished
	if part.LastErrorAt.After(s.LastErrorAt) {
		s.LastError, s.LastErrorAt = part.LastError, part.LastErrorAt
	}
	if part.HasQuota && (!s.HasQuota || part.QuotaLeft < s.QuotaLeft) {
		s.HasQuota, s.QuotaLeft = true, part.QuotaLeft
	}
	s.LastReject = cmp.Or(part.LastReject, s.LastReject)
}

// Elsewhere turns a stored status into that of a task that another process runs.
func (s Status) Elsewhere(lag int64) Status {
	switch {
	case s.State == Failed:
		s.State = Retrying
	case lag > 0 || s.Unfinished || s.Rate > 0:
		s.State = Running
	default:
		s.State = Idle
	}
	return s
}

// StoredStatus returns the status of a task as its state has it.
func StoredStatus(ctx context.Context, state store.State) (Status, error) {
	values, err := state.Get(ctx, progressKey, outputTallyKey, rejectTallyKey)
	if err != nil {
		return Status{}, err
	}
	var p progress
	if err := unmarshalState(values[0], &p); err != nil {
		return Status{}, err
	}
	s := Status{State: Stopped, Counters: p.Counters, LastError: p.LastError, LastErrorAt: p.LastErrorAt, Unfinished: p.Unfinished}
	if time.Since(p.RateAt) < rateWindow {
		s.Rate = p.Rate
	}
	if p.Failing {
		s.State = Failed
	}
	if s.Output, err = store.DecodeTally(values[1]); err != nil {
		return s, err
	}
	rejects, err := store.DecodeTally(values[2])
	s.Rejects = rejects.Stored
	return s, err
}

// unmarshalState leaves out as it is if the value is absent.
func unmarshalState(value []byte, out any) error {
	if value == nil {
		return nil
	}
	if err := json.Unmarshal(value, out); err != nil {
		return fmt.Errorf("%w: task state: %w", store.ErrCorrupt, err)
	}
	return nil
}

const rateWindow = 2 * time.Second

// meter measures a rate over the last one to two windows.
type meter struct {
	start     time.Time // Of the current window.
	last, now float64   // The counts of the previous and the current window.
	lastSpan  time.Duration
}

func (m *meter) add(n int64, at time.Time) {
	if span := at.Sub(m.start); span >= rateWindow {
		m.start, m.last, m.now, m.lastSpan = at, m.now, 0, span
		if span >= 2*rateWindow {
			m.last, m.lastSpan = 0, rateWindow
		}
	}
	m.now += float64(n)
}

func (m *meter) rate(at time.Time) float64 {
	m.add(0, at)
	return (m.last + m.now) / max(m.lastSpan+at.Sub(m.start), time.Second).Seconds()
}
