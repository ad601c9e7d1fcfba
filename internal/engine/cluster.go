package engine

// Which engine runs what, when several share a store. The engines that hold a Run are
// the workers: they join one group, and each works out the same split of the units.
// Any other engine runs a query only while the group is empty. The split merely spreads
// the work. Results are kept right by the store's fencing, and by the checks in claim.

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
)

const (
	// WorkerGroup is the group that the workers join.
	WorkerGroup = "workers"
	// lookInterval is how often an engine that depends on the group, but hears nothing
	// from it, looks at its members. It is also the pause after a failure of the store.
	lookInterval = 500 * time.Millisecond
	// quietSpell is how long a query must stand still before an engine that is no
	// worker takes it back from another such engine.
	quietSpell = 2 * queryLinger
)

// cluster is an engine's part among several. It is nil for an engine that is alone.
type cluster struct {
	id      string          // Tells its own signals from others'.
	ctx     context.Context // Ends when the engine closes.
	close   context.CancelFunc
	helpers sync.WaitGroup
	poked   chan struct{} // Has the keeper look at the catalog and the group.

	joining    sync.Mutex // Taken before Engine.changing.
	membership *membership

	mu      sync.Mutex
	joined  bool
	members store.Members // As Join last gave them.
	vacant  bool          // The group was empty when last looked at.
	exchange
}

// membership lasts for as long as the engine has a Run.
type membership struct {
	runs  int
	ctx   context.Context // Ends with the reason why it failed.
	leave context.CancelCauseFunc
	left  chan struct{}
}

func (c *cluster) poke() {
	select {
	case c.poked <- struct{}{}:
	default:
	}
}

func (c *cluster) standing() (joined bool, members store.Members, vacant bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.joined, c.members, c.vacant
}

// regroup changes the engine's standing, and runs the tasks that then fall to it.
func (e *Engine) regroup(change func(*cluster)) {
	e.cluster.mu.Lock()
	change(e.cluster)
	e.cluster.mu.Unlock()
	e.changing.Lock()
	defer e.changing.Unlock()
	e.reconcile()
}

// join makes the engine a worker until leave is called. The context returned also
// ends if it cannot be one.
func (e *Engine) join(ctx context.Context) (_ context.Context, leave func()) {
	c := e.cluster
	if c == nil {
		return ctx, func() {}
	}
	c.joining.Lock()
	defer c.joining.Unlock()
	if c.membership == nil {
		c.membership = &membership{left: make(chan struct{})}
		c.membership.ctx, c.membership.leave = context.WithCancelCause(c.ctx)
		e.regroup(func(c *cluster) { c.joined = true })
		go e.serveAsMember(c.membership)
	}
	m := c.membership
	m.runs++
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(m.ctx, func() { cancel(context.Cause(m.ctx)) })
	return ctx, func() {
		unwatch()
		cancel(nil)
		c.joining.Lock()
		defer c.joining.Unlock()
		if m.runs--; m.runs == 0 {
			m.leave(nil)
			<-m.left
			c.membership = nil
			e.regroup(func(c *cluster) { c.joined, c.members, c.vacant = false, store.Members{}, false })
			c.poke() // It may have to stand in for itself.
		}
	}
}

func (e *Engine) serveAsMember(m *membership) {
	defer close(m.left)
	e.cluster.helpers.Go(func() { e.mirror(m.ctx) })
	var accompanied bool
	for members, err := range e.env.Store.Join(m.ctx, WorkerGroup) {
		if err != nil {
			m.leave(fmt.Errorf("join the other workers: %w", err))
			return
		}
		switch accompanied = accompanied || len(members.All) > 1; {
		case len(members.All) == 0:
			e.logger.Warn("cut off from the group of workers, so this one's tasks stop until it has joined again")
		case accompanied:
			e.logger.Info(fmt.Sprintf("this is worker %s, in a group of %d", members.Self, len(members.All)))
		}
		e.regroup(func(c *cluster) { c.members = members })
	}
}

// keep follows the catalog, and the group while the engine stands in for workers.
func (e *Engine) keep() {
	c := e.cluster
	var logged string
	for again := (<-chan time.Time)(nil); ; {
		var err error
		select {
		case <-c.ctx.Done():
			return
		case <-c.poked:
		case <-again:
		}
		if err = e.refresh(c.ctx); err == nil && e.standsIn() {
			err = e.lookAtGroup(c.ctx)
		}
		if again = nil; err != nil || e.standsIn() {
			again = time.After(lookInterval)
		}
		if err == nil {
			logged = ""
		} else if c.ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			e.logger.Warn(logged + " (will retry)")
		}
	}
}

// standsIn reports whether the engine holds tasks without being a worker.
func (e *Engine) standsIn() bool {
	joined, _, _ := e.cluster.standing()
	return !joined && e.tasks.held.Load()
}

func (e *Engine) lookAtGroup(ctx context.Context) error {
	workers, err := e.workers(ctx)
	if _, _, vacant := e.cluster.standing(); err == nil && vacant != (len(workers) == 0) {
		e.regroup(func(c *cluster) { c.vacant = len(workers) == 0 })
	}
	return err
}

// workers lists the group's members as they are now.
func (e *Engine) workers(ctx context.Context) ([]string, error) {
	if e.cluster == nil {
		return nil, nil
	}
	workers, err := e.env.Store.Members(ctx, WorkerGroup)
	if err != nil {
		return nil, fmt.Errorf("list the workers: %w", err)
	}
	return workers, nil
}

