package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// hold keeps tasks running.
type hold struct {
	only    []*catalog.Query // Nil for every task.
	environ map[string]string
}

// running is a task, with the definition that it was started from.
type running struct {
	*task.Task
	origin
	startedBy *hold
	firstPoll func(context.Context) error
}

// taskSet is the running tasks. It changes only under Engine.changing; its own
// lock lets others read it meanwhile.
type taskSet struct {
	holds []*hold

	mu      sync.Mutex
	running map[store.Owner]*running
	// environs has the environment of whoever last defined each source.
	environs map[string]map[string]string
}

func newTaskSet() taskSet {
	return taskSet{running: map[store.Owner]*running{}, environs: map[string]map[string]string{}}
}

func (t *taskSet) get(o store.Owner) *running {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.running[o]
}

func (t *taskSet) list() []*running {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.running))
}

func (t *taskSet) setEnviron(source string, environ map[string]string) { t.environs[source] = environ }

// environOf returns the environment in which a source runs under a hold.
func (t *taskSet) environOf(source *catalog.Relation, h *hold) map[string]string {
	if environ, defined := t.environs[source.Name]; defined {
		return environ
	}
	return h.environ
}

// stop stops the tasks that it is told to, all at once.
func (t *taskSet) stop(unwanted func(*running) bool) {
	var stopping sync.WaitGroup
	for _, r := range t.list() {
		if unwanted(r) {
			stopping.Go(func() {
				r.Stop()
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.running, r.Owner)
			})
		}
	}
	stopping.Wait()
}

// holder returns a hold that wants a query, or with nil a source, to run.
func (t *taskSet) holder(q *catalog.Query) *hold {
	for _, h := range slices.Backward(t.holds) {
		if h.only == nil || q != nil && slices.ContainsFunc(h.only, func(held *catalog.Query) bool { return held.Serial == q.Serial }) {
			return h
		}
	}
	return nil
}

// catchUp waits for those units of an owner's task that are running. A source's
// first poll will do if h started it, or if poll is false.
func (t *taskSet) catchUp(ctx context.Context, o store.Owner, h *hold, poll bool) error {
	units := slices.DeleteFunc(t.list(), func(r *running) bool { return r.owner.Task != o.Task })
	slices.SortFunc(units, func(a, b *running) int { return store.CompareOwners(a.owner, b.owner) })
	for _, r := range units {
		wait := r.CatchUp
		if r.source != nil && (!poll || r.startedBy == h) {
			wait = r.firstPoll
		}
		// A task that was stopped meanwhile was paused, dropped or replaced by somebody else.
		if err := wait(ctx); err != nil && !errors.Is(err, task.ErrStopped) {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	return nil
}

// anyTroubled leaves some queries out of account.
func (t *taskSet) anyTroubled(except []*catalog.Query) bool {
	return slices.ContainsFunc(t.list(), func(r *running) bool {
		if slices.Contains(except, r.query) {
			return false
		}
		state := r.Status().State
		return state == task.Failed || state == task.Retrying || state == task.Waiting || r.source != nil && state == task.Running
	})
}

// hold runs some queries or, with nil, every task, until release.
func (e *Engine) hold(environ map[string]string, only []*catalog.Query) *hold {
	e.changing.Lock()
	defer e.changing.Unlock()
	h := &hold{only: only, environ: environ}
	e.tasks.holds = append(e.tasks.holds, h)
	e.reconcile()
	return h
}

func (e *Engine) release(h *hold) {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.tasks.holds = slices.DeleteFunc(e.tasks.holds, func(other *hold) bool { return other == h })
	e.reconcile()
}

// reconcile makes the running tasks those that are defined and held.
func (e *Engine) reconcile() {
	c := e.Catalog()
	outdated := e.outdatedBy(c)
	e.tasks.stop(func(r *running) bool { return outdated(r) || e.tasks.holder(r.query) == nil })
	allStarted := make(chan struct{})
	defer close(allStarted)
	// Sources start last, so that their readers are handed their first batches.
	units := e.units(c)
	for _, sources := range []bool{false, true} {
		for _, u := range units {
			h := e.tasks.holder(u.query)
			if (u.source != nil) == sources && u.config != nil && h != nil && !u.Paused && !u.Retired && e.tasks.get(u.owner) == nil {
				e.start(u, h, allStarted)
			}
		}
	}
}

func (e *Engine) start(u unit, h *hold, allStarted <-chan struct{}) {
	config := u.config(h, allStarted)
	config.Name, config.Owner, config.Store, config.Hub, config.Logger = u.name, u.owner, e.env.Store, e.env.Hub, e.logger
	r := &running{origin: u.origin, startedBy: h}
	r.Task, r.firstPoll = task.Start(config)
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	e.tasks.running[u.owner] = r
}

// queryJob plans a query when its task opens, so that a failure is that task's alone.
type queryJob struct {
	engine  *Engine
	query   *catalog.Query
	part    catalog.Part
	environ map[string]string
	// allStarted is closed once the tasks that start with this one are running.
	allStarted <-chan struct{}
}

func (j queryJob) Open(ctx context.Context, state store.State) (task.Worker, error) {
	job, err := j.engine.PartJob(j.query, j.part)
	if err != nil {
		return nil, task.Permanent(err)
	}
	job.Lookups = j.engine.envFor(j.environ).Lookups
	<-j.allStarted
	if err := j.engine.awaitInputs(ctx, j.query); err != nil {
		return nil, err
	}
	return job.Open(ctx, state)
}
