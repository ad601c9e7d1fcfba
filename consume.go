package headwater

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/format/codecs"
	"github.com/headwater-stream/headwater/internal/multilang"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Consume gives a consumer the records of a stream, a table or a topic, at least once and in
// the order of each partition. It starts after the checkpoints that are kept under name, or
// else at the beginning. Processes that use one name share the partitions.
//
// It returns the context's cause, an error that trying again cannot cure, or, under Once, nil
// when it has caught up. Under Once it also gives up after five failures in a row.
//
// With c.From, input names a stream there. b may then be nil, but without its REJECTS a record
// that would go there ends the consumer.
func Consume[T any](ctx context.Context, b *Bus, name, input string, c Consumer[T]) error {
	switch {
	case c.Process == nil:
		return fmt.Errorf("the consumer %s has no Process", name)
	case c.Checkpoint.every < 0:
		return fmt.Errorf("the consumer %s has a negative period for its checkpoints", name)
	case slices.ContainsFunc(c.Updaters, func(u Updater) bool { return u.Every <= 0 || u.Update == nil }):
		return fmt.Errorf("each updater of the consumer %s needs Update, and a period above zero", name)
	}
	logger, closeLog, err := b.consumerLog(c.LogFile, c.LogLevel)
	if err != nil {
		return fmt.Errorf("open the log of the consumer %s: %w", name, err)
	}
	defer closeLog()
	turn := new(sync.Mutex)
	config := consume.Config{Name: name, Once: c.Once, MaxRecords: c.MaxRecords, Logger: logger, Resumable: true}
	return b.consume(ctx, config, c.From, input, func(ctx context.Context, s *consume.Session, formats *codecs.Set) (consume.Processor, error) {
		h := &hooks[T]{Consumer: c, shard: &Shard{session: s, never: c.Checkpoint.mode == never}, formats: formats, turn: turn}
		if c.Parallel {
			h.turn = new(sync.Mutex)
		}
		return h, h.initialize(ctx)
	})
}

// Command is a record processor that speaks the multilang protocol of the Kinesis Client
// Library on its standard input and output.
type Command struct {
	// Args is the program, found on PATH unless its name has a slash, and its arguments.
	Args []string
	// Dialect is "v1", "v2", or "auto", the default.
	Dialect string
	// Timeout is how long the processor may go without answering: by default five minutes.
	// Grace is that time once it is to stop: by default 20 seconds.
	Timeout, Grace time.Duration
	// EmptyBatches, unless zero, is how long the processor goes without a batch before it
	// gets an empty one.
	EmptyBatches time.Duration

	// These are as in [Consumer].
	From       Feed
	Once       bool
	MaxRecords int
	Logger     *slog.Logger // For the processor's output too. The default is the Bus's.
}

// ConsumeCommand is [Consume] with a child process for each partition. A child that dies,
// hangs or breaks the protocol is killed, and another starts from its checkpoint.
func ConsumeCommand(ctx context.Context, b *Bus, name, input string, c Command) error {
	launcher, err := multilang.NewLauncher(multilang.Options{
		Args: c.Args, Dialect: multilang.Dialect(c.Dialect), Timeout: c.Timeout, Grace: c.Grace, EmptyBatches: c.EmptyBatches,
	})
	if err != nil {
		return err
	}
	config := consume.Config{Name: name, Once: c.Once, MaxRecords: c.MaxRecords, Logger: c.Logger}
	if c.Logger == nil {
		config.Logger = b.loggerOrDefault()
	}
	return b.consume(ctx, config, c.From, input, func(ctx context.Context, s *consume.Session, _ *codecs.Set) (consume.Processor, error) {
		return launcher.Start(ctx, s)
	})
}

// starter is a consume.Config's Start, with the formats of the store if it reads a topic.
type starter func(context.Context, *consume.Session, *codecs.Set) (consume.Processor, error)

func (b *Bus) consume(ctx context.Context, config consume.Config, from Feed, input string, start starter) error {
	with := func(formats *codecs.Set) consume.Config {
		c := config
		c.Start = func(ctx context.Context, s *consume.Session) (consume.Processor, error) {
			return start(ctx, s, formats)
		}
		return c
	}
	failed := func(ctx context.Context, err error) error {
		if err == nil || ctx.Err() != nil {
			return err
		}
		return fmt.Errorf("the consumer %s failed: %w", config.Name, err)
	}
	switch {
	case config.MaxRecords < 0:
		return fmt.Errorf("the consumer %s cannot have batches of %d records", config.Name, config.MaxRecords)
	case from != nil:
		return failed(ctx, consume.RunFeed(ctx, with(nil), from, input, func(ctx context.Context, rejects []task.Reject) error {
			return b.listRejects(ctx, config.Name, rejects)
		}))
	case b == nil || input == "":
		return fmt.Errorf("the consumer %s needs a Bus and the name of what it reads", config.Name)
	}
	p := &program{name: config.Name, kind: engine.KindConsumer, input: input, once: config.Once, logger: config.Logger}
	p.serve = func(ctx context.Context, p *part) error {
		return failed(ctx, consume.RunPartition(ctx, with(p.formats), p.store, p.Input, p.owner))
	}
	return p.run(ctx, b)
}

func (b *Bus) listRejects(ctx context.Context, name string, rejects []task.Reject) error {
	if b == nil {
		return task.Permanent(errors.New(rejects[0].Position + ": " + rejects[0].Reason + "; to list such records in REJECTS, give the consumer a Bus"))
	}
	listed, err := task.RejectsAppend(name, name, rejects)
	if err != nil {
		return err
	}
	return b.work(ctx, func(ctx context.Context, _ engine.Service, s store.Store) error {
		_, err := s.Append(ctx, listed).Wait(ctx)
		return err
	})
}

func (b *Bus) loggerOrDefault() *slog.Logger {
	if b == nil {
		return slog.Default()
	}
	return b.logger
}

func (b *Bus) consumerLog(path string, level slog.Level) (logger *slog.Logger, closeLog func(), err error) {
	if path == "" || level == LogOff {
		return slog.New(leveled{b.loggerOrDefault().Handler(), level}), func() {}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	inUTC := func(groups []string, a slog.Attr) slog.Attr {
		if groups == nil && a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
			a.Value = slog.TimeValue(a.Value.Time().UTC())
		}
		return a
	}
	return slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: level, ReplaceAttr: inUTC})), func() { _ = file.Close() }, nil
}

// leveled leaves out what is below a level.
type leveled struct {
	slog.Handler
	least slog.Level
}

func (h leveled) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= h.least && h.Handler.Enabled(ctx, level)
}

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return leveled{h.Handler.WithAttrs(attrs), h.least}
}

func (h leveled) WithGroup(name string) slog.Handler {
	return leveled{h.Handler.WithGroup(name), h.least}
}
