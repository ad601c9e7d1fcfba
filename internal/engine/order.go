package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

// feeders returns the sources with a uri whose events reach a relation.
func feeders(c *catalog.Catalog, r *catalog.Relation) []*catalog.Relation {
	topics := []string{r.Topic}
	for _, q := range c.Upstream(r.Topic) {
		topics = append(topics, q.Topics()...)
	}
	return slices.DeleteFunc(c.RelationList(), func(s *catalog.Relation) bool { return s.Source == nil || !slices.Contains(topics, s.Topic) })
}

// firstTopics returns those of a query's tables that are fed from a uri. Their rows
// have the time at which they were fetched, which says nothing of when they held.
func firstTopics(c *catalog.Catalog, inputs []*catalog.Relation) (topics []string) {
	for _, r := range inputs {
		if len(inputs) > 1 && r.Kind == catalog.Table && len(feeders(c, r)) > 0 {
			topics = append(topics, r.Topic)
		}
	}
	return topics
}

// awaitedInputs returns the inputs that a query needs loaded before it starts. One
// that is still loading looks like one that has no more records, so the other side's
// would pass for unmatched.
func awaitedInputs(q *catalog.Query) []*catalog.Relation {
	tables := slices.DeleteFunc(slices.Clone(q.Inputs), func(r *catalog.Relation) bool { return r.Kind == catalog.Stream })
	switch streams := len(q.Inputs) - len(tables); streams {
	case 0:
		return nil // Tables join to the same rows in any order.
	case 1:
		return tables
	}
	return q.Inputs
}

// awaitInputs holds a join back until the running tasks that feed it have caught up
// once. It fails if a source table, running or not, still lacks its first read.
func (e *Engine) awaitInputs(ctx context.Context, q *catalog.Query) error {
	c, awaited := e.Catalog(), awaitedInputs(q)
	for _, r := range awaited {
		if err := e.awaitSources(ctx, c, q, r); err != nil {
			return fmt.Errorf("wait for %s to load: %w", r.Name, err)
		}
	}
	if table, err := e.unloaded(ctx, c, awaited); err != nil {
		return err
	} else if table != nil {
		return fmt.Errorf("wait for %s to load: it has not completed its first read", table.Name)
	}
	for _, r := range awaited {
		if err := e.awaitQueries(ctx, c, q, r); err != nil {
			return fmt.Errorf("wait for %s to load: %w", r.Name, err)
		}
	}
	return nil
}

func (e *Engine) awaitSources(ctx context.Context, c *catalog.Catalog, q *catalog.Query, r *catalog.Relation) error {
	for _, source := range feeders(c, r) {
		if err := e.catchUpSource(ctx, c, source, nil, q.Owner()); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) awaitQueries(ctx context.Context, c *catalog.Catalog, q *catalog.Query, r *catalog.Relation) error {
	for _, feeder := range c.Upstream(r.Topic) {
		// Queries that feed each other must not wait for each other.
		if slices.ContainsFunc(c.Upstream(feeder.Topics()...), func(other *catalog.Query) bool { return other.ID == q.ID }) {
			continue
		}
		if err := e.catchUpTask(ctx, feeder.Owner(), nil, true); err != nil {
			return err
		}
	}
	return nil
}
