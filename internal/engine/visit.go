package engine

// A guest's functions exist only in its own process, so its queries that call them are
// answered there, by an engine that lasts for one call and runs no task. It reads the
// holder's store, and has the holder bring its inputs up to date.

import (
	"context"
	"math"
	"sync"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/store"
)

// visit is an engine's tie to the one that runs the tasks.
type visit struct {
	holder Service
	end    context.CancelCauseFunc
	reads  sync.WaitGroup
}

// OnlySelects reports whether Ask can run a script.
func OnlySelects(script Script) bool {
	return onlyHas(script, func(s syntax.Statement) bool {
		_, selects := s.(*syntax.QueryStatement)
		return selects
	})
}

// Ask is Exec in the caller's process, on the store of another engine, for a script that OnlySelects.
func Ask(ctx context.Context, holder Service, s store.Store, o Options, req ExecRequest, send func(Event) error) error {
	c, err := holder.Definitions(ctx)
	if err != nil {
		return err
	}
	e, err := newEngine(s, o)
	if err != nil {
		return err
	}
	defer e.Close()
	ctx, end := context.WithCancelCause(ctx)
	e.visit = &visit{holder: holder, end: end}
	defer e.visit.reads.Wait()
	defer end(nil)
	e.roster.Store(&roster{catalog: c})
	if err = e.Exec(ctx, req, send); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// freshenByHolder is freshen under Ask. A read that starts past the end makes the queries
// that feed a relation catch up and, while it follows, keeps them running.
func (s *session) freshenByHolder(ctx context.Context, relations []*catalog.Relation) error {
	for _, r := range relations {
		fresh := make(chan []string, 1)
		s.visit.reads.Go(func() {
			var first sync.Once
			s.visit.end(s.visit.holder.Read(ctx, ReadRequest{Name: r.Name, FromOffset: math.MaxInt64, Follow: true, Env: s.environ}, func(records Records) error {
				first.Do(func() { fresh <- records.Warnings })
				return nil
			}))
		})
		select {
		case warnings := <-fresh:
			for _, warning := range warnings {
				if err := s.send(Event{Warning: warning}); err != nil {
					return err
				}
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
