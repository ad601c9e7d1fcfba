package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/plan"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// createAs drafts a CREATE … AS.
func (c *change) createAs(ctx context.Context, stmt *syntax.CreateAs) error {
	old := c.cat.Relations[stmt.Name.Name]
	canonical := *stmt
	canonical.Query = withEmit(stmt.Query)
	if skip, err := c.checkName(stmt.Name, stmt.OrReplace, stmt.IfNotExists); skip || err != nil {
		if skip && c.wanted != nil && old.Statement != syntax.Format(&canonical) {
			c.warnf("%s exists with another definition, which IF NOT EXISTS keeps; --rebuild %s takes the script's", syntax.QuoteName(old.Name), old.Name)
		}
		return err
	}
	if c.unchanged(old, syntax.Format(&canonical)) {
		c.keep(old)
		return nil
	}
	r, q, err := c.planCreateAs(ctx, &canonical, old)
	if err != nil {
		return err
	}
	if old != nil {
		return c.replaceAs(ctx, old, r, q, stmt)
	}
	c.put(r)
	c.cat.Queries[q.ID] = q
	c.notef("created %s %s", r.Kind.Noun(), syntax.QuoteName(r.Name))
	return c.placeQuery(ctx, q)
}

// withEmit spells out the EMIT CHANGES that a persistent query may leave out.
func withEmit(q *syntax.Query) *syntax.Query {
	spelt := *q
	if spelt.Emit == syntax.EmitNone {
		spelt.Emit = syntax.EmitChanges
	}
	return &spelt
}

// planCreateAs returns what a statement makes, and drafts its topic and schemas.
// old is what the statement may replace, or nil.
func (c *change) planCreateAs(ctx context.Context, stmt *syntax.CreateAs, old *catalog.Relation) (*catalog.Relation, *catalog.Query, error) {
	if err := plan.CheckProperties(stmt.Properties, append(plan.PropertyNames(), plan.PropIdleTimeout)); err != nil {
		return nil, nil, err
	}
	planned, err := c.planner().Persistent(stmt.Query)
	if err != nil {
		return nil, nil, err
	}
	expanded := *stmt
	if expanded.Properties, err = c.expandEnv(stmt.Properties); err != nil {
		return nil, nil, err
	}
	r, err := c.planner().DefineAs(&expanded, planned)
	if err != nil {
		return nil, nil, err
	}
	r.ID, r.Definition = c.cat.NextID(), c.define(syntax.Format(stmt))
	if stmt.Properties.Get(plan.PropTopic) == nil {
		if err := c.chooseTopic(ctx, r, old); err != nil {
			return nil, nil, err
		}
	}
	if err := cmp.Or(c.checkCycle(r, planned, stmt.Name.Pos), c.checkNoSourceWrites(r.Topic, stmt.Name.Pos)); err != nil {
		return nil, nil, err
	}
	if err := c.settleTopic(ctx, r, stmt.Properties, planned.Inputs[0].Partitions); err != nil {
		return nil, nil, err
	}
	if r.Replicas == 0 {
		r.Replicas = planned.Inputs[0].Replicas
	}
	if err := c.register(ctx, r, true, stmt.Name.Pos); err != nil {
		return nil, nil, err
	}
	q := c.newQuery(stmt.Query, planned, r, r.ID, r.Definition)
	q.ID = fmt.Sprintf("C%cAS_%s_%d", r.Kind[0], r.Name, q.Serial)
	q.IdleMillis, err = plan.IdleMillis(&expanded)
	return r, q, err
}

func (c *change) newQuery(query *syntax.Query, planned *plan.Persistent, output *catalog.Relation, serial int64, d catalog.Definition) *catalog.Query {
	return &catalog.Query{
		Serial: serial, SQL: syntax.Format(query), Inputs: planned.Inputs, Lookups: planned.Lookups, Output: output,
		Types: maps.Clone(c.cat.Types), Settings: maps.Clone(c.settings), Definition: d,
	}
}

