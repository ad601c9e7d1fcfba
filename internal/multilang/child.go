package multilang

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/task"
)

// exitTime is how long a child has to exit once its input has ended.
const exitTime = 5 * time.Second

// Why an action was not completed.
var (
	errDied   = errors.New("the processor ended")
	errSilent = errors.New("the processor did not answer")
	errRaised = errors.New("the processor raised an exception")
)

// child is a consume.Processor in another process. One action is outstanding at a time.
type child struct {
	*Launcher
	*process
	session *consume.Session

	isR      bool
	ending   bool // It has been told that the shard ends, whether or not it does.
	asked    bool // It has asked for a checkpoint during the present action.
	lastCall time.Time
	buffer   []byte
}

// call sends an action, and serves the child until it has completed that. The child is
// killed if it is silent for the given time, or once ctx has ended for the grace period.
func (c *child) call(ctx context.Context, action string, line []byte, patience time.Duration) error {
	var late atomic.Pointer[time.Duration]
	killAfter := func(d time.Duration) *time.Timer {
		return time.AfterFunc(d, func() {
			late.Store(&d)
			c.kill()
		})
	}
	deadline := killAfter(patience)
	defer deadline.Stop()
	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		defer killAfter(c.Grace).Stop()
		<-done
	})()

	c.asked = false
	c.write(line)
	for m := range c.messages {
		if m.action == status {
			return c.completed(action, m)
		}
		deadline.Stop()
		saved := c.session.Saved()
		reply := c.checkpoint(action, m)
		// Only progress earns more time, or a child that retries a refusal could go on forever.
		if c.session.Saved() != saved {
			c.lastCall = time.Now()
		}
		deadline.Reset(patience - time.Since(c.lastCall))
		c.send(reply)
	}
	if d := late.Load(); d != nil {
		return fmt.Errorf("%w %s within %s, and was killed", errSilent, action, *d)
	}
	return c.died("during " + action)
}

// write sends the line of an action.
func (c *child) write(line []byte) {
	c.lastCall = time.Now()
	c.send(line)
}

// send kills a child that takes no input, whose output then ends.
func (c *child) send(line []byte) {
	if _, err := c.stdin.Write(line); err != nil {
		c.awaitExit(drainTime)
	}
}

// awaitExit gives the child some time to exit, and then kills it.
func (c *child) awaitExit(d time.Duration) {
	defer time.AfterFunc(d, c.kill).Stop()
	<-c.exited
}

func (c *child) completed(action string, m message) error {
	if m.responseFor != action {
		return fmt.Errorf("the processor broke the protocol: it answered %s with a status for %.50q", action, m.responseFor)
	}
	if action == initialize {
		c.isR = m.indented
	}
	if complaint := c.complaint(); complaint.raised {
		return fmt.Errorf("%w during %s: %s", errRaised, action, complaint.last)
	}
	return nil
}

// died describes a child whose output has ended.
func (c *child) died(when string) error {
	last := c.complaint().last
	c.awaitExit(drainTime)
	if later := c.complaint().last; later != "" {
		last = later
	}
	if last != "" {
		last = ", and its last words were: " + last
	}
	return fmt.Errorf("%w %s (%s)%s", errDied, when, c.state, last)
}

// checkpoint carries out a request, and returns the reply.
func (c *child) checkpoint(during string, m message) []byte {
	c.asked = true
	p := m.position
	if p.Sequence == "" || p.Sequence == consume.ShardEnd && c.ending {
		p = c.session.Delivered()
	}
	var exception string
	var err error
	switch {
	case during == initialize || during == leaseLost:
		exception, err = "InvalidStateException", errors.New("none can be made during "+during)
	case m.malformed:
		exception, err = "IllegalArgumentException", errors.New("its position is not a sequence number and a subsequence number")
	default:
		switch err = c.session.Checkpoint(p); {
		case errors.Is(err, consume.ErrPosition):
			exception = "IllegalArgumentException"
		case errors.Is(err, consume.ErrLost):
			exception = "ShutdownException"
		case err != nil:
			exception = "KinesisClientLibDependencyException"
		}
	}
	if err != nil {
		// Some clients ignore the reply's error.
		c.session.Logger.Warn("a checkpoint was refused: " + err.Error())
	}
	return replyLine(m, exception)
}

