package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/headwater-stream/headwater"
)

// screen keeps results and logs from colliding with the lines of progress that
// are redrawn below them. As a writer, it is standard output.
type screen struct {
	mu             sync.Mutex
	stdout, stderr *os.File
	drawn          int // Lines of progress now showing.
}

func newScreen(stdout, stderr *os.File) *screen { return &screen{stdout: stdout, stderr: stderr} }

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (s *screen) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	return s.stdout.Write(b)
}

// show writes lines to standard error. The next output erases those of progress.
func (s *screen) show(lines []string, progress bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.erase(); len(lines) > 0 {
		fmt.Fprintln(s.stderr, strings.Join(lines, "\n"))
	}
	if progress {
		s.drawn = len(lines)
	}
}

func (s *screen) erase() {
	if s.drawn > 0 {
		fmt.Fprintf(s.stderr, "\r\x1b[%dA\x1b[J", s.drawn)
		s.drawn = 0
	}
}

const progressInterval = 200 * time.Millisecond

// showProgress redraws a line for each task, if standard error is a terminal,
// until the function returned is called.
func (a *app) showProgress(bus *headwater.Bus) (stop func()) {
	if !isTerminal(a.screen.stderr) || os.Getenv("TERM") == "dumb" || a.LogFormat == "json" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(a.ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer a.screen.show(nil, true)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressInterval):
			}
			if tasks, err := bus.Status(ctx); err == nil {
				width, height, _ := term.GetSize(int(a.screen.stderr.Fd()))
				a.screen.show(progressLines(tasks, width, height), true)
			}
		}
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// progressLines fits the terminal, since a line that wraps or scrolls away cannot be erased.
func progressLines(tasks []headwater.TaskStatus, width, height int) (lines []string) {
	if width <= 0 {
		width, height = 80, 24
	}
	nameWidth := 0
	for _, t := range tasks {
		nameWidth = max(nameWidth, len(t.Name))
	}
	for i, t := range tasks {
		if i == max(1, height-2) {
			return append(lines, fmt.Sprintf("and %d more", len(tasks)-i))
		}
		line := fmt.Sprintf("%-*s  %-8s  %11s in  %11s out  %9s/s", nameWidth, t.Name, t.State, grouped(t.Read), grouped(t.Written), grouped(int64(t.Rate)))
		for _, extra := range []struct {
			n    int64
			noun string
		}{{t.Lag, "behind"}, {t.Rejects, "rejected"}, {t.Gaps, "gaps"}} {
			if extra.n > 0 {
				line += fmt.Sprintf("  %s %s", grouped(extra.n), extra.noun)
			}
		}
		lines = append(lines, text.Snip(printable(strings.TrimSpace(line+"  "+t.WaitsFor)), width-1, "…"))
	}
	return lines
}

// logHandler writes log records as plain sentences.
type logHandler struct {
	screen *screen
	attrs  []slog.Attr
}

func (*logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h *logHandler) WithGroup(string) slog.Handler                  { return h }

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{h.screen, slices.Concat(h.attrs, attrs)}
}

func (h *logHandler) Handle(_ context.Context, r slog.Record) error {
	message := r.Message
	r.AddAttrs(h.attrs...)
	for attr := range r.Attrs {
		if attr.Key == "task" {
			message = attr.Value.String() + ": " + message
		} else {
			message += " " + attr.String()
		}
	}
	switch {
	case r.Level >= slog.LevelError:
		message = "error: " + message
	case r.Level >= slog.LevelWarn:
		message = "warning: " + message
	}
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", " "))
	}
	h.screen.show(lines, false)
	return nil
}
