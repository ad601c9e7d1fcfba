package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	natsVersion       = "2.15.3" // The last for Go 1.26.
	natsClientVersion = "1.56.0"
	natsBatchVersion  = "0.4.0"
	appendEvents      = 300_000
	// appendWindow is how many events may be unacknowledged: the default of JetStream's client.
	appendWindow = "4000"
	// syncedShare shortens the input on which JetStream syncs, which it does for each message.
	syncedShare = 20
)

// appends stores events with ids through the library.
func appends(ctx context.Context, b *bench, in input) error {
	ours := executable(in.dir, "append")
	if err := build(ctx, ours, "bench/append"); err != nil {
		return err
	}
	peer, err := b.installSource(ctx, "jetstream-"+natsVersion, "jetstream.go", func(dir string) []command {
		return goSteps(
			[]string{"get", "github.com/nats-io/nats-server/v2/server@v" + natsVersion, "github.com/nats-io/nats.go/jetstream@v" + natsClientVersion,
				"github.com/synadia-io/orbit.go/jetstreamext@v" + natsBatchVersion},
			[]string{"build", "-o", executable(dir, "jetstream"), "jetstream.go"})
	})
	if err != nil {
		return err
	}
	peer = executable(peer, "jetstream")

	short, err := b.input(in.shape, max(1, b.scaled(appendEvents)/syncedShare))
	if err != nil {
		return err
	}
	short.dir, short.title = in.dir, in.title+", fewer events"
	for _, way := range []struct {
		input
		name, flag string
	}{{in, "unsynced", "-sync=false"}, {short, "synced", "-sync=true"}} {
		path := filepath.Join(in.dir, way.name)
		if err := writeSynced(path, way.writeWithIDs); err != nil {
			return err
		}
		check := exactly(way.events)
		us := b.headwater.entrant("", check, "read", "events")
		us.run = command{args: []string{ours, "-window", appendWindow, path}}.measure
		publishing := func(how, flag string) entrant {
			return entrant{
				name: "jetstream " + natsVersion + ", " + way.name + ", " + how,
				run:  command{args: []string{peer, "-window", appendWindow, way.flag, flag, path}}.selfTimed,
				check: func(ctx context.Context, dir string) error {
					return command{args: []string{peer}, dir: dir}.read(ctx, check)
				},
			}
		}
		if err := b.compare(ctx, way.input, b.runs, us, publishing("async", "-batch=false"), publishing("fast batch", "-batch=true")); err != nil {
			return err
		}
	}
	return nil
}

// writeWithIDs writes lines of an id, a tab and an event. One in a hundred comes twice, so
// a program that does not remove duplicates gives a wrong answer.
func (in *input) writeWithIDs(w io.Writer) error {
	out, n := bufio.NewWriterSize(w, 1<<20), 0
	for e := range in.events {
		fmt.Fprintf(out, "%s\t%s\n", e.ID, e.JSON)
		if n++; n%100 == 0 {
			fmt.Fprintf(out, "%s\t%s\n", e.ID, e.JSON)
		}
		in.bytes += int64(len(e.JSON))
	}
	return out.Flush()
}

// selfTimed measures a program that prints the nanoseconds of the part that counts.
func (c command) selfTimed(ctx context.Context, dir string) (usage, error) {
	u, err := c.measure(ctx, dir)
	if err != nil {
		return u, err
	}
	printed, err := os.ReadFile(filepath.Join(dir, stdoutFile))
	if err != nil {
		return u, err
	}
	err = json.Unmarshal(printed, &u.Wall)
	return u, err
}
