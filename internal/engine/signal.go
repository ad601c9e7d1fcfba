package engine

// Engines have no connections to each other. What they have to say goes through one
// compacted topic, which each reads from its end. A signal only prompts: one that is
// lost is sent again, or made up for by a look at the store.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

var signalPartition = store.Partition{Topic: systemTopicPrefix + "_signals"}

const signalVersion = 1

// The kinds of signal.
const (
	signalCatalog  = "catalog"   // It has a new revision.
	signalReset    = "reset"     // The unit's state was changed from outside.
	signalCatchUp  = "catch_up"  // The worker is to have the unit catch up.
	signalCaughtUp = "caught_up" // The answer to that.
	signalRollCall = "roll_call" // Every worker is to report.
	signalReport   = "report"
)

// signal is a record's value, as JSON.
type signal struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	From    string `json:"from"`
	// Worker is who is to catch up, or who reports.
	Worker string      `json:"worker,omitzero"`
	Unit   store.Owner `json:"unit,omitzero"`

	Request        string `json:"request,omitzero"` // Pairs an answer with its request.
	Poll           bool   `json:"poll,omitzero"`
	PatienceMillis int64  `json:"patience_millis,omitzero"`
	Failure        string `json:"failure,omitzero"`
	Waiting        bool   `json:"waiting,omitzero"` // The failure is task.ErrWaiting.

	Units []unitReport `json:"units,omitzero"`
}

type unitReport struct {
	Unit   store.Owner `json:"unit"`
	Status task.Status `json:"status"`
}

// exchange is what an engine keeps of signals, under cluster.mu.
type exchange struct {
	answers map[string]chan signal // By the request that this engine waits on.
	served  map[string]bool        // The requests that it has taken on.
	reports map[string]report      // By worker.
}

// report is how a worker's units were doing when it was heard.
type report struct {
	heard time.Time
	units map[store.Owner]task.Status
}

// openCluster loads the catalog, and has the engine follow the others until it closes.
func (e *Engine) openCluster(ctx context.Context) error {
	s := e.env.Store
	if _, err := ensureTopic(ctx, s, store.Topic{Name: signalPartition.Topic, Partitions: 1, Compact: true}); err != nil {
		return err
	}
	bounds, err := s.Bounds(ctx, signalPartition.Topic)
	if err != nil {
		return err
	}
	c := &cluster{
		id: rand.Text(), poked: make(chan struct{}, 1),
		exchange: exchange{answers: map[string]chan signal{}, served: map[string]bool{}, reports: map[string]report{}},
	}
	e.cluster = c
	if err := e.load(ctx); err != nil {
		return err
	}
	c.ctx, c.close = context.WithCancel(context.Background())
	c.helpers.Go(e.keep)
	c.helpers.Go(func() {
		// The tasks, and any call under way, report a store that fails.
		for from := bounds[0].End; e.listen(c.ctx, &from) != nil && pause(c.ctx, nil, lookInterval) == nil; {
			c.poke()
		}
	})
	return nil
}

// signals returns what a commit must append to send s. That is nothing without a cluster.
func (c *cluster) signals(s signal) []store.Append {
	if c == nil {
		return nil
	}
	s.Version, s.From = signalVersion, c.id
	value, _ := json.Marshal(s, jsontext.AllowInvalidUTF8(true)) // Such plain values always encode.
	records := store.Records{Keys: column.New(column.Bytes, 1), Values: column.New(column.Bytes, 1), Times: []int64{time.Now().UnixMilli()}}
	records.Keys.AppendText(fmt.Sprint(s.Kind, s.Unit))
	records.Values.AppendBytes(value)
	return []store.Append{{To: signalPartition, Records: records}}
}

func (e *Engine) signal(ctx context.Context, s signal) error {
	if _, err := e.env.Store.Append(ctx, e.cluster.signals(s)...).Wait(ctx); err != nil {
		return fmt.Errorf("signal the other workers: %w", err)
	}
	return nil
}

