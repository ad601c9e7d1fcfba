package engine

// What a copy of the whole store to a cluster needs of the catalog.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
)

// CheckForCluster says why a store's definitions could not run on a cluster, if so.
func CheckForCluster(ctx context.Context, s store.Store) error {
	view, err := s.View(ctx, catalog.Owner)
	if err != nil {
		return err
	}
	defer view.Close()
	c, err := catalog.Load(ctx, view)
	if err != nil {
		return err
	}
	// On a cluster, a chore could delete somebody else's topic.
	if len(c.Chores) > 0 {
		return errors.New("its last change to the definitions was cut short: run headwater status on it, which finishes that")
	}
	var literals []string
	note := func(name string, s *catalog.Source) {
		for _, p := range cmp.Or(s, &catalog.Source{}).Properties {
			if p.Secret != "" {
				literals = append(literals, p.Name+" of "+name)
			}
		}
	}
	for _, r := range c.RelationList() {
		note(r.Name, cmp.Or(r.Source, r.Lookup))
	}
	for _, sink := range c.SinkList() {
		note(sink.Name, sink.Target)
	}
	if literals != nil {
		return fmt.Errorf("credentials are never stored on Kafka, and it has some as literals: %s. Write '${NAME}' in the place of each, set NAME in the environment, and run the script on the directory again",
			strings.Join(literals, ", "))
	}
	return nil
}

// Transplant ties the places of programs to the topics of a copy, in which every
// record has its offset. One that was adrift stays so.
func Transplant(ctx context.Context, from, to store.Store) error {
	return store.Edit(ctx, to, catalog.Owner, func(state store.State, commit *store.Commit) error {
		c, err := catalog.Load(ctx, state)
		if err != nil || len(c.Programs) == 0 {
			return err
		}
		for _, p := range c.Programs {
			old, err := from.Incarnation(ctx, p.Input)
			if err == nil && p.Incarnation == old {
				p.Incarnation, err = to.Incarnation(ctx, p.Input)
			}
			if err != nil && !errors.Is(err, store.ErrNoTopic) {
				return err
			}
		}
		return c.WriteTo(&commit.State)
	})
}
