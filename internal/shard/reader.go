package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/headwater-stream/headwater/internal/task"
)

// What Kinesis allows on one shard.
const (
	MaxRecords     = 10_000
	readSpacing    = time.Second / 5
	bytesPerSecond = 2 << 20
	minRetention   = 24 * time.Hour
)

// ErrExpired says that records may have left the stream before they were read.
var ErrExpired = errors.New("retention has removed records that may not have been read")

// Retained is the target of a reset that moves only the positions that have expired.
const Retained = "retained"

func expired(id string, p Position) error {
	last := "had no record"
	if p.Sequence != "" {
		last = "was read up to sequence number " + p.Sequence
	}
	if p.Through != 0 {
		last += " as of " + time.UnixMilli(p.Through).UTC().Format(time.RFC3339)
	}
	return task.Permanent(fmt.Errorf("%w: %s %s, and Kinesis no longer reaches back that far", ErrExpired, id, last))
}

// Advise adds to an ErrExpired how to get over it, given the command that takes a
// reset's target. It returns any other error as it is.
func Advise(err error, command string) error {
	if errors.Is(err, ErrExpired) {
		return fmt.Errorf("%w. To go on with the oldest records that are left, use %s %s", err, command, Retained)
	}
	return err
}

// Page is the next records of a shard, of which there may be none.
type Page struct {
	Records  []Record
	Position Position // After all of them.
	Behind   time.Duration
	// CaughtUp says that the shard has no more for now.
	CaughtUp bool
}

// Reader reads one shard, within Kinesis' limits. It is for one goroutine at a time,
// and may go on after an error.
type Reader struct {
	stream Stream
	shard  Shard
	limit  int

	at       Position
	iterator string
	sought   string // The sequence number at which the iterator began.
	due      time.Time

	retention time.Duration
	described time.Time
}

// NewReader returns a reader of what follows a position. A read takes at most limit
// records, of which each may be an aggregate of many.
func NewReader(stream Stream, s Shard, from Position, limit int) *Reader {
	return &Reader{stream: stream, shard: s, at: from, limit: limit}
}

// Due returns the time before which Read would wait.
func (r *Reader) Due() time.Time { return r.due }

// Read returns the next page. The last one has a position that is Ended.
func (r *Reader) Read(ctx context.Context) (Page, error) {
	began := r.stream.Now()
	reply, err := r.next(ctx)
	if err != nil {
		return Page{}, err
	}
	r.iterator = reply.Next
	page := Page{Behind: reply.Behind, CaughtUp: reply.Next != "" && reply.Behind == 0 && len(reply.Records) < r.limit}
	page.Records = make([]Record, 0, len(reply.Records))
	for _, record := range reply.Records {
		page.Records = r.shard.unpack(page.Records, record)
	}
	// Times of arrival are not in order, so only the first records are judged by theirs.
	for len(page.Records) > 0 && r.at.Has(page.Records[0]) {
		page.Records = page.Records[1:]
	}
	if n := len(page.Records); n > 0 {
		r.at = page.Records[n-1].Position()
	}
	if page.CaughtUp || len(reply.Records) == 0 && reply.Next != "" && r.at.Sequence != "" {
		r.at.Through = max(r.at.Through, began.Add(-reply.Behind).UnixMilli())
	}
	r.at.Ended = reply.Next == ""
	page.Position = r.at
	return page, nil
}

func (r *Reader) next(ctx context.Context) (Reply, error) {
	// An iterator that retention overtakes jumps ahead too, so only a new one is safe.
	late, err := r.overtaken(ctx, r.at.Through)
	if err != nil {
		return Reply{}, err
	}
	if r.iterator != "" && (!late || r.sought == r.at.Sequence) {
		if reply, err := r.get(ctx, r.iterator, r.limit); !errors.Is(err, ErrIterator) {
			return reply, err
		}
	}
	r.iterator, r.sought = "", r.at.Sequence
	switch {
	case r.at.Sequence != "":
		return r.resume(ctx, late)
	case late:
		return Reply{}, expired(r.shard.ID, r.at)
	}
	return r.first(ctx, "", r.at.Since, r.limit)
}

