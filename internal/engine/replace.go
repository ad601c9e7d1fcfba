package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/plan"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// replace puts r, from a CREATE without a query, in the place of old.
func (c *change) replace(ctx context.Context, old, r *catalog.Relation, stmt *syntax.Create) error {
	if old.Lookup != nil {
		return syntax.Errorf(stmt.Name.Pos, "%v", errOnlyJoined(old)).Hintf("DROP it first.")
	}
	if old.Topic == r.Topic {
		r.OwnsTopic = old.OwnsTopic
	}
	r.Paused = old.Paused
	difference := breakingChange(old, r, !stmt.OrReplace)
	if old.Derived {
		return syntax.Errorf(stmt.Name.Pos, "%s was made by a query, and this statement has none", syntax.QuoteName(r.Name)).Hintf("DROP it first.")
	}
	if difference == "" {
		if from, to := property(old.Source, "uri"), property(r.Source, "uri"); from != to && old.Script != r.Script {
			c.warnf("%s has events from %s, and will now add those from %s; to keep them apart, use another name or data directory", syntax.QuoteName(r.Name), from, to)
		}
		r.ID = old.ID
		c.update(r)
		return nil
	}
	if err := c.checkIdentity(ctx, old, r, stmt.Name.Pos); err != nil {
		return err
	}
	empty, err := c.allowRebuild(ctx, old, stmt.Name, difference)
	if err != nil {
		return err
	}
	switch {
	case old.Topic == r.Topic && !empty:
		// Its rows are still there, so a script must not insert them again.
		r.ID = old.ID
	case old.Source != nil && empty:
		c.dropState(old.SourceOwner())
	}
	c.put(r)
	c.notef("updated %s %s", r.Kind.Noun(), syntax.QuoteName(r.Name))
	return nil
}

// checkIdentity refuses a new event_id for a source that has stored events.
func (c *change) checkIdentity(ctx context.Context, old, r *catalog.Relation, pos syntax.Pos) error {
	if old.Source == nil || r.Source == nil || old.Topic != r.Topic || property(old.Source, "event_id") == property(r.Source, "event_id") {
		return nil
	}
	if _, empty, err := c.topic(ctx, old.Topic); empty || err != nil {
		return err
	}
	name := syntax.QuoteName(r.Name)
	return syntax.Errorf(pos, "the event_id of %s cannot be changed, even with --rebuild %s: its stored events have their old ids, and would be stored again", name, r.Name).
		Hintf("Give the stream a new name, or fetch its events again after DROP STREAM %s DELETE TOPIC CASCADE.", name)
}

// replaceAs puts r and its query in the place of old.
func (c *change) replaceAs(ctx context.Context, old, r *catalog.Relation, q *catalog.Query, stmt *syntax.CreateAs) error {
	if !old.Derived {
		return syntax.Errorf(stmt.Name.Pos, "%s was not made by a query", syntax.QuoteName(r.Name)).Hintf("DROP it first, or use another name.")
	}
	if old.Topic == r.Topic {
		r.OwnsTopic, r.Edited = old.OwnsTopic, old.Edited
	}
	maker := c.cat.Maker(old.Name)
	difference := breakingChange(old, r, false)
	switch {
	case difference != "":
	case maker == nil:
		difference = "its query was terminated"
	case stmt.OrReplace:
		difference = c.planner().UpgradeObstacle(maker, q)
	case maker.SQL != q.SQL:
		difference = "its query is different"
	}
	if maker != nil {
		q.Paused = maker.Paused
	}
	if difference == "" {
		difference = c.splitObstacle(maker, q)
	}
	if difference == "" {
		r.ID, q.ID, q.Serial, q.Stages = old.ID, maker.ID, maker.Serial, maker.Stages
		c.cat.Queries[q.ID] = q
		c.update(r)
		return nil
	}
	if _, err := c.allowRebuild(ctx, old, stmt.Name, difference); err != nil {
		return err
	}
	if maker != nil {
		c.dropQuery(maker)
	}
	if old.Topic != r.Topic && old.OwnsTopic {
		c.cat.Abandoned[old.Topic] = true
	}
	c.put(r)
	c.cat.Queries[q.ID], c.wanted.rebuild[r.Name] = q, true
	return nil
}

// allowRebuild refuses a change that would leave stored results wrong, unless they
// are to be computed again. That needs no asking if nothing is stored yet.
func (c *change) allowRebuild(ctx context.Context, old *catalog.Relation, name syntax.Ident, difference string) (empty bool, err error) {
	refusal := syntax.Errorf(name.Pos, "%s cannot be changed in place, since %s", syntax.QuoteName(old.Name), difference)
	if c.wanted == nil {
		return false, refusal.Hintf("DROP it and create it again, or use another name.")
	}
	if _, empty, err = c.topic(ctx, old.Topic); err != nil {
		return false, err
	}
	if empty {
		c.wanted.rebuild[old.Name] = true
	}
	if !c.wanted.rebuilds(c.cat, old) {
		return false, refusal.Hintf("Run with --rebuild %s to compute its results again from the stored events, with all that depends on it.", old.Name)
	}
	return empty, nil
}

