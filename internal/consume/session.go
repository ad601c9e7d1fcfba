package consume

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Processor is the user's code, at work on one shard. Calls never overlap. Their
// contexts end when it is time to stop, except that of End.
type Processor interface {
	// Process handles a batch, which has records.
	Process(ctx context.Context, b Batch) error
	// Between does the work that falls due between batches, until done is closed or ctx
	// ends. It is called after every batch.
	Between(ctx context.Context, done <-chan struct{}) error
	// End is the last call, unless the processor failed.
	End(ctx context.Context, why Reason) error
	// Close frees the processor.
	Close()
}

// Reason says why a processor ends.
type Reason string

// The reasons. A checkpoint can be made for all but Lost.
const (
	Stopped Reason = "stopped" // It has caught up under Once, or was told to stop or to hand over.
	Ended   Reason = "ended"   // It has had the shard's last record.
	Lost    Reason = "lost"    // The shard has another owner.
)

// ErrPosition refuses a checkpoint that would go back, or pass the records delivered.
var ErrPosition = errors.New("the checkpoint is out of range")

// Session is one processor's hold on a shard. Only the processor's calls may use it.
type Session struct {
	Logger *slog.Logger
	runner *runner

	checkpoint Position
	done       Position // The last record of the last batch that succeeded.
	batch      []Record // The one being processed.
	uncounted  int      // Records delivered that status does not yet show as read.
	ended      bool
	warned     bool // Of a reject.
	lost       bool
}

// ShardID names the shard.
func (s *Session) ShardID() string { return s.runner.shard.ID() }

// OnTopic reports whether the shard is a topic's partition, which never ends.
func (s *Session) OnTopic() bool { return s.runner.topic != nil }

// Saved returns the checkpoint.
func (s *Session) Saved() Position { return s.checkpoint }

// Delivered returns the position that covers all that the processor was given. It is
// ShardEnd once the processor has been told of that.
func (s *Session) Delivered() Position {
	switch {
	case s.ended:
		return Position{Sequence: ShardEnd}
	case len(s.batch) > 0:
		return s.batch[len(s.batch)-1].Position
	}
	return s.done
}

// Unsaved reports whether the checkpoint is behind what was delivered.
func (s *Session) Unsaved() bool { return s.checkpoint.Compare(s.Delivered()) < 0 }

// Checkpoint returns once a position is stored durably.
func (s *Session) Checkpoint(p Position) error {
	r := s.runner
	if s.ended && p.Compare(s.done) == 0 {
		p = s.Delivered()
	}
	switch {
	case s.lost || r.lost():
		return ErrLost
	case p == s.checkpoint || p.IsRecord() && p.Compare(s.checkpoint) == 0:
		return nil
	case p.Compare(s.checkpoint) <= 0 || p.Compare(s.Delivered()) > 0 || p.Subsequence < 0, s.ended && p.IsRecord() && p.Compare(s.done) > 0:
		return fmt.Errorf("%w: %.200q is not between the last checkpoint, %s, and the last record delivered, %s",
			ErrPosition, p.Sequence, s.checkpoint.Sequence, s.Delivered().Sequence)
	}
	if err := s.count(len(after(s.batch, p))); err != nil {
		return ErrLost
	}
	if err := r.shard.Checkpoint(r.attempt, p); err != nil {
		if s.lost = errors.Is(err, ErrLost) || r.lost(); s.lost {
			return ErrLost
		}
		return err
	}
	s.checkpoint = p
	return nil
}

// after returns the records that follow a position.
func after(records []Record, p Position) []Record {
	i, found := slices.BinarySearchFunc(records, p, func(r Record, p Position) int { return r.Compare(p) })
	if found {
		i++
	}
	return records[i:]
}

// count has status show all but some of the delivered records as read. That is also
// the progress after which the task loop counts failures anew.
func (s *Session) count(but int) error {
	n := s.uncounted - but
	if n <= 0 {
		return nil
	}
	s.uncounted = but
	return s.runner.do(func(tx *task.Tx) error {
		tx.Counters.Read += int64(n)
		return nil
	})
}

// Reject durably lists in REJECTS those records that have a reason, each once however
// often it is delivered.
func (s *Session) Reject(records []Record, reasons []error) error {
	var all []task.Reject
	for i, r := range records {
		if reasons[i] == nil {
			continue
		}
		reject := s.runner.rejects.describe(r)
		// A topic that is made again has other records at the same offsets.
		reject.ID = store.NewID(append(fmt.Appendf(nil, "%s %d ", reject.Position, r.UnixMilli), r.Data...))
		reject.Reason = reasons[i].Error()
		all = append(all, reject)
	}
	if all == nil {
		return nil
	}
	err := s.runner.rejects.list(all)
	if err == nil && !s.warned {
		s.warned = true
		WarnOfReject(s.Logger, all[0])
	}
	return err
}

// WarnOfReject logs a task's first reject, so that its records are not left out in silence.
func WarnOfReject(logger *slog.Logger, r task.Reject) {
	logger.Warn(fmt.Sprintf("%s: %.500s. This record and any others that are rejected are listed in REJECTS", r.Position, r.Reason))
}

// Note returns what SetNote kept on a topic's partition, in this run or an earlier one.
func (s *Session) Note() string {
	if t := s.runner.topic; t != nil {
		return t.note
	}
	return ""
}

// SetNote keeps a short text beside a topic's checkpoint. Other feeds have no room for one.
func (s *Session) SetNote(note string) error {
	if t := s.runner.topic; t != nil {
		return t.setNote(note)
	}
	return nil
}