// resume reads from the last record read. If that is still there, so is all after it.
func (r *Reader) resume(ctx context.Context, late bool) (Reply, error) {
	reached := func(reply Reply) bool {
		return len(reply.Records) > 0 && r.at.Has(reply.Records[0])
	}
	reply, refusal := r.first(ctx, r.at.Sequence, 0, r.limit)
	if refusal != nil && !errors.Is(refusal, ErrSequence) || reached(reply) {
		return reply, refusal
	}
	// A checkpoint need not be a record's own number, and a read may be empty for no reason.
	oldest, err := r.first(ctx, "", 0, 1)
	for err == nil && len(oldest.Records) == 0 && oldest.Next != "" && oldest.Behind > 0 {
		oldest, err = r.get(ctx, oldest.Next, 1)
	}
	if err != nil {
		return Reply{}, err
	}
	if reached(oldest) {
		return reply, refusal
	}
	// On a quiet shard the record has grown old, and nothing came for long after it.
	old, err := r.overtaken(ctx, r.at.Arrived-time.Hour.Milliseconds())
	switch {
	case err != nil:
		return Reply{}, err
	case old && !late && r.at.Through != 0:
		oldest.Behind = max(oldest.Behind, time.Duration(len(oldest.Records))) // More may follow that one record.
		return oldest, nil
	case refusal != nil && !old:
		return Reply{}, refusal
	}
	return Reply{}, expired(r.shard.ID, r.at)
}

// overtaken reports whether a time is known, and lies before what the stream retains.
func (r *Reader) overtaken(ctx context.Context, at int64) (bool, error) {
	age := r.stream.Now().Sub(time.UnixMilli(at))
	if at <= 0 || age < minRetention {
		return false, nil
	}
	if time.Since(r.described) > time.Hour {
		summary, err := r.stream.Describe(ctx)
		if err != nil {
			return false, err
		}
		r.retention, r.described = summary.Retention, time.Now()
	}
	return age >= r.retention, nil
}

// first reads with a new iterator.
func (r *Reader) first(ctx context.Context, sequence string, since int64, limit int) (Reply, error) {
	iterator, err := r.stream.Seek(ctx, r.shard.ID, sequence, since)
	if err != nil {
		return Reply{}, err
	}
	return r.get(ctx, iterator, limit)
}

func (r *Reader) get(ctx context.Context, iterator string, limit int) (Reply, error) {
	select {
	case <-time.After(time.Until(r.due)):
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
	began, size := time.Now(), 0
	reply, err := r.stream.Get(ctx, iterator, limit)
	for _, record := range reply.Records {
		size += len(record.Data) + len(record.Key)
	}
	r.due = began.Add(max(readSpacing, time.Duration(size)*time.Second/bytesPerSecond))
	return reply, err
}

// Retain returns what the expired ones among some positions become, once their loss
// is accepted: the oldest record of a shard, or the end of one that is gone.
func Retain(ctx context.Context, stream Stream, positions map[string]Position) (map[string]Position, error) {
	shards, err := stream.Shards(ctx)
	if err != nil {
		return nil, err
	}
	moved := map[string]Position{}
	for id, p := range positions {
		i := slices.IndexFunc(shards, func(s Shard) bool { return s.ID == id })
		if p.Ended || i < 0 {
			// Children take their Through from here.
			moved[id] = Position{Since: p.Since, Ended: true}
		} else if _, err := NewReader(stream, shards[i], p, 1).Read(ctx); errors.Is(err, ErrExpired) {
			moved[id] = Position{}
		} else if err != nil {
			return nil, err
		}
	}
	return moved, nil
}
