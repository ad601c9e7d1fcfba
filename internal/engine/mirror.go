package engine

import (
	"context"
	"slices"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

const mirrorInterval = 15 * time.Second

// mirror shows the places of all tasks to the store's own tools, whenever the engine
// is the first of the workers, until ctx ends.
func (e *Engine) mirror(ctx context.Context) {
	to, can := e.env.Store.(store.Mirror)
	var logged string
	for can && pause(ctx, nil, mirrorInterval) == nil {
		if _, members, _ := e.cluster.standing(); len(members.All) == 0 || members.All[0] != members.Self {
			continue
		}
		places, err := e.places(ctx)
		if err == nil {
			err = to.MirrorPlaces(ctx, places)
		}
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			e.logger.Warn("cannot show the tasks' places to Kafka's tools: " + logged)
		}
	}
}

// places returns how far each task has committed its inputs, by its name.
func (e *Engine) places(ctx context.Context) (map[string]map[store.Partition]store.Offset, error) {
	places := map[string]map[store.Partition]store.Offset{}
	for _, u := range e.units(e.Catalog()) {
		if len(u.inputs) == 0 || u.Retired {
			continue
		}
		state, err := e.env.Store.Peek(ctx, u.owner)
		if err != nil {
			return nil, err
		}
		place, err := task.LoadPlace(ctx, state)
		if err != nil {
			return nil, err
		}
		if places[u.name] == nil {
			places[u.name] = map[store.Partition]store.Offset{}
		}
		for i, input := range u.inputs[:min(len(u.inputs), len(place))] {
			for index, offset := range place[i] {
				p := store.Partition{Topic: input.Topic, Index: index}
				// A query may read one topic twice.
				if other, twice := places[u.name][p]; (input.Partitions == nil || slices.Contains(input.Partitions, index)) && (!twice || offset < other) {
					places[u.name][p] = offset
				}
			}
		}
	}
	return places, nil
}