// chooseTopic settles the topic of results whose statement names none. Results
// that a dropped query left behind are neither deleted nor mixed with new ones. Nor, in a
// cluster, are the records of a topic that this deployment does not know.
func (c *change) chooseTopic(ctx context.Context, r, old *catalog.Relation) error {
	base := r.Topic
	for n := 2; ; n++ {
		if old != nil && old.Topic == r.Topic {
			return nil
		}
		_, empty, err := c.topic(ctx, r.Topic)
		if err != nil {
			return err
		}
		foreign := c.cluster != nil && !slices.ContainsFunc(c.cat.RelationList(), func(known *catalog.Relation) bool { return known.Topic == r.Topic })
		// An empty topic may be left from a draft of this statement that was never stored.
		if r.OwnsTopic = empty; empty || !c.cat.Abandoned[r.Topic] && !foreign {
			break
		}
		r.Topic = fmt.Sprintf("%s_%d", base, n)
	}
	if r.Topic != base {
		holds := "keeps the results of a dropped query"
		if !c.cat.Abandoned[base] {
			holds = "has records from elsewhere"
		}
		c.notef("the topic %s %s, so %s uses the topic %s", base, holds, syntax.QuoteName(r.Name), r.Topic)
	}
	delete(c.cat.Abandoned, r.Topic)
	return nil
}

// checkCycle refuses a query that would read its own results.
func (c *change) checkCycle(output *catalog.Relation, planned *plan.Persistent, pos syntax.Pos) error {
	topics := (&catalog.Query{Inputs: planned.Inputs}).Topics()
	for _, q := range c.cat.Upstream(topics...) {
		topics = append(topics, q.Topics()...)
	}
	if slices.Contains(topics, output.Topic) {
		return syntax.Errorf(pos, "the query would write to the topic %s, which feeds it, and so never end", output.Topic).Hintf("Write to another stream or topic.")
	}
	return nil
}

const propQueryID = "query_id"

// insertQuery drafts an INSERT INTO … SELECT.
func (c *change) insertQuery(ctx context.Context, stmt *syntax.InsertQuery) (*catalog.Query, error) {
	canonical := *stmt
	canonical.Query = withEmit(stmt.Query)
	target, err := c.writable(stmt.Target)
	if err != nil {
		return nil, err
	}
	if target.Kind == catalog.Table {
		return nil, syntax.Errorf(stmt.Target.Pos, "INSERT INTO … SELECT adds to a stream, and %s is a table", syntax.QuoteName(target.Name))
	}
	if target.Indexes(catalog.RoleHeaders, catalog.RoleHeader) != nil {
		return nil, syntax.Errorf(stmt.Target.Pos, "%s has header columns, which a query cannot write", syntax.QuoteName(target.Name))
	}
	if err := plan.CheckProperties(stmt.Properties, []string{propQueryID}); err != nil {
		return nil, err
	}
	planned, err := c.planner().InsertInto(target, canonical.Query)
	if err != nil {
		return nil, err
	}
	if err := c.checkCycle(target, planned, stmt.Target.Pos); err != nil {
		return nil, err
	}
	q := c.newQuery(canonical.Query, planned, target, c.cat.NextID(), c.define(syntax.Format(&canonical)))
	q.Insert, q.ID = true, fmt.Sprintf("INSERTQUERY_%d", q.Serial)
	if p := stmt.Properties.Get(propQueryID); p != nil {
		if q.ID = strings.ToUpper(p.Value.Text); q.ID == "" || c.cat.Queries[q.ID] != nil || c.cat.Relations[q.ID] != nil {
			return nil, syntax.Errorf(p.Pos, "query_id must be a name that no query, stream or table has")
		}
	}
	c.cat.Queries[q.ID] = q
	c.notef("created query %s", q.ID)
	return q, c.placeQuery(ctx, q)
}

