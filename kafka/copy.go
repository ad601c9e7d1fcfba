package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/format/registry"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
	kafkastore "github.com/headwater-stream/headwater/internal/store/kafka"
)

// Copied counts the topics, records, event ids and keys of state that [Copy] wrote.
type Copied = kafkastore.Copied

// Copy gives a deployment all that a data directory holds, so that its tasks go on there
// from where they were. Every record keeps its offset, and the directory keeps its data.
//
// Before it writes anything, it refuses a directory that is open or has credentials as
// literals, a deployment that has data or workers, and a cluster that has a topic of the same
// name. If it is cut short, the deployment cannot be opened until a Copy has succeeded.
// A nil logger discards warnings.
func Copy(ctx context.Context, dir string, to Config, logger *slog.Logger) (_ Copied, err error) {
	from, err := embedded.OpenExisting(dir, embedded.Options{Logger: logger})
	if errors.Is(err, embedded.ErrLocked) {
		return Copied{}, fmt.Errorf("cannot copy %s while it is in use: stop the commands and programs that have it open", dir)
	} else if err != nil {
		return Copied{}, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	if err := engine.CheckForCluster(ctx, from); err != nil {
		return Copied{}, fmt.Errorf("cannot copy %s: %w", dir, err)
	}
	if used, err := registry.InUse(ctx, from); err != nil {
		return Copied{}, err
	} else if used && to.SchemaRegistry != nil {
		return Copied{}, fmt.Errorf("cannot copy %s to a deployment with an outside schema registry, since its records name the built-in one's schemas: leave that setting out", dir)
	}
	cache, err := os.MkdirTemp("", "headwater-copy")
	if err != nil {
		return Copied{}, err
	}
	defer os.RemoveAll(cache)
	options, err := to.storeOptions(cache, logger)
	if err != nil {
		return Copied{}, err
	}
	finish := func(ctx context.Context, to store.Store) error { return engine.Transplant(ctx, from, to) }
	return kafkastore.Copy{From: from, Group: engine.WorkerGroup, Finish: finish}.To(ctx, options)
}
