package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// existing returns the relation that a statement names as a stream or a table.
func (c *change) existing(name syntax.Ident, object syntax.Object) (*catalog.Relation, error) {
	r, err := c.planner().Relation(name)
	switch {
	case err != nil:
		return nil, err
	case r.Name == rejectsName:
		return nil, syntax.Errorf(name.Pos, "REJECTS is a system stream, and cannot be changed")
	case r.Kind != catalog.Kind(object):
		return nil, syntax.Errorf(name.Pos, "%s is a %s", syntax.QuoteName(r.Name), r.Kind.Noun()).Hintf("Write %s instead of %s.", r.Kind, object)
	}
	return r, nil
}

func (c *change) drop(stmt *syntax.Drop) error {
	switch name := stmt.Name.Name; {
	case stmt.Object == syntax.ObjectConnector:
		return errNoConnectors(stmt.Pos)
	case stmt.Object == syntax.ObjectSink:
		return c.dropSinkNamed(stmt)
	case stmt.Object == syntax.ObjectType && c.cat.Types[name] != nil:
		delete(c.cat.Types, name)
		c.notef("dropped type %s", syntax.QuoteName(name))
		return nil
	case stmt.IfExists && (stmt.Object == syntax.ObjectType || c.cat.Relations[name] == nil):
		return nil
	case stmt.Object == syntax.ObjectType:
		return syntax.Errorf(stmt.Name.Pos, "there is no type %s", syntax.QuoteName(name)).Suggest(name, slices.Sorted(maps.Keys(c.cat.Types)))
	}
	r, err := c.existing(stmt.Name, stmt.Object)
	if err != nil {
		return err
	}
	return c.dropRelation(r, stmt)
}

// dropRelation drops r as stmt says, which with CASCADE includes its dependents.
func (c *change) dropRelation(r *catalog.Relation, stmt *syntax.Drop) error {
	if err := c.dropChildren(r, stmt); err != nil {
		return err
	}
	if err := c.dropSinksOf(r, stmt); err != nil {
		return err
	}
	name := syntax.QuoteName(r.Name)
	users := c.cat.Readers(r.Name)
	for _, q := range c.cat.Writers(r.Topic) {
		if q.Insert && q.Output.Name == r.Name {
			users = append(users, q)
		}
	}
	if users != nil && !stmt.Cascade {
		return syntax.Errorf(stmt.Name.Pos, "%s is in use by %s", name, queryNames(users)).Hintf("Drop or terminate those first, or add CASCADE.")
	}
	for _, q := range users {
		switch {
		case c.cat.Queries[q.ID] == nil: // It depended on an earlier one too.
		case q.Insert:
			c.dropQuery(q)
			c.notef("terminated query %s", q.ID)
		default:
			if err := c.dropRelation(c.cat.Relations[q.Output.Name], stmt); err != nil {
				return err
			}
		}
	}

	maker := c.cat.Maker(r.Name)
	if maker != nil {
		c.dropQuery(maker)
	}
	delete(c.cat.Relations, r.Name)
	if c.wanted != nil {
		delete(c.wanted.defined, r.Name)
	}
	c.notef("dropped %s %s", r.Kind.Noun(), name)
	if r.Lookup != nil {
		c.dropState(r.LookupOwner())
		c.droppedLookups = append(c.droppedLookups, r.Name)
		return nil
	}
	if stmt.DeleteTopic {
		return c.dropTopic(r, stmt.Name.Pos)
	}
	if r.Derived && r.OwnsTopic {
		c.cat.Abandoned[r.Topic] = true
	}
	return nil
}

func (c *change) dropTopic(r *catalog.Relation, pos syntax.Pos) error {
	if r.ReadOnly && r.Source == nil {
		return syntax.Errorf(pos, "%s is a read-only source, so its topic is not its to delete", syntax.QuoteName(r.Name)).Hintf("Leave out DELETE TOPIC.")
	}
	for _, other := range c.cat.RelationList() {
		if other.Topic == r.Topic {
			return syntax.Errorf(pos, "%s also uses the topic %s", syntax.QuoteName(other.Name), r.Topic).Hintf("Drop that first, or leave out DELETE TOPIC.")
		}
	}
	if c.deleteTopic(r.Topic); r.Source != nil {
		c.dropState(r.SourceOwner())
	}
	return nil
}

func queryNames(queries []*catalog.Query) string {
	names := make([]string, len(queries))
	for i, q := range queries {
		names[i] = syntax.QuoteName(q.Name())
	}
	return strings.Join(names, ", ")
}