// ours returns a test for those of the units that fall to this engine.
func (e *Engine) ours(c *catalog.Catalog, units []unit) func(store.Owner) bool {
	if e.cluster == nil {
		return func(store.Owner) bool { return true }
	}
	joined, members, vacant := e.cluster.standing()
	if !joined {
		return func(store.Owner) bool { return vacant }
	}
	placed := place(c, units, members.All)
	return func(o store.Owner) bool { return placed[o] != "" && placed[o] == members.Self }
}

// place returns the worker of each unit that is to run. It needs all units of a task.
func place(c *catalog.Catalog, units []unit, workers []string) map[store.Owner]string {
	seats := map[store.Owner][]store.Owner{}
	var all []store.Owner
	for _, u := range units {
		if !u.runnable() {
			continue
		}
		seat := seatOf(c, u)
		if seats[seat] = append(seats[seat], u.owner); len(seats[seat]) == 1 {
			all = append(all, seat)
		}
	}
	placed := map[store.Owner]string{}
	for seat, worker := range store.Assign(workers, all) {
		for _, o := range seats[seat] {
			placed[o] = worker
		}
	}
	return placed
}

// seatOf returns what a unit is placed as. An API's quota and its refresh token are
// kept in one process's memory, so those who depend on them sit together.
func seatOf(c *catalog.Catalog, u unit) store.Owner {
	var api *catalog.Source
	switch {
	case u.source != nil:
		api = u.source.Source
	case u.sink != nil && keepsAccount(u.sink.Target):
		api = u.sink.Target
	case u.query != nil:
		for _, planned := range u.query.Lookups {
			if r := c.Relations[planned.Name]; r != nil && keepsAccount(r.Lookup) {
				api = cmp.Or(api, r.Lookup)
			}
		}
	}
	uri := property(api, "uri")
	if rotatesToken(api) {
		uri = property(api, "oauth2_token_uri")
	}
	// The uri is as it was typed, so a variable may stand for its start.
	scheme, rest, _ := strings.Cut(strings.ToLower(strings.TrimSpace(uri)), "://")
	if strings.HasPrefix(scheme, "${") {
		rest = scheme
	} else if scheme != "http" && scheme != "https" {
		return u.owner
	}
	return store.Owner{Task: "host/" + rest[:strings.IndexAny(rest+"/", "/?")]}
}

func keepsAccount(api *catalog.Source) bool {
	return property(api, "rate_limit") != "" || rotatesToken(api)
}

func rotatesToken(api *catalog.Source) bool { return property(api, "oauth2_refresh_token") != "" }

// workerOf finds a unit in the present catalog, and its worker among some.
func (e *Engine) workerOf(o store.Owner, workers []string) (worker string, runnable bool) {
	r := e.roster.Load()
	units := r.byTask[o.Task]
	return place(r.catalog, units, workers)[o], slices.ContainsFunc(units, func(u unit) bool { return u.owner == o && u.runnable() })
}

// claim is how a task gets its lease in a cluster. It waits while the unit seems to be
// another's or the catalog is old, since the engine then stops the task if need be.
// A change to the catalog fences what it outdates, so a lease that is older than the
// change is lost, and one that is newer is found out here before it is used.
func (e *Engine) claim(ctx context.Context, o store.Owner, fenced bool) (store.Lease, error) {
	if err := e.awaitTurn(ctx, o, fenced); err != nil {
		return nil, err
	}
	if err := e.awaitCatalog(ctx); err != nil {
		return nil, err
	}
	lease, err := e.env.Store.Claim(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := e.awaitCatalog(ctx); err != nil {
		lease.Release()
		return nil, err
	}
	return lease, nil
}

// awaitTurn asks the group anew, since what a frozen process remembers of it is old.
func (e *Engine) awaitTurn(ctx context.Context, o store.Owner, fenced bool) error {
	var last store.Entries
	for {
		news := e.tasks.news()
		workers, err := e.workers(ctx)
		if err != nil {
			return err
		}
		joined, members, _ := e.cluster.standing()
		wait := lookInterval
		switch worker, _ := e.workerOf(o, workers); {
		case joined && worker != "" && worker == members.Self, !joined && len(workers) == 0 && !fenced:
			return nil
		case !joined && len(workers) == 0:
			state, err := e.env.Store.Peek(ctx, o)
			if state = append(state, store.Entry{}); err != nil || reflect.DeepEqual(state, last) {
				return err
			}
			last, news, wait = state, nil, quietSpell
		}
		if err := pause(ctx, news, wait); err != nil {
			return err
		}
	}
}

// awaitCatalog is refresh for a task, which must not wait for Engine.changing: whoever
// has that may be waiting for the task to stop.
func (e *Engine) awaitCatalog(ctx context.Context) error {
	h, err := e.head(ctx)
	for err == nil {
		news := e.tasks.news()
		if e.Catalog().Revision >= h.Revision {
			return context.Cause(ctx)
		}
		e.cluster.poke()
		err = pause(ctx, news, lookInterval)
	}
	return err
}

// fenceOutdated puts first among a draft's chores those that keep other engines from
// going on with the units that it ends or changes.
func (c *change) fenceOutdated() {
	var first []catalog.Chore
	defined := c.origins(c.cat)
	for _, u := range c.units(c.Catalog()) {
		drop := catalog.Chore{DropState: u.owner.Task}
		switch {
		case defined[u.origin] || !u.runnable() || slices.Contains(first, drop):
		case slices.Contains(c.cat.Chores, drop):
			first = append(first, drop)
		default:
			first = append(first, catalog.Chore{Fence: &u.owner})
		}
	}
	rest := slices.DeleteFunc(c.cat.Chores, func(chore catalog.Chore) bool { return slices.Contains(first, chore) })
	c.cat.Chores = slices.Concat(first, rest)
}