// placeQuery splits a new query, and has it skip what is stored if the session says so.
func (c *change) placeQuery(ctx context.Context, q *catalog.Query) error {
	if err := c.split(ctx, q); err != nil {
		return err
	}
	for _, part := range q.Parts() {
		place, err := c.startingPlace(ctx, inputsOf(q, part))
		if err != nil {
			return err
		}
		if len(place) > 0 {
			c.cat.Chores = append(c.cat.Chores, catalog.Chore{Start: &catalog.Start{Task: part.Owner.Task, Part: part.Owner.Partition, Offsets: place}})
		}
	}
	return nil
}

// startingPlace returns where a new query begins, or nil for the beginning. A
// table is always read whole, since its old rows
// still count.
func (s *session) startingPlace(ctx context.Context, inputs []*catalog.Relation) (task.Place, error) {
	if !strings.EqualFold(s.settings[settingOffsetReset], "latest") {
		return nil, nil
	}
	place := make(task.Place, len(inputs))
	for i, r := range inputs {
		if r.Kind == catalog.Table {
			continue
		}
		bounds, err := s.env.Store.Bounds(ctx, r.Topic)
		if err != nil && !errors.Is(err, store.ErrNoTopic) { // The topic may be only a draft.
			return nil, err
		}
		for _, span := range bounds {
			place[i] = append(place[i], span.End)
		}
	}
	return place, nil
}

// writable returns the relation that an INSERT names.
func (c *change) writable(name syntax.Ident) (*catalog.Relation, error) {
	r, err := c.planner().Relation(name)
	if err == nil && r.Lookup != nil {
		return nil, syntax.Errorf(name.Pos, "%v", errOnlyJoined(r))
	}
	if err == nil && r.ReadOnly {
		return nil, syntax.Errorf(name.Pos, "%s is a source, and so is read-only", syntax.QuoteName(r.Name))
	}
	if err == nil {
		err = c.checkNoSourceWrites(r.Topic, name.Pos)
	}
	return r, err
}

// checkNoSourceWrites keeps a source's events from being added to under another name.
func (c *change) checkNoSourceWrites(topic string, pos syntax.Pos) error {
	for _, r := range c.cat.Relations {
		if r.Source != nil && r.Topic == topic {
			return syntax.Errorf(pos, "the source %s writes the topic %s, which is therefore read-only", syntax.QuoteName(r.Name), topic)
		}
	}
	return nil
}

// dropQuery removes a query and its state.
func (c *change) dropQuery(q *catalog.Query) {
	delete(c.cat.Queries, q.ID)
	c.dropState(q.Owner())
	for _, t := range q.Repartitions() {
		c.cat.Chores = append(c.cat.Chores, catalog.Chore{DeleteTopic: t.Name})
	}
}

// control drafts TERMINATE, PAUSE or RESUME, of queries, sources or sinks.
func (c *change) control(stmt *syntax.Control) error {
	names, found := c.controlSinks(stmt)
	found = found || stmt.All
	for _, q := range c.cat.QueryList() {
		if names = append(names, q.ID, q.Name()); !stmt.All && !isQuery(q, stmt.ID) {
			continue
		}
		if found = true; stmt.Action == syntax.ActionTerminate {
			c.dropQuery(q)
			c.notef("terminated query %s", q.ID)
			continue
		}
		changed := *q
		changed.Paused, c.cat.Queries[q.ID] = stmt.Action == syntax.ActionPause, &changed
		c.notef("%sd query %s", strings.ToLower(string(stmt.Action)), q.ID)
	}
	for _, r := range c.cat.RelationList() {
		if r.Source == nil || stmt.Action == syntax.ActionTerminate {
			continue
		}
		if names = append(names, r.Name); stmt.All || r.Name == stmt.ID.Name {
			changed := *r
			found, changed.Paused, c.cat.Relations[r.Name] = true, stmt.Action == syntax.ActionPause, &changed
			c.notef("%sd source %s", strings.ToLower(string(stmt.Action)), syntax.QuoteName(r.Name))
		}
	}
	if !found {
		return errNoQuery(stmt.ID, names)
	}
	return nil
}
