package engine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
)

// RegisterRequest is the argument of Register.
type RegisterRequest struct {
	Name, Kind string
	// Input names a stream, a table or a topic, as for Read. Output is a name as for
	// Destination. Either may be empty.
	Input, Output string
	// Whole gives the program one part, which reads every partition of Input.
	Whole bool
}

// Registration is the result of Register.
type Registration struct {
	catalog.Program
	OutputPartitions int
}

var programName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)

// Register implements Service.
func (e *Engine) Register(ctx context.Context, req RegisterRequest) (r Registration, err error) {
	if !programName.MatchString(req.Name) {
		return r, fmt.Errorf("%.300q cannot name a %s: use 1 to 200 ASCII letters, digits, '.', '_' and '-'", req.Name, req.Kind)
	}
	if err := e.refresh(ctx); err != nil {
		return r, err
	}
	r.Program = catalog.Program{Name: req.Name, Kind: req.Kind, Parts: 1}
	if req.Input != "" {
		var bounds []store.Span
		if _, r.Input, bounds, err = e.findTopic(ctx, e.Catalog(), req.Input); err != nil {
			return r, err
		}
		if r.Incarnation, err = e.env.Store.Incarnation(ctx, r.Input); err != nil {
			return r, err
		}
		if r.Whole = req.Whole; !r.Whole {
			r.Parts = len(bounds)
		}
	}
	if req.Output != "" {
		topic, err := e.Destination(ctx, req.Output)
		if err != nil {
			return r, err
		}
		if r.Output, r.OutputPartitions = topic.Name, topic.Partitions; r.Output == r.Input {
			return r, fmt.Errorf("%s would write to the topic %s, which it reads, and so never end", r.Name, r.Output)
		}
	}
	s := &session{Engine: e}
	return r, s.change(ctx, func(c *change) error { return c.putProgram(&r.Program) })
}

// putProgram drafts a program, or checks it against the one that has its name.
func (c *change) putProgram(p *catalog.Program) error {
	old := c.cat.Programs[p.Name]
	switch {
	case old == nil:
		for _, u := range c.units(c.cat) {
			if strings.EqualFold(u.name, p.Name) {
				return fmt.Errorf("the %s %s has that name already, so choose another for the %s %s", u.kind, u.name, p.Kind, p.Name)
			}
		}
		p.Serial = c.cat.NextID()
	case old.Kind != p.Kind || old.Input != p.Input || old.Output != p.Output || old.Whole != p.Whole:
		return errors.New(describeProgram(old) + " has its place saved under that name, so " + describeProgram(p) + " needs another")
	case isAdrift(old, p.Incarnation):
		return errAdrift(old)
	default:
		if p.Serial = old.Serial; *p == *old {
			return nil
		}
	}
	c.cat.Programs[p.Name] = new(*p)
	return nil
}

func describeProgram(p *catalog.Program) string {
	text := "the " + p.Kind + " " + p.Name
	if p.Input != "" {
		text += " from " + p.Input
	}
	if p.Whole {
		text += " as a whole"
	}
	if p.Output != "" {
		text += " to " + p.Output
	}
	return text
}
