package catalog

import (
	"fmt"

	"github.com/headwater-stream/headwater/internal/store"
)

// Stage is a stretch of a split query's plan, which each of its parts runs on a
// share of the rows. A query's first stages read its inputs, one each and with a
// part for each partition. Every stage but the last sends its rows to a later one,
// through a repartition topic.
type Stage struct {
	Parts int `json:"parts"`
	// To is the stage that takes its rows, or 0 if it is the last.
	To int `json:"to,omitzero"`
	// Ordered gives each pair of a sender and a receiver a partition of its own, so
	// that receivers can merge. Otherwise each receiver has one.
	Ordered bool `json:"ordered,omitzero"`
	// Sends describes its rows. A query can take over those that another has sent
	// only if this is equal.
	Sends string `json:"sends,omitzero"`
}

// Part is one of the tasks that run a query.
type Part struct {
	Owner        store.Owner
	Stage, Index int
}

// Parts returns the query's tasks, each after those that send it rows. A query
// without Stages has one.
func (q *Query) Parts() (parts []Part) {
	if q.Stages == nil {
		return []Part{{Owner: q.Owner()}}
	}
	for stage := range q.Stages {
		parts = append(parts, q.PartsOf(stage)...)
	}
	return parts
}

// PartsOf returns the tasks of one of the Stages.
func (q *Query) PartsOf(stage int) []Part {
	owner := q.Owner()
	for _, earlier := range q.Stages[:stage] {
		owner.Partition += earlier.Parts
	}
	parts := make([]Part, q.Stages[stage].Parts)
	for i := range parts {
		parts[i] = Part{owner, stage, i}
		owner.Partition++
	}
	return parts
}

// Keepers returns the states that have the present rows of the query's table. A
// row is in the one that store.PartitionOf picks for its key, less any window.
func (q *Query) Keepers() (owners []store.Owner) {
	for _, p := range q.Parts() {
		if p.Stage >= len(q.Stages)-1 {
			owners = append(owners, p.Owner)
		}
	}
	return owners
}

// Repartitions returns the topic to which each stage but the last sends.
func (q *Query) Repartitions() (topics []store.Topic) {
	for i, s := range q.Stages {
		if s.To == 0 {
			break
		}
		t := store.Topic{Name: fmt.Sprintf("_headwater_repartition_%d_%d", q.Serial, i+1), Partitions: q.Stages[s.To].Parts}
		if s.Ordered {
			t.Partitions *= s.Parts
		}
		topics = append(topics, t)
	}
	return topics
}

// Lane returns the partition that takes rows from a part to one of the next stage.
func (q *Query) Lane(sender Part, receiver int) store.Partition {
	lane := store.Partition{Topic: q.Repartitions()[sender.Stage].Name, Index: receiver}
	if s := q.Stages[sender.Stage]; s.Ordered {
		lane.Index = receiver*s.Parts + sender.Index
	}
	return lane
}
