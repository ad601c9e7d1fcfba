package datadir

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/sql/function"
)

// callPattern matches SQL that seems to call one of some functions. It is nil if there are none.
func callPattern(functions []function.Function) *regexp.Regexp {
	if functions == nil {
		return nil
	}
	var names []string
	for _, f := range functions {
		names = append(names, regexp.QuoteMeta(f.Name))
	}
	return regexp.MustCompile(`(?i)\b(` + strings.Join(names, "|") + ")`?\\s*\\(")
}

// exec has the holder run statements, unless they are queries that need this guest's functions.
func (d *Dir) exec(ctx context.Context, l *link, req engine.ExecRequest, send func(engine.Event) error) error {
	if l.guest && d.ownCalls != nil && d.ownCalls.MatchString(req.Script.Text) && engine.OnlySelects(req.Script) {
		return engine.Ask(ctx, l.service, l.store, engineOptions(filepath.Join(d.path, scratchName), d.options, engine.Options{}), req, send)
	}
	return d.explainUnknown(l, l.service.Exec(ctx, req, send))
}

var unknownFunction = regexp.MustCompile(`there is no function (\w+)`)

// explainUnknown says why the holder does not know a function, if it is this guest's.
func (d *Dir) explainUnknown(l *link, err error) error {
	if err == nil || !l.guest {
		return err
	}
	name := unknownFunction.FindStringSubmatch(err.Error())
	if name == nil || !slices.ContainsFunc(d.options.Functions, func(f function.Function) bool { return strings.EqualFold(f.Name, name[1]) }) {
		return err
	}
	return fmt.Errorf("%s is this program's function, but another process holds the data directory, so only a Query of nothing but SELECTs can call it: stop that process, or start this program first: %w", name[1], err)
}
