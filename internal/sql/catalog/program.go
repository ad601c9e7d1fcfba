package catalog

import "github.com/headwater-stream/headwater/internal/store"

// Program is a task that runs in a user's process, such as a consumer. The catalog
// lists it so that status and reset know of it.
type Program struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"` // As status shows it.
	Serial int64  `json:"serial"`
	// Input and Output are topics. Either may be empty.
	Input  string `json:"input,omitzero"`
	Output string `json:"output,omitzero"`
	// Parts counts its owners. Each reads the partition of Input that has its number,
	// unless the only one reads the Whole of it.
	Parts int  `json:"parts"`
	Whole bool `json:"whole,omitzero"`
	// Incarnation is that of the topic in which the program has its place. In another topic
	// named Input, that place means nothing. Empty accepts any, as after a move between stores.
	Incarnation string `json:"incarnation,omitzero"`
}

// Reads returns the partitions of Input that an owner reads. Nil is all.
func (p *Program) Reads(o store.Owner) []int {
	if p.Whole {
		return nil
	}
	return []int{o.Partition}
}

// Reader returns the owner that reads a partition of Input.
func (p *Program) Reader(partition int) store.Owner {
	if p.Whole {
		partition = 0
	}
	return store.Owner{Task: p.Task(), Partition: partition}
}

// Task names both the program's state and the group of the processes that run it.
func (p *Program) Task() string { return "program/" + p.Name }

// Owners returns the states that the program has.
func (p *Program) Owners() []store.Owner {
	owners := make([]store.Owner, p.Parts)
	for i := range owners {
		owners[i] = store.Owner{Task: p.Task(), Partition: i}
	}
	return owners
}
