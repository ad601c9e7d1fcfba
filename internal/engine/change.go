package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/codecs"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/plan"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
	"github.com/headwater-stream/headwater/internal/versions"
)

// change is a draft of what statements do. Nothing reaches the store until
// commit, so a statement that is refused leaves no trace, nor does its script.
type change struct {
	*session
	cat     *catalog.Catalog
	formats *codecs.Set
	secrets map[string]string // Those that are new.
	// topics has the partitions of each topic that the draft makes, and 0 for
	// each that it deletes.
	topics  map[string]int
	inserts []insert
	samples map[*syntax.Create]sampled
	events  []Event // Sent after the commit.
	// definedLookups has the environment in which each lookup table was defined.
	definedLookups map[string]map[string]string
	droppedLookups []string
	// wanted is set when scripts are applied as the wanted state.
	wanted *wantedState
}

// insert is rows for a relation. They are encoded only after the commit of the
// schemas, whose ids they hold.
type insert struct {
	target *catalog.Relation
	rows   *column.Vector
	times  []int64
	mark   string // For Catalog.Applied, or empty.
}

// change drafts with fill, and commits unless that fails.
func (s *session) change(ctx context.Context, fill func(*change) error) error {
	var events []Event
	err := s.withSamples(ctx, func(samples map[*syntax.Create]sampled) error {
		s.changing.Lock()
		defer s.changing.Unlock()
		c := s.draft()
		c.samples = samples
		if err := fill(c); err != nil {
			return err
		}
		defer func() { events = c.events }()
		return c.commit(context.WithoutCancel(ctx))
	})
	for _, event := range events {
		if err == nil {
			err = s.send(event)
		}
	}
	return err
}

func (s *session) draft() *change {
	return &change{
		session: s, cat: s.Catalog().Clone(), formats: s.env.Formats.Draft(), secrets: map[string]string{}, topics: map[string]int{},
		definedLookups: map[string]map[string]string{},
	}
}

func (c *change) planner() plan.Planner { return c.session.planner(c.cat) }

func (c *change) notef(format string, args ...any) {
	c.events = append(c.events, Event{Notice: fmt.Sprintf(format, args...)})
}

func (c *change) warnf(format string, args ...any) {
	c.events = append(c.events, Event{Warning: fmt.Sprintf(format, args...)})
}

// apply drafts one statement.
func (c *change) apply(ctx context.Context, statement syntax.Statement) error {
	switch stmt := statement.(type) {
	case *syntax.Create:
		return c.create(ctx, stmt)
	case *syntax.CreateAs:
		return c.createAs(ctx, stmt)
	case *syntax.InsertQuery:
		_, err := c.insertQuery(ctx, stmt)
		return err
	case *syntax.InsertValues:
		return c.insertValues(ctx, stmt, "")
	case *syntax.CreateType:
		return c.createType(stmt)
	case *syntax.Alter:
		return c.alter(ctx, stmt)
	case *syntax.Drop:
		return c.drop(stmt)
	case *syntax.Control:
		return c.control(stmt)
	case *syntax.CreateConnector:
		return errNoConnectors(stmt.Pos)
	case *syntax.CreateSink:
		return syntax.Errorf(stmt.Pos, "CREATE SINK is not supported").Hintf("To export, use headwater read, or a SELECT with --format csv.")
	case *syntax.RunScript:
		return syntax.Errorf(stmt.Pos, "RUN SCRIPT is not supported").Hintf("Give headwater run all of the files, in order.")
	case *syntax.AssertTopic:
		return c.assertTopic(ctx, stmt)
	case *syntax.AssertSchema:
		return c.assertSchema(ctx, stmt)
	}
	return syntax.Errorf(statement.Position(), "this kind of statement is not supported")
}

func errNoConnectors(pos syntax.Pos) error {
	return syntax.Errorf(pos, "Headwater has no connectors").Hintf("To read from outside, use CREATE SOURCE STREAM … WITH (uri = '…').")
}

// topic describes a topic as the draft leaves it. It has no partitions if there
// is no such topic.
func (c *change) topic(ctx context.Context, name string) (partitions int, empty bool, err error) {
	if partitions, drafted := c.topics[name]; drafted {
		return partitions, true, nil
	}
	bounds, err := c.env.Store.Bounds(ctx, name)
	if errors.Is(err, store.ErrNoTopic) {
		return 0, true, nil
	}
	return len(bounds), !slices.ContainsFunc(bounds, func(s store.Span) bool { return s.End > 0 }), err
}

