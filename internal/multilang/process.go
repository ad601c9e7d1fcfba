package multilang

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	// maxLineBytes bounds a line of the child's. The rest of a longer one is left out.
	maxLineBytes = 64 << 10
	// drainTime is how long a dead child's output may stay open, in the hands of a
	// process that has left its group.
	drainTime = 2 * time.Second
)

// When a processor raises an exception, amazon_kclpy acknowledges the action all the same.
// It only prints a traceback, whose first two lines end like this.
const (
	tracebackHead  = "Traceback (most recent call last):"
	tracebackFrame = ", in _perform_action"
)

// process is a child and its pipes. Whatever it starts dies with it.
type process struct {
	stdin    *os.File
	messages chan message // Closed at the end of its output.
	exited   chan struct{}
	state    *os.ProcessState // Set before exited is closed.
	kill     func()           // It also fails a write that is blocked.

	// Writing the marker to stderr, and seeing it come back, shows that all that the
	// child wrote there before has been read.
	stderr *os.File
	marker []byte
	marked chan complaint // Closed at the end of stderr.

	closing chan struct{}
	owned   sync.WaitGroup
}

// complaint is what stderr had since the last marker.
type complaint struct {
	raised bool   // A Python processor raised an exception.
	last   string // The last line.
}

func startProcess(cmd *exec.Cmd, logger *slog.Logger) (*process, error) {
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	errR, errW, errErr := os.Pipe()
	defer closeAll(inR, outW)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inR, outW, errW
	var killGroup func()
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		killGroup, err = startGroup(cmd)
	}
	if err != nil {
		closeAll(inW, outR, errR, errW)
		return nil, err
	}
	p := &process{
		stdin: inW, stderr: errW, marker: []byte(rand.Text()), marked: make(chan complaint, 1),
		messages: make(chan message, 8), exited: make(chan struct{}), closing: make(chan struct{}),
	}
	p.kill = sync.OnceFunc(func() {
		killGroup()
		_ = cmd.Process.Kill() // It may have left the group.
		closeAll(inW)
	})
	p.owned.Go(func() {
		defer closeAll(outR)
		p.readOutput(outR, logger)
	})
	p.owned.Go(func() {
		defer closeAll(errR)
		p.readErrors(errR, logger)
	})
	p.owned.Go(func() {
		_ = cmd.Wait() // The state says how it ended.
		p.state = cmd.ProcessState
		close(p.exited)
		p.kill()
		for _, f := range []*os.File{outR, errR} {
			_ = f.SetReadDeadline(time.Now().Add(drainTime)) // On Windows, nothing leaves the job.
		}
	})
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // A pipe has nothing to flush, and may be nil or closed already.
	}
}

// close kills the child, and waits until all that it wrote is logged.
func (p *process) close() {
	p.kill()
	close(p.closing)
	closeAll(p.stderr)
	p.owned.Wait()
}

// eachLine calls fn with each line, without its ending. Of a line that is too long it
// keeps the beginning, and the last bytes, where a marker would be.
func eachLine(r io.Reader, fn func(line []byte, whole bool)) {
	const tailBytes = 64
	lines := bufio.NewReaderSize(r, maxLineBytes)
	var long []byte
	for {
		line, err := lines.ReadSlice('\n')
		if long != nil || errors.Is(err, bufio.ErrBufferFull) {
			if long = append(long, line...); len(long) > maxLineBytes+tailBytes {
				long = append(long[:maxLineBytes], long[len(long)-tailBytes:]...)
			}
			if errors.Is(err, bufio.ErrBufferFull) {
				continue
			}
			line = long
		}
		if line = bytes.TrimRight(line, "\r\n"); len(bytes.TrimSpace(line)) > 0 {
			fn(line, long == nil)
		}
		if long = nil; err != nil {
			return
		}
	}
}

func logLine(logger *slog.Logger, line []byte, whole bool) {
	if whole {
		logger.Info(string(line))
	} else {
		logger.Info(string(line[:min(len(line), maxLineBytes)]) + "… (cut short)")
	}
}

func (p *process) readOutput(r io.Reader, logger *slog.Logger) {
	defer close(p.messages)
	eachLine(r, func(line []byte, whole bool) {
		m, ok := parse(line)
		if !ok || !whole {
			logLine(logger, line, whole)
			return
		}
		select {
		case p.messages <- m:
		case <-p.closing:
		}
	})
}

func (p *process) readErrors(r io.Reader, logger *slog.Logger) {
	defer close(p.marked)
	var c complaint
	var headed bool
	eachLine(r, func(line []byte, whole bool) {
		line, marked := bytes.CutSuffix(line, p.marker)
		if len(line) > 0 {
			logLine(logger, line, whole)
			c.raised = c.raised || headed && bytes.HasSuffix(line, []byte(tracebackFrame))
			headed = bytes.HasSuffix(line, []byte(tracebackHead))
			c.last = strings.TrimSpace(string(line[:min(len(line), 300)]))
		}
		if marked {
			p.marked <- c
			c = complaint{}
		}
	})
}

// complaint returns what the child has written to stderr since the last call.
func (p *process) complaint() complaint {
	if _, err := p.stderr.Write(append(p.marker, '\n')); err != nil {
		return complaint{}
	}
	return <-p.marked
}
