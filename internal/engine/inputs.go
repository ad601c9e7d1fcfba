package engine

// In a cluster, other clients can give a topic more partitions, delete it, or make it anew.
// A task that read on as before would leave records out without a word.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/sql/exec"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

const (
	// partitionsLook is the longest that an idle reader takes to notice new partitions.
	partitionsLook = 30 * time.Second
	// incarnationLook is how often a busy reader asks whether its topic is still the same.
	incarnationLook = time.Second
)

var inputsKey = []byte("\x00inputs")

// inputsNote says, in a unit's state, which topics its offsets belong to.
type inputsNote struct {
	// Edition changes when the engine itself has the unit start over.
	Edition      int64             `json:"edition,omitzero"`
	Incarnations map[string]string `json:"incarnations"`
}

// inputFault says why a unit cannot go on with its input, and what to do about it.
type inputFault struct{ error }

// topics returns those that a unit keeps offsets of, and the edition of those offsets.
// Programs have their input's incarnation in the catalog.
func (u unit) topics() (names []string, edition int64) {
	switch {
	case u.sink != nil:
		return []string{u.parent.Topic}, u.sink.Edition
	case u.parent != nil:
		return []string{u.parent.Topic}, u.parent.ID
	case u.query != nil:
		for _, input := range u.inputs {
			names = append(names, input.Topic)
		}
	}
	return names, 0
}

func (u unit) howToStartOver() string {
	switch {
	case u.sink != nil:
		return "use headwater reset " + u.name + " --to earliest"
	case u.query != nil:
		return "use headwater run --rebuild " + u.query.Output.Name
	}
	return "drop " + u.parent.Name + " and create it again"
}

// checkInputs fails with an inputFault if a unit's topics are not as it needs them.
// It returns a note if the unit's state should get a new one.
func checkInputs(ctx context.Context, s store.Store, u unit, state store.State) (*inputsNote, error) {
	topics, edition := u.topics()
	if topics == nil {
		return nil, nil
	}
	var old inputsNote
	values, err := state.Get(ctx, inputsKey)
	if err == nil && values[0] != nil {
		err = json.Unmarshal(values[0], &old)
	}
	if err != nil {
		return nil, fmt.Errorf("read which topics %s has offsets of: %w", u.name, err)
	}
	now := inputsNote{edition, map[string]string{}}
	for _, topic := range topics {
		now.Incarnations[topic], err = s.Incarnation(ctx, topic)
		switch was := old.Incarnations[topic]; {
		case errors.Is(err, store.ErrNoTopic):
			return nil, inputFault{fmt.Errorf("its input, the topic %s, has been deleted. Drop %s, or make the topic again and %s", topic, u.name, u.howToStartOver())}
		case err != nil:
			return nil, err
		case was != "" && old.Edition == edition && was != now.Incarnations[topic]:
			return nil, inputFault{fmt.Errorf("its input, the topic %s, has been deleted and made again, so its offsets no longer apply. To read the new one, %s", topic, u.howToStartOver())}
		}
	}
	if q := u.query; q != nil && q.Stages != nil {
		bounds, err := s.Bounds(ctx, topics[0])
		if err != nil {
			return nil, err
		}
		if err := exec.CheckSplit(q, u.stage, len(bounds)); err != nil {
			return nil, inputFault{err}
		}
	}
	if old.Edition == edition && maps.Equal(old.Incarnations, now.Incarnations) {
		return nil, nil
	}
	return &now, nil
}

// claimUnit is claim for a unit whose inputs are in order. It notes which they are.
func (e *Engine) claimUnit(ctx context.Context, u unit, fenced bool) (_ store.Lease, err error) {
	lease, err := e.claim(ctx, u.owner, fenced)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lease.Release()
		}
	}()
	note, err := checkInputs(ctx, e.env.Store, u, lease)
	if errors.As(err, new(inputFault)) {
		return nil, task.Permanent(err)
	} else if err != nil || note == nil {
		return lease, err
	}
	value, err := json.Marshal(note, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	var c store.Commit
	c.State.Set(inputsKey, value)
	_, err = lease.Commit(ctx, &c).Wait(ctx)
	return lease, err
}

// steady returns the store for one attempt of a reader that follows topics.
func (e *Engine) steady() store.Store {
	if e.cluster == nil {
		return e.env.Store
	}
	return &steadyStore{Store: e.env.Store, first: map[string]topicShape{}}
}

// steadyStore fails once a topic differs from what it first showed, so that its reader starts again.
type steadyStore struct {
	store.Store
	mu    sync.Mutex
	first map[string]topicShape
}

type topicShape struct {
	partitions  int
	incarnation string
	checked     time.Time // The incarnation.
}

func (s *steadyStore) Bounds(ctx context.Context, topic string) ([]store.Span, error) {
	bounds, err := s.Store.Bounds(ctx, topic)
	if err != nil || isSystemTopic(topic) {
		return bounds, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	first, seen := s.first[topic]
	now := topicShape{len(bounds), first.incarnation, first.checked}
	if time.Since(now.checked) > incarnationLook {
		if now.incarnation, err = s.Incarnation(ctx, topic); err != nil {
			return nil, err
		}
		now.checked = time.Now()
	}
	switch {
	case seen && now.incarnation != first.incarnation:
		return nil, fmt.Errorf("the topic %s was deleted and made again while it was being read", topic)
	case seen && now.partitions != first.partitions:
		return nil, fmt.Errorf("the topic %s went from %d to %d partitions while it was being read", topic, first.partitions, now.partitions)
	}
	s.first[topic] = now
	return bounds, nil
}

// Wait also returns now and then, since records in a new partition end no wait.
func (s *steadyStore) Wait(ctx context.Context, after map[store.Partition]store.Offset) error {
	look, cancel := context.WithTimeout(ctx, partitionsLook)
	defer cancel()
	if err := s.Store.Wait(look, after); look.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}
