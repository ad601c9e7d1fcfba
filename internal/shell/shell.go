// Package shell reads SQL statements from a terminal, with editing, history and
// completion, and has them run.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"

	"github.com/peterh/liner"

	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

const help = `End each statement with a semicolon. It may take several lines.

  SHOW STREAMS;  SHOW TABLES;  SHOW SOURCES;  SHOW QUERIES;  SHOW FUNCTIONS;
  DESCRIBE name;
  SELECT * FROM name LIMIT 10;         what is stored
  SELECT * FROM name EMIT CHANGES;     the same, and then each new event

  Tab      completes a name            Up, Down, Ctrl-R   go through history
  Ctrl-C   cancels a query or a line   Ctrl-D, exit       leave
`

// Config says what a shell works with. Its terminal is standard input and output.
type Config struct {
	// Execute runs a statement and prints its answer.
	Execute func(ctx context.Context, statement string) error
	// Names returns the names of the streams, tables and functions there are, and the
	// columns of those streams and tables that a text mentions.
	Names func(ctx context.Context, text string) []string
	// HistoryFile keeps the statements that ran, without their credentials. It may be empty.
	HistoryFile string
	Logger      *slog.Logger
}

type shell struct {
	Config
	line    *liner.State
	history *history
	pending string // The lines of a statement that has not ended.
}

// Run reads and runs statements until the user leaves or ctx ends. It takes the
// interrupt signal for itself, for good.
func Run(ctx context.Context, c Config) error {
	signal.Reset(os.Interrupt)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)

	s := &shell{Config: c, line: liner.NewLiner()}
	defer s.line.Close()
	s.line.SetCtrlCAborts(true)
	s.line.SetMultiLineMode(true)
	s.line.SetTabCompletionStyle(liner.TabPrints)
	s.line.SetWordCompleter(func(line string, at int) (string, []string, string) { return s.complete(ctx, line, at) })
	s.history = openHistory(s.line, c.HistoryFile, c.Logger)
	defer s.history.close()

	fmt.Println(`Headwater SQL. End statements with ";". Type "help" for help, and Ctrl-D to leave.`)
	for {
		line, err := s.prompt(ctx)
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			s.pending = ""
			continue
		case errors.Is(err, io.EOF):
			if fmt.Println(); s.pending != "" {
				c.Logger.Warn("the last statement had no semicolon, and did not run")
			}
			return nil
		case err != nil:
			return err
		}
		switch word := strings.ToLower(strings.Trim(line, " ;")); {
		case s.pending == "" && (word == "exit" || word == "quit" || word == `\q`):
			return nil
		case s.pending == "" && (word == "help" || word == `\?`):
			fmt.Print(help)
		default:
			s.pending += line + "\n"
			s.runFinished(ctx, interrupts)
		}
	}
}

// prompt reads a line. A read from a terminal cannot be cancelled, so if ctx ends it is
// left for the process's exit.
func (s *shell) prompt(ctx context.Context) (string, error) {
	prompt := "headwater> "
	if s.pending != "" {
		prompt = "      ...> "
	}
	var line string
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = s.line.Prompt(prompt)
		read <- err
	}()
	select {
	case err := <-read:
		return line, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// runFinished runs the pending statements that have ended. If one fails, the rest are dropped.
func (s *shell) runFinished(ctx context.Context, interrupts chan os.Signal) {
	for {
		var statement string
		if statement, s.pending = syntax.Cut(s.pending); statement == "" {
			return
		}
		err := s.run(ctx, statement, interrupts)
		s.history.add(statement, err == nil || errors.Is(err, errCancelled))
		switch {
		case err == nil:
			continue
		case errors.Is(err, errCancelled):
			fmt.Println("(cancelled)")
		case ctx.Err() == nil:
			s.Logger.Error(err.Error())
		}
		s.pending = ""
	}
}

var errCancelled = errors.New("cancelled")

func (s *shell) run(ctx context.Context, statement string, interrupts chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for len(interrupts) > 0 {
		<-interrupts // It was meant for an earlier statement.
	}
	done := make(chan error, 1)
	go func() { done <- s.Execute(ctx, statement) }()
	select {
	case err := <-done:
		return err
	case <-interrupts:
		if cancel(); <-done == nil {
			return nil
		}
		return errCancelled
	}
}
