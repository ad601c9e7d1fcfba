package headwater

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

// Script is SQL statements, separated by semicolons.
type Script struct {
	SQL string
	// Path is the script's file, if it has one. Errors name it, and a relative uri
	// starts from its directory rather than from the working directory.
	Path string
}

// ReadScript reads a script from a file.
func ReadScript(path string) (Script, error) {
	f, err := os.Open(path)
	if err != nil {
		return Script{}, err
	}
	defer f.Close()
	s, err := ScriptFrom(f)
	s.Path = path
	return s, err
}

// ScriptFrom reads a script that has no file.
func ScriptFrom(r io.Reader) (Script, error) {
	// One byte past the limit is enough for the parser to refuse it.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), syntax.MaxTextBytes+1))
	return Script{SQL: string(text)}, err
}

func (s Script) forEngine() (script engine.Script, err error) {
	script = engine.Script{Text: s.SQL, Name: s.Path}
	if s.Path == "" {
		script.Dir, err = os.Getwd()
		return script, err
	}
	script.Path, err = filepath.Abs(s.Path)
	script.Dir = filepath.Dir(script.Path)
	return script, err
}

// Results receives the answers to statements, one after the other. An error from
// any method ends the call with that error.
type Results interface {
	// Begin starts an answer. It is endless if rows keep coming until the context ends.
	Begin(columns []Column, endless bool) error
	// Rows gives the answer's next rows, which stay valid.
	Rows(rows []Row) error
	End() error
}

// Execute runs statements in order, and stops at the first that fails. Each ? in
// them takes the next of args. results may be nil.
//
// A SELECT sees every event that is stored: the persistent queries that feed it
// catch up first. Sources fetch only under [Bus.Run].
func (b *Bus) Execute(ctx context.Context, script Script, results Results, args ...any) error {
	req, err := execRequest(script, args)
	if err != nil {
		return err
	}
	return b.calls.Exec(ctx, req, b.receiver(results, nil))
}

func execRequest(script Script, args []any) (req engine.ExecRequest, err error) {
	req.Env = environment()
	if req.Script, err = script.forEngine(); err != nil {
		return req, err
	}
	for i, arg := range args {
		value, err := parameter(arg)
		if err != nil {
			return req, fmt.Errorf("argument %d: %w", i+1, err)
		}
		req.Parameters = append(req.Parameters, value)
	}
	return req, nil
}

// Exec is [Bus.Execute] for statements whose answers are not needed.
func (b *Bus) Exec(ctx context.Context, sql string, args ...any) error {
	return b.Execute(ctx, Script{SQL: sql}, nil, args...)
}

// Query is [Bus.Execute] as an iterator over the rows of the answers. An error is
// yielded last.
func (b *Bus) Query(ctx context.Context, sql string, args ...any) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := b.Execute(ctx, Script{SQL: sql}, rowYielder(yield), args...); err != nil && !errors.Is(err, errLoopEnded) {
			yield(Row{}, err)
		}
	}
}

var errLoopEnded = errors.New("the loop has ended")

type rowYielder func(Row, error) bool

func (rowYielder) Begin([]Column, bool) error { return nil }
func (rowYielder) End() error                 { return nil }

func (yield rowYielder) Rows(rows []Row) error {
	for _, row := range rows {
		if !yield(row, nil) {
			return errLoopEnded
		}
	}
	return nil
}

// RunOptions configures [Bus.Run].
type RunOptions struct {
	// Scripts are the wanted state. What they define is created, or compared with
	// what exists; their other changes are made once, however often they run. If a
	// statement is refused, none takes effect.
	Scripts []Script
	// Once polls every source at once, and returns when all tasks have caught up.
	// It is an error if a task fails, rejects every new record, or would have to
	// wait over five minutes for a quota.
	Once bool
	// Rebuild names streams and tables to compute again from the stored events,
	// with all that depends on them.
	Rebuild []string
	// Results, if set, gets the answer to each SELECT of the scripts, once all
	// tasks have caught up. The first ones that need no lookups do not wait for those.
	Results Results
	// Applied, if set, is called once, when the scripts' changes are stored.
	Applied func()
	// CaughtUp, if set, is called when all tasks have caught up.
	CaughtUp func()
}

// Run applies scripts and runs every source and persistent query of the data
// directory. Unless o.Once is set, it returns only when ctx ends, with its cause.
func (b *Bus) Run(ctx context.Context, o RunOptions) error {
	req := engine.RunRequest{Env: environment(), Once: o.Once, Rebuild: o.Rebuild}
	for _, s := range o.Scripts {
		script, err := s.forEngine()
		if err != nil {
			return err
		}
		req.Scripts = append(req.Scripts, script)
	}
	receive := b.receiver(o.Results, o.CaughtUp)
	d, err := b.directory()
	if err != nil {
		return err
	}
	return d.Run(ctx, req, func(e engine.Event) error {
		if e.Applied && o.Applied != nil {
			o.Applied()
			o.Applied = nil // The next holder applies them again.
		}
		return receive(e)
	})
}

// receiver hands the engine's events to results and to the log.
func (b *Bus) receiver(results Results, caughtUp func()) func(engine.Event) error {
	return func(e engine.Event) error {
		switch {
		case e.Notice != "":
			b.logger.Info(e.Notice)
		case e.Warning != "":
			b.logger.Warn(e.Warning)
		case e.CaughtUp && caughtUp != nil:
			caughtUp()
		case results == nil:
		case e.Begin != nil:
			return results.Begin(columnsOf(e.Begin), e.Endless)
		case e.Rows != nil:
			rows := make([]Row, e.Rows.Len)
			for i := range rows {
				rows[i] = Row{e.Rows, i, e.Deleted != nil && e.Deleted[i]}
			}
			return results.Rows(rows)
		case e.End:
			return results.End()
		}
		return nil
	}
}

func environment() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}
