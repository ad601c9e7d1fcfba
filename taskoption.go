package headwater

import (
	"fmt"
	"time"
)

// LoadOption configures [Load]. It is a [Batch], a [Limit] or a [Mode].
type LoadOption interface{ configure(*loadOptions) }

type loadOptions struct {
	batch Batch
	limit Limit
	mode  Mode
}

// Mode says how long a task goes on.
type Mode int

const (
	// Follow waits for new records until the context ends, and retries failures for as
	// long as it takes. It is the default.
	Follow Mode = iota
	// Once returns when the task has caught up, as a cron job needs. It gives up after
	// five failures in a row, or rather than wait over five minutes for a quota.
	Once
)

func (m Mode) configure(o *loadOptions) { o.mode = m }

// Batch says when [Load] commits what it has gathered: as soon as any of the three is
// reached, and at the end.
type Batch struct {
	// Records is the most records in a batch. By default any number is.
	Records int
	// Bytes is the most bytes of keys and values in a batch of several records, up to
	// 64 MiB. By default a batch ends with the call that takes it past 4 MiB.
	Bytes int
	// Wait is how long a batch's first record waits for others. The default is a second
	// if Records or Bytes is set, and else 10 ms.
	Wait time.Duration
}

const maxBatchBytes = 64 << 20

func (b Batch) configure(o *loadOptions) { o.batch = b }

// Limit ends a call of [Load] early, with no error. The next call goes on from there.
// A field that is zero sets no limit.
type Limit struct {
	// Records is exactly how many records to load, duplicates included.
	Records int64
	// Time is when to end the context of the source's functions.
	Time time.Duration
}

func (l Limit) configure(o *loadOptions) { o.limit = l }

func loadOptionsOf(opts []LoadOption) (o loadOptions, err error) {
	for _, opt := range opts {
		opt.configure(&o)
	}
	switch b := &o.batch; {
	case b.Records < 0 || b.Bytes < 0 || b.Wait < 0 || o.limit.Records < 0 || o.limit.Time < 0:
		return o, fmt.Errorf("a batch or a limit cannot be negative, as in %+v and %+v", o.batch, o.limit)
	case b.Bytes > maxBatchBytes:
		return o, fmt.Errorf("a batch of %d bytes is too large: the limit is %d", b.Bytes, maxBatchBytes)
	case b.Wait == 0 && b.Records == 0 && b.Bytes == 0:
		b.Wait = 10 * time.Millisecond
	case b.Wait == 0:
		b.Wait = time.Second
	}
	return o, nil
}