// update puts a relation in the place of one whose results it leaves valid. Its
// readers take the new definition if that changes none of their columns.
func (c *change) update(r *catalog.Relation) {
	c.put(r)
	c.notef("updated %s %s", r.Kind.Noun(), syntax.QuoteName(r.Name))
	for _, q := range c.cat.Readers(r.Name) {
		next := *q
		next.Inputs, next.Lookups = slices.Clone(q.Inputs), slices.Clone(q.Lookups)
		for _, used := range [][]*catalog.Relation{next.Inputs, next.Lookups} {
			for i, input := range used {
				if input.Name == r.Name {
					used[i] = r
				}
			}
		}
		if c.planner().SameResults(q, &next) && c.splitObstacle(q, &next) == "" {
			c.cat.Queries[q.ID] = &next
		}
	}
}

// breakingChange says how r differs from old in a way that bears on stored
// records, or returns "". With anywhere, new columns need not come last.
func breakingChange(old, r *catalog.Relation, anywhere bool) string {
	switch {
	case old.Kind != r.Kind:
		return "it is a " + old.Kind.Noun()
	case old.Topic != r.Topic:
		return "its topic is " + old.Topic
	case old.ReadOnly != r.ReadOnly || (old.Source == nil) != (r.Source == nil):
		return "it would start or stop being a source"
	case !old.Row(catalog.RoleKey).Equal(r.Row(catalog.RoleKey)):
		return "its key columns are different"
	case !old.KeyFormat.Equal(r.KeyFormat) || !old.ValueFormat.Equal(r.ValueFormat):
		return "its formats are different"
	case old.Timestamp != r.Timestamp:
		return "its timestamp is different"
	case (old.Window == nil) != (r.Window == nil) || old.Window != nil && *old.Window != *r.Window:
		return "its window is different"
	case property(old.Source, "event_id") != property(r.Source, "event_id"):
		return "its event_id is different"
	case property(old.Source, "records") != property(r.Source, "records"):
		return "its records are different"
	}
	// Only JSON finds a value by its name alone.
	anywhere = anywhere && r.ValueFormat.Name == "JSON"
	for place, before := range old.Columns {
		i, name := r.ColumnIndex(before.Name), syntax.QuoteName(before.Name)
		switch {
		case i < 0:
			return fmt.Sprintf("the column %s is gone", name)
		case i != place && !anywhere:
			return fmt.Sprintf("the column %s has moved", name)
		case before.Role != r.Columns[i].Role || before.HeaderKey != r.Columns[i].HeaderKey || !extends(r.Columns[i].Type, before.Type):
			return strings.TrimSpace(fmt.Sprintf("the column %s was %s %s", name, before.Type, plan.Constraint(old, before)))
		}
	}
	return ""
}

// extends reports whether t is old, with perhaps more fields in its STRUCTs.
func extends(t, old *column.Type) bool {
	switch {
	case t.Kind != old.Kind:
		return false
	case t.Kind == column.KindStruct:
		return !slices.ContainsFunc(old.Fields, func(f column.Field) bool {
			i := t.FieldIndex(f.Name)
			return i < 0 || !extends(t.Fields[i].Type, f.Type)
		})
	case t.Elem != nil:
		return t.Key.Equal(old.Key) && extends(t.Elem, old.Elem)
	}
	return t.Equal(old)
}

// property returns a property of a source, which may be nil, with credentials masked.
func property(s *catalog.Source, name string) string {
	if s != nil {
		for _, p := range s.Properties {
			if strings.EqualFold(p.Name, name) {
				return p.Value
			}
		}
	}
	return ""
}

func (c *change) alter(ctx context.Context, stmt *syntax.Alter) error {
	old, err := c.existing(stmt.Name, stmt.Object)
	if err != nil {
		return err
	}
	switch name := syntax.QuoteName(old.Name); {
	case old.ReadOnly:
		return syntax.Errorf(stmt.Name.Pos, "%s is a source, which ALTER cannot change", name).Hintf("Add the column to its statement in the script, and run that again.")
	case old.Derived:
		return syntax.Errorf(stmt.Name.Pos, "the columns of %s come from its query", name).Hintf("Add one there, with CREATE OR REPLACE.")
	}
	for _, def := range stmt.Add {
		if def.Constraint != syntax.ConstraintNone {
			return syntax.Errorf(def.Pos, "ALTER adds only value columns")
		}
	}
	r := *old
	if r.Columns, err = c.planner().Columns(old, stmt.Add); err != nil {
		return err
	}
	if err := c.register(ctx, &r, false, stmt.Name.Pos); err != nil {
		return err
	}
	c.update(&r)
	return nil
}
