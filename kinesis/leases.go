package kinesis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/shard"
)

// resetCommand is how the command calls Reset.
const resetCommand = "headwater leases --reset"

// Lease is how far a consumer is in one shard.
type Lease struct {
	Shard string
	Owner string // Empty for none. A worker that has died is named until another takes over.
	// Checkpoint is a sequence number, TRIM_HORIZON, LATEST, AT_TIMESTAMP or SHARD_END.
	Checkpoint  string
	Subsequence int64
	// Lag is the age of the first record past the checkpoint, or 0 if there is none.
	Lag time.Duration
	// Err says why the lag is not known, as when the records have expired.
	Err error
}

// maxLagReads bounds the shards that Leases reads at once.
const maxLagReads = 16

// Leases lists a consumer's leases by shard. It asks Kinesis for each one's lag, which
// is therefore true whether or not a worker is running.
func (f Feed) Leases(ctx context.Context, consumer, stream string) ([]Lease, error) {
	s, err := f.open(ctx, consumer, stream)
	if err != nil {
		return nil, err
	}
	defer s.close()
	leases, shards, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	list := make([]Lease, len(leases))
	var reads errgroup.Group
	reads.SetLimit(maxLagReads)
	for i, id := range slices.Sorted(maps.Keys(leases)) {
		l := leases[id]
		list[i] = Lease{Shard: id, Owner: l.owner, Checkpoint: l.checkpoint.Sequence, Subsequence: l.checkpoint.Subsequence}
		switch of, listed := shards[id]; {
		case l.position.Ended:
		case !listed:
			list[i].Err = errors.New("the shard has expired")
		default:
			reads.Go(func() error {
				list[i].Lag, list[i].Err = s.lag(ctx, of, s.pin(l.mark).position)
				return ctx.Err()
			})
		}
	}
	return list, reads.Wait()
}

func (s *session) survey(ctx context.Context) (map[string]lease, map[string]shard.Shard, error) {
	leases, err := s.table.scan(ctx)
	if err != nil {
		return nil, nil, err
	}
	listed, err := s.stream.Shards(ctx)
	shards := map[string]shard.Shard{}
	for _, of := range listed {
		shards[of.ID] = of
	}
	return leases, shards, err
}

// pin gives a time to the sentinels that the Java library leaves without one.
func (s *session) pin(m mark) mark {
	switch unpinned := m.position.Since == 0; {
	case unpinned && m.checkpoint.Sequence == consume.Latest:
		m.position = Start{Latest: true}.Position(s.stream.Now())
	case unpinned && m.checkpoint.Sequence == consume.AtTimestamp:
		m.position = Start{Time: s.Start.Time}.Position(s.stream.Now())
	}
	return m
}

func (s *session) lag(ctx context.Context, of shard.Shard, from shard.Position) (time.Duration, error) {
	// A few records reach past the checkpoint's own, and take little from the workers' limit.
	for reader := shard.NewReader(s.stream, of, from, 100); ; {
		switch page, err := reader.Read(ctx); {
		case err != nil:
			return 0, shard.Advise(err, resetCommand)
		case len(page.Records) > 0:
			return max(time.Millisecond, s.stream.Now().Sub(time.UnixMilli(page.Records[0].Arrived))), nil
		case page.CaughtUp || page.Position.Ended:
			return 0, nil
		}
	}
}

// Reset moves a consumer's checkpoints to "earliest", "latest" or a time in RFC 3339.
// "retained" moves only those that have expired, to the oldest record that is left.
// A running worker loses the leases that move, and takes them anew.
func (f Feed) Reset(ctx context.Context, consumer, stream, to string) error {
	retained := strings.EqualFold(to, shard.Retained)
	start, err := shard.ParseStart(to)
	if err != nil && !retained {
		return fmt.Errorf("%w, nor %s", err, shard.Retained)
	}
	s, err := f.open(ctx, consumer, stream)
	if err != nil {
		return err
	}
	defer s.close()
	leases, shards, err := s.survey(ctx)
	if err != nil {
		return err
	}
	moved := shard.MakePlan(slices.Collect(maps.Values(shards)), nil, start, s.stream.Now()).New
	if retained {
		if moved, err = shard.Retain(ctx, s.stream, positionsOf(leases)); err != nil {
			return err
		}
	}
	// The new leases come first, since a worker would fill an empty table from its own start.
	for id, p := range moved {
		m := firstMark(p, start)
		err := errChanged
		if _, exists := leases[id]; !exists {
			err = s.table.create(ctx, shards[id], m)
		}
		if errors.Is(err, errChanged) {
			err = s.table.move(ctx, id, m)
		}
		if err != nil {
			return err
		}
	}
	for id := range leases {
		if _, kept := moved[id]; !kept && !retained {
			if err := s.table.delete(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}
