package multilang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// The defaults of Options.
const (
	DefaultTimeout = 5 * time.Minute
	DefaultGrace   = 20 * time.Second
)

// Dialect is a version of the protocol. They differ only in how a processor is ended.
type Dialect string

// The dialects. Auto finds out which one the child speaks.
const (
	Auto  Dialect = "auto"
	V1    Dialect = "v1"
	V2    Dialect = "v2"
	early Dialect = "v1 without shutdownRequested" // Before KCL 1.7.6.
)

// candidates lists what to try for each dialect that a user can ask for.
var candidates = map[Dialect][]Dialect{Auto: {V2, V1, early}, V1: {V1, early}, V2: {V2}}

// farewell returns the last action.
func (d Dialect) farewell(shardEnds bool) (action string, line []byte) {
	action, reason := leaseLost, "ZOMBIE"
	if shardEnds {
		action, reason = shardEnded, "TERMINATE"
	}
	if d == V2 {
		return action, end(begin(nil, action))
	}
	return shutdown, end(appendString(append(begin(nil, shutdown), `,"reason":`...), reason))
}

// speakers lists the dialects that have d's farewell.
func (d Dialect) speakers() []Dialect {
	if d == V2 {
		return []Dialect{V2}
	}
	return []Dialect{V1, early}
}

// Options describes a record processor.
type Options struct {
	Args    []string // The program and its arguments.
	Dialect Dialect  // Empty is Auto.
	// Timeout bounds the wait for an answer, and Grace that wait once the child is to stop.
	Timeout, Grace time.Duration
	// EmptyBatches, unless zero, is how long the child goes without a batch before it gets an empty one.
	EmptyBatches time.Duration
}

// Launcher starts the children of one consumer.
type Launcher struct {
	Options
	path string

	mu       sync.Mutex
	ruledOut []Dialect
}

// NewLauncher checks the options, and finds the program as Java does: on PATH, or else,
// if its name has a slash, from the working directory.
func NewLauncher(o Options) (*Launcher, error) {
	o.Dialect, o.Timeout, o.Grace = cmp.Or(o.Dialect, Auto), cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.Grace, DefaultGrace)
	switch {
	case len(o.Args) == 0:
		return nil, errors.New("the consumer has no command to run")
	case candidates[o.Dialect] == nil:
		return nil, fmt.Errorf("there is no dialect %q: choose auto, v1 or v2", o.Dialect)
	case o.Timeout < 0 || o.Grace < 0 || o.EmptyBatches < 0:
		return nil, errors.New("a consumer's times cannot be negative")
	}
	path, err := exec.LookPath(o.Args[0])
	if _, statErr := os.Stat(o.Args[0]); errors.Is(err, exec.ErrNotFound) && statErr == nil {
		return nil, fmt.Errorf("cannot run the processor: %s is not on PATH. For the file in this directory, write ./%[1]s", o.Args[0])
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot run the processor: %s is not executable. Use chmod +x, or put its interpreter before it", o.Args[0])
	case err != nil && !errors.Is(err, exec.ErrDot):
		return nil, fmt.Errorf("cannot run the processor: %w", err)
	}
	return &Launcher{Options: o, path: path}, nil
}

// Start is a consume.Config's Start.
func (l *Launcher) Start(ctx context.Context, s *consume.Session) (consume.Processor, error) {
	p, err := startProcess(&exec.Cmd{Path: l.path, Args: l.Args}, s.Logger)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, task.Permanent(fmt.Errorf("cannot run the processor: %s, or the interpreter that its first line names, is missing", l.path))
	} else if err != nil {
		return nil, fmt.Errorf("cannot run the processor: %w", err)
	}
	c := &child{Launcher: l, process: p, session: s}
	if err := c.call(ctx, initialize, initializeLine(s.ShardID(), s.Saved()), l.Timeout); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// dialect returns the one that an earlier run found, or else the likeliest.
func (l *Launcher) dialect(s *consume.Session) Dialect {
	left := l.remaining()
	if i := slices.IndexFunc(left, func(d Dialect) bool { return l.note(d) == s.Note() }); i >= 0 {
		return left[i]
	}
	return append(left, candidates[l.Dialect][0])[0]
}

// ruleOut returns the next dialect to try, or "".
func (l *Launcher) ruleOut(dialects []Dialect) Dialect {
	l.mu.Lock()
	l.ruledOut = append(l.ruledOut, slices.DeleteFunc(dialects, func(d Dialect) bool { return slices.Contains(l.ruledOut, d) })...)
	l.mu.Unlock()
	return append(l.remaining(), "")[0]
}

func (l *Launcher) remaining() []Dialect {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(candidates[l.Dialect]), func(d Dialect) bool { return slices.Contains(l.ruledOut, d) })
}

// note ties a dialect to the command, whose arguments may hold secrets and so are not stored.
func (l *Launcher) note(d Dialect) string {
	return fmt.Sprintf("%x %s", store.NewID([]byte(strings.Join(l.Args, "\x00"))), d)
}
