package main

import (
	"context"

	"github.com/headwater-stream/headwater/internal/workload"
)

type push struct {
	ID, Repo  string
	CreatedAt instant `json:"created_at"`
}

// filter stores three fields of the pushes in a file.
func filter(ctx context.Context, b *bench, in input) error {
	path, err := b.eventFile(&in)
	if err != nil {
		return err
	}
	var want []push
	for e := range in.events {
		if e.Type == workload.Push {
			want = append(want, push{e.ID, e.Repo, instant(e.CreatedAt.UnixMilli())})
		}
	}
	peers, err := b.benthos(ctx, benthosFilter, path, inAnyOrder(want))
	if err != nil {
		return err
	}
	script := eventsFromFile(path) + "CREATE STREAM pushes AS SELECT id, repo->name AS repo, created_at FROM events WHERE type = 'PushEvent';"
	ours := b.headwater.entrant(script, inOrder(want), "read", "pushes")
	return b.compare(ctx, in, b.runs, append([]entrant{ours}, peers...)...)
}
