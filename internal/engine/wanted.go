package engine

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// wantedState is what a change needs to treat scripts as the wanted state. A
// CREATE is then compared with what exists. Any other statement that changes
// something runs once: the catalog keeps a mark of its text and of how many equal
// statements came before it.
type wantedState struct {
	defined map[string]bool // The relations, and the ids of INSERT queries, met so far.
	rebuild map[string]bool // The relations to compute again, without their dependents.
	// typesChanged says that equal text may now mean other columns.
	typesChanged bool
	seen         map[string]int
	inserts      map[string]bool // The text of each INSERT INTO … SELECT in the scripts.
}

// mark returns the mark of the next statement with this text.
func (w *wantedState) mark(text string) string {
	w.seen[text]++
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", w.seen[text], text))
	return base64.RawStdEncoding.EncodeToString(sum[:15])
}

// scripted is a statement of a script, with the session as it stood there.
type scripted struct {
	syntax.Statement
	session *session
	mark    string // Empty for a statement whose mark depends on the catalog.
}

// applyScripts drafts the statements that change something.
func (c *change) applyScripts(ctx context.Context, statements []scripted, scripts []Script, rebuild []string) error {
	c.wanted = &wantedState{defined: map[string]bool{}, rebuild: map[string]bool{}, seen: map[string]int{}, inserts: map[string]bool{}}
	if err := c.requestRebuild(rebuild); err != nil {
		return err
	}
	// For each name, the last statement that has already changed it, and dropped it.
	// Earlier statements describe what is gone.
	superseded, dropped := map[string]int{}, map[string]int{}
	for i := range statements {
		s := &statements[i]
		if stmt, ok := s.Statement.(*syntax.InsertQuery); ok {
			c.wanted.inserts[insertText(stmt)] = true
		}
		if name, once := changes(s.Statement); once {
			if s.mark = c.wanted.mark(syntax.Format(s.Statement)); c.cat.Applied[s.mark] {
				superseded[name] = i
				if _, isDrop := s.Statement.(*syntax.Drop); isDrop {
					dropped[name] = i
				}
			}
		}
	}
	for i, s := range statements {
		c.session = s.session
		if name, _ := changes(s.Statement); name != "" && superseded[name] > i {
			c.keep(c.cat.Relations[name])
			delete(c.wanted.defined, name)
			continue
		}
		if dropped[attachedTo(s.Statement)] > i {
			continue
		}
		if err := c.applyWanted(ctx, s); err != nil {
			return s.session.locate(err)
		}
	}
	if err := c.rebuildAll(ctx); err != nil {
		return err
	}
	c.retire(scripts)
	return nil
}

// changes returns the name whose definition a statement bears on, and whether
// the statement is marked when it has run.
func changes(statement syntax.Statement) (name string, marked bool) {
	switch stmt := statement.(type) {
	case *syntax.Create:
		return stmt.Name.Name, stmt.OrReplace
	case *syntax.CreateAs:
		return stmt.Name.Name, stmt.OrReplace
	case *syntax.CreateSink:
		return stmt.Name.Name, stmt.OrReplace
	case *syntax.CreateType:
		return "type " + stmt.Name.Name, false
	case *syntax.Drop:
		if stmt.Object == syntax.ObjectType {
			return "type " + stmt.Name.Name, true
		}
		return stmt.Name.Name, true
	case *syntax.Alter, *syntax.Control:
		return "", true
	}
	return "", false
}

// attachedTo returns the name that an INSERT writes to or a sink reads, and "" for
// another statement.
func attachedTo(statement syntax.Statement) string {
	switch stmt := statement.(type) {
	case *syntax.CreateSink:
		return stmt.From.Name
	case *syntax.InsertValues:
		return stmt.Target.Name
	case *syntax.InsertQuery:
		return stmt.Target.Name
	}
	return ""
}

func (c *change) applyWanted(ctx context.Context, s scripted) error {
	switch stmt := s.Statement.(type) {
	case *syntax.Create, *syntax.CreateAs, *syntax.CreateSink, *syntax.CreateType:
	case *syntax.InsertValues:
		mark := c.markFor(stmt.Target, syntax.Format(stmt))
		if c.cat.Applied[mark] {
			return nil
		}
		return c.insertValues(ctx, stmt, mark)
	case *syntax.InsertQuery:
		return c.wantInsertQuery(ctx, stmt)
	default:
		if c.cat.Applied[s.mark] {
			return nil
		}
	}
	if s.mark != "" {
		c.cat.Applied[s.mark] = true
	}
	return c.apply(ctx, s.Statement)
}

// markFor returns the mark of an INSERT, which runs again if its target is new.
func (c *change) markFor(target syntax.Ident, text string) string {
	var id int64
	if r := c.cat.Relations[target.Name]; r != nil {
		id = r.ID
	}
	return c.wanted.mark(fmt.Sprintf("%d %s", id, text))
}

// define returns the Definition for a statement's canonical text.
func (c *change) define(text string) catalog.Definition {
	d := catalog.Definition{Statement: text}
	if c.wanted != nil {
		d.Script = c.script.Path
	}
	return d
}

// unchanged reports whether a script's statement is the one that made old.
func (c *change) unchanged(old *catalog.Relation, text string) bool {
	return c.wanted != nil && old != nil && old.Statement == text
}

// keep notes that a script still has a relation, which may be nil.
func (c *change) keep(r *catalog.Relation) {
	if c.wanted == nil || r == nil {
		return
	}
	if r.Script != c.script.Path || r.Retired {
		kept := *r
		kept.Script, kept.Retired, r = c.script.Path, false, &kept
	}
	c.put(r)
	if q := c.cat.Maker(r.Name); q != nil {
		c.keepQuery(q)
	}
}

func (c *change) keepQuery(q *catalog.Query) {
	if q.Script != c.script.Path || q.Retired {
		kept := *q
		kept.Script, kept.Retired, c.cat.Queries[q.ID] = c.script.Path, false, &kept
	}
}

// retire stops the tasks whose statements are gone from the scripts. Their
// definitions and data stay, so putting a statement back resumes its task.
func (c *change) retire(scripts []Script) {
	gone := func(d catalog.Definition, name string) bool {
		i := slices.IndexFunc(scripts, func(s Script) bool { return s.Path != "" && s.Path == d.Script })
		if i < 0 || d.Retired || c.wanted.defined[name] {
			return false
		}
		c.notef("stopped %s, which %s no longer has; its data stays until you DROP it", syntax.QuoteName(name), scripts[i].Name)
		return true
	}
	c.retireSinks(gone)
	for _, r := range c.cat.RelationList() {
		if r.Source != nil && gone(r.Definition, r.Name) {
			retired := *r
			retired.Retired, c.cat.Relations[r.Name] = true, &retired
		}
	}
	for _, q := range c.cat.QueryList() {
		if gone(q.Definition, q.Name()) {
			retired := *q
			retired.Retired, c.cat.Queries[q.ID] = true, &retired
		}
	}
}