// listen handles the signals from an offset on, until something fails.
func (e *Engine) listen(ctx context.Context, from *store.Offset) error {
	s := e.env.Store
	for {
		if err := s.Wait(ctx, map[store.Partition]store.Offset{signalPartition: *from}); err != nil {
			return err
		}
		bounds, err := s.Bounds(ctx, signalPartition.Topic)
		if err != nil {
			return err
		}
		for block, err := range s.Read(ctx, signalPartition, store.Span{Start: max(*from, bounds[0].Start), End: bounds[0].End}) {
			if err != nil {
				return err
			}
			records, err := block.Load()
			if err != nil {
				return err
			}
			for i := range records.Len() {
				var s signal
				if json.Unmarshal(records.Values.Bytes(i), &s) == nil && s.Version == signalVersion && s.From != e.cluster.id {
					e.hear(s)
				}
			}
			*from = block.Next
		}
	}
}

// hear must not wait, since the next signal may be what it would wait for.
func (e *Engine) hear(s signal) {
	c := e.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	switch self := c.members.Self; {
	case s.Kind == signalCatalog:
		c.poke()
	case s.Kind == signalReset:
		c.helpers.Go(func() {
			e.changing.Lock()
			defer e.changing.Unlock()
			e.tasks.stop(func(r *running) bool { return r.owner == s.Unit })
			e.reconcile()
		})
	case s.Kind == signalCatchUp && s.Worker == self && !c.served[s.Request]:
		c.served[s.Request] = true
		c.helpers.Go(func() { e.serveCatchUp(c.ctx, s) })
	case s.Kind == signalCaughtUp && c.answers[s.Request] != nil:
		c.answers[s.Request] <- s
		delete(c.answers, s.Request)
	case s.Kind == signalRollCall && self != "":
		c.helpers.Go(func() { e.report(c.ctx, self) })
	case s.Kind == signalReport:
		r := report{time.Now(), map[store.Owner]task.Status{}}
		for _, u := range s.Units {
			r.units[u.Unit] = u.Status
		}
		c.reports[s.Worker] = r
		e.tasks.announce()
	}
}

// serveCatchUp gives no answer if the unit is not here, or leaves: the asker finds
// out where it is, and asks again.
func (e *Engine) serveCatchUp(ctx context.Context, req signal) {
	defer func() {
		e.cluster.mu.Lock()
		defer e.cluster.mu.Unlock()
		delete(e.cluster.served, req.Request)
	}()
	if e.refresh(ctx) != nil {
		return
	}
	r := e.tasks.get(req.Unit)
	if r == nil {
		return
	}
	g := goal{poll: req.Poll}
	if req.PatienceMillis != 0 {
		g.deadline = time.Now().Add(time.Duration(req.PatienceMillis) * time.Millisecond)
	}
	answer := signal{Kind: signalCaughtUp, Unit: req.Unit, Request: req.Request}
	if err := r.reach(ctx, g); errors.Is(err, task.ErrStopped) || ctx.Err() != nil {
		return
	} else if err != nil {
		answer.Failure, answer.Waiting = err.Error(), errors.Is(err, task.ErrWaiting)
	}
	_ = e.signal(ctx, answer)
}

// remoteFailure is why a unit could not catch up on another worker.
type remoteFailure signal

func (f remoteFailure) Error() string        { return f.Failure }
func (f remoteFailure) Is(target error) bool { return f.Waiting && target == task.ErrWaiting }

// A report serves for reportLife, whoever asked for it. A worker has reportPatience to give one.
const (
	reportLife     = time.Second
	reportPatience = 3 * time.Second
)

// report ignores a failure, which leaves the worker shown as silent.
func (e *Engine) report(ctx context.Context, self string) {
	s := signal{Kind: signalReport, Worker: self}
	for _, r := range e.tasks.list() {
		s.Units = append(s.Units, unitReport{r.owner, r.Status()})
	}
	_ = e.signal(ctx, s)
}

// rollCall returns the reports of those other workers that give one in time. It returns
// nil if they cannot be asked, as by a user who may only read.
func (e *Engine) rollCall(ctx context.Context, workers []string) map[string]report {
	c, start := e.cluster, time.Now()
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	for called := false; ; called = true {
		news, reports, missing := e.tasks.news(), map[string]report{}, false
		c.mu.Lock()
		for worker, r := range c.reports {
			if reports[worker] = r; start.Sub(r.heard) > reportLife {
				delete(reports, worker)
				delete(c.reports, worker)
			}
		}
		for _, worker := range workers {
			missing = missing || worker != c.members.Self && reports[worker].units == nil
		}
		c.mu.Unlock()
		if missing && !called && e.signal(ctx, signal{Kind: signalRollCall}) != nil {
			return nil
		}
		if !missing || pause(ctx, news, reportPatience) != nil {
			return reports
		}
	}
}