func (c *change) createTopic(r *catalog.Relation) {
	c.topics[r.Topic], r.OwnsTopic = r.Partitions, true
	topic := &store.Topic{Name: r.Topic, Partitions: r.Partitions, Compact: r.Kind == catalog.Table}
	c.cat.Chores = append(c.cat.Chores, catalog.Chore{CreateTopic: topic})
}

func (c *change) deleteTopic(name string) {
	c.retireSchemas(name)
	c.topics[name] = 0
	delete(c.cat.Abandoned, name)
	c.cat.Chores = append(c.cat.Chores, catalog.Chore{DeleteTopic: name})
	c.dropState(versions.Owner(name))
	c.inserts = slices.DeleteFunc(c.inserts, func(in insert) bool { return in.target.Topic == name })
}

// retireSchemas lets a topic without records take any schema next.
func (c *change) retireSchemas(topic string) {
	_ = c.formats.Retire(context.Background(), topic) // A draft only notes it.
}

func (c *change) dropState(o store.Owner) {
	c.cat.Chores = append(c.cat.Chores, catalog.Chore{DropState: o.Task})
}

// commit stores the draft. The catalog's commit is the point of no return: it
// lists the chores that follow, for the next Open to finish after a crash. Rows
// are inserted last, in one commit with the marks that keep a script from
// inserting them again.
func (c *change) commit(ctx context.Context) (err error) {
	if err := c.unseatPrograms(ctx); err != nil {
		return err
	}
	if err := c.formats.Commit(ctx); err != nil {
		return err
	}
	if err := c.session.secrets.update(func(all map[string]string) { maps.Copy(all, c.secrets) }); err != nil {
		return fmt.Errorf("store the credentials: %w", err)
	}
	c.tasks.stop(c.outdatedBy(c.cat))
	defer func() {
		if err != nil {
			// The outcome is uncertain, so the store has the last word.
			err = errors.Join(err, c.load(ctx))
		}
		c.settleLookups()
		c.reconcile()
	}()

	lease, err := c.env.Store.Claim(ctx, catalog.Owner)
	if err != nil {
		return err
	}
	defer lease.Release()
	changed := !sameCatalog(c.cat, c.Catalog())
	if c.cat.Chores != nil {
		if err := commitCatalog(ctx, lease, c.cat, nil); err != nil {
			return err
		}
		if err := c.doChores(ctx, c.cat); err != nil {
			return err
		}
	}
	appends, err := c.encodeInserts(ctx)
	if err != nil {
		return err
	}
	switch {
	case changed || c.wanted != nil && appends != nil:
		err = commitCatalog(ctx, lease, c.cat, appends)
	case appends != nil:
		_, err = c.env.Store.Append(ctx, appends...).Wait(ctx)
	}
	if err != nil {
		return err
	}
	c.catalog.Store(c.cat)
	return c.session.secrets.prune(c.cat)
}

func sameCatalog(a, b *catalog.Catalog) bool {
	return maps.Equal(a.Relations, b.Relations) && maps.Equal(a.Queries, b.Queries) && maps.Equal(a.Types, b.Types) &&
		maps.Equal(a.Programs, b.Programs) && len(a.Applied) == len(b.Applied) && a.Chores == nil
}

func commitCatalog(ctx context.Context, lease store.Lease, c *catalog.Catalog, appends []store.Append) error {
	stored := c.Clone()
	delete(stored.Relations, rejectsName)
	commit := &store.Commit{Appends: appends}
	if err := stored.WriteTo(&commit.State); err != nil {
		return err
	}
	if _, err := lease.Commit(ctx, commit).Wait(ctx); err != nil {
		return fmt.Errorf("store the catalog: %w", err)
	}
	return nil
}

// doChores does a catalog's chores, and takes them off it.
func (e *Engine) doChores(ctx context.Context, c *catalog.Catalog) error {
	for _, chore := range c.Chores {
		var err error
		switch {
		case chore.DropState != "":
			err = e.env.Store.DropState(ctx, chore.DropState)
		case chore.Start != nil:
			err = task.SetPlace(ctx, e.env.Store, store.Owner{Task: chore.Start.Task, Partition: chore.Start.Part}, chore.Start.Offsets)
		case chore.DeleteTopic != "":
			if err = e.env.Columns.Forget(chore.DeleteTopic); err == nil {
				err = e.env.Store.DeleteTopic(ctx, chore.DeleteTopic)
			}
		default:
			err = e.env.Store.CreateTopic(ctx, *chore.CreateTopic)
		}
		if err != nil && !errors.Is(err, store.ErrNoTopic) && !errors.Is(err, store.ErrTopicExists) {
			return err
		}
	}
	c.Chores = nil
	return nil
}