// Process implements consume.Processor.
func (c *child) Process(ctx context.Context, b consume.Batch) error {
	c.buffer = appendBatch(c.buffer[:0], b)
	err := c.call(ctx, processRecords, c.buffer, c.Timeout)
	if errors.Is(err, errSilent) && ctx.Err() == nil {
		return fmt.Errorf("%w. If %d records take longer, raise the timeout or lower the records in a batch", err, len(b.Records))
	}
	return err
}

// Between implements consume.Processor.
func (c *child) Between(ctx context.Context, done <-chan struct{}) error {
	for {
		var quiet <-chan time.Time
		if c.EmptyBatches > 0 && !c.isR { // R never answers an empty batch.
			quiet = time.After(c.EmptyBatches - time.Since(c.lastCall))
		}
		var err error
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return nil
		case <-quiet:
			err = c.Process(ctx, consume.Batch{})
		case m, open := <-c.messages:
			err = c.unprompted(m, open)
		}
		if err != nil {
			return err
		}
	}
}

// unprompted handles what a child does between actions.
func (c *child) unprompted(m message, open bool) error {
	switch {
	case !open:
		return c.died("between batches")
	case m.action == status:
		return fmt.Errorf("the processor broke the protocol: it sent a second status for %.50q", m.responseFor)
	}
	reply := c.checkpoint("", m)
	defer time.AfterFunc(c.Timeout, c.kill).Stop()
	c.send(reply)
	return nil
}

// End implements consume.Processor.
//
// Many processors checkpoint only when their shard ends. So at a stop they are told that it
// does, and their checkpoint then covers just the records delivered. On a feed whose shards
// really end, that is kept for those that have records left to checkpoint.
func (c *child) End(ctx context.Context, why consume.Reason) error {
	s, d := c.session, c.dialect(c.session)
	if c.isR {
		d = V1
	}
	if why == consume.Stopped && d != early {
		if err := c.call(ctx, shutdownRequested, end(begin(nil, shutdownRequested)), c.Grace); err != nil && !errors.Is(err, errRaised) {
			return c.endFailed(why, err, V2, V1)
		}
	}
	c.ending = why == consume.Ended || why == consume.Stopped && (s.OnTopic() || s.Unsaved())
	action, line := d.farewell(c.ending)
	patience := c.Grace
	if why == consume.Ended {
		patience = c.Timeout
	}
	if err := c.call(ctx, action, line, patience); err != nil {
		return c.endFailed(why, err, d.speakers()...)
	}
	if why == consume.Stopped && s.Unsaved() {
		s.Logger.Warn("the processor ended without a checkpoint after its last records, so they will come again")
	}
	closeAll(c.stdin)
	c.awaitExit(min(exitTime, c.Grace))
	return nil
}

// endFailed decides what follows an ending that failed. If the child died of it, that rules
// out the dialects that have the action, and it starts again from its checkpoint with another.
func (c *child) endFailed(why consume.Reason, err error, dialects ...Dialect) error {
	s := c.session
	died := errors.Is(err, errDied)
	switch {
	case died && c.state.Success() && !s.Unsaved():
		return nil
	case why == consume.Lost:
		return err
	case died && !c.isR && !c.asked:
		if next := c.ruleOut(dialects); next != "" {
			if err := s.SetNote(c.note(next)); err != nil {
				return err
			}
			return fmt.Errorf("%w; it may speak another dialect, so it will get %s from now on", err, next)
		}
	}
	switch {
	case why == consume.Ended:
		return err
	case s.Unsaved() || errors.Is(err, errRaised):
		return task.Permanent(err)
	}
	s.Logger.Warn(err.Error())
	return nil
}

// Close implements consume.Processor.
func (c *child) Close() { c.close() }
