package shard

import (
	"maps"
	"slices"
	"time"
)

// Plan is what to do next about a stream's shards.
type Plan struct {
	// New has the first positions of the shards whose turn has come.
	New map[string]Position
	// Ready lists the shards to read now, among them the new ones.
	Ready []Shard
	// Gone lists the shards that have expired, and whose positions are of no more use.
	Gone []string
	// Stale says that the listing lacks new shards, such as the children of one that has ended.
	Stale bool
	// Err is an ErrExpired if a shard expired before it was read to its end. Its
	// children are held back.
	Err error
}

// MakePlan compares a listing with the known positions.
//
// A shard without a position has been read, or passed over, if one of its descendants
// has one. That is how KCL leaves its table: it deletes the leases of finished shards.
func MakePlan(shards []Shard, known map[string]Position, start Start, now time.Time) Plan {
	l := lineage{listed: map[string]Shard{}, known: known, passed: map[string]bool{}, traced: map[string]bool{}, latest: start.Latest}
	children, newest := map[string][]string{}, ""
	for _, s := range shards {
		l.listed[s.ID], newest = s, max(newest, s.ID)
		for _, parent := range s.Parents {
			children[parent] = append(children[parent], s.ID)
		}
	}
	for id := range known {
		l.pass(l.listed[id].Parents)
	}
	plan := Plan{New: map[string]Position{}}
	for _, s := range shards {
		p, has := known[s.ID]
		plan.Stale = plan.Stale || p.Ended && children[s.ID] == nil
		if !l.unread(s.ID) || slices.ContainsFunc(s.Parents, l.unread) {
			continue
		}
		if plan.Ready = append(plan.Ready, s); !has {
			plan.New[s.ID] = l.inherit(s, start.Position(now))
		}
	}
	unborn := func(id string) bool { _, has := known[id]; return !has && !l.passed[id] }
	for _, id := range slices.Sorted(maps.Keys(known)) {
		switch _, listed := l.listed[id]; {
		case listed:
		case id > newest:
			plan.Stale = true // Another worker has seen a later listing.
		case l.unread(id):
			plan.Err = expired(id, known[id])
		case !slices.ContainsFunc(children[id], unborn):
			plan.Gone = append(plan.Gone, id)
		}
	}
	return plan
}

type lineage struct {
	listed map[string]Shard
	known  map[string]Position
	passed map[string]bool // The ancestors of shards that have positions.
	traced map[string]bool // The answers of follows.
	latest bool
}

func (l lineage) pass(ids []string) {
	for _, id := range ids {
		if !l.passed[id] {
			l.passed[id] = true
			l.pass(l.listed[id].Parents)
		}
	}
}

// unread reports whether a shard has records that must come before its children's.
func (l lineage) unread(id string) bool {
	s, listed := l.listed[id]
	if p, has := l.known[id]; has {
		return !p.Ended && (listed || p.Sequence != "" || p.Through != 0)
	}
	return listed && !l.passed[id] && (!l.latest || !s.Closed || slices.ContainsFunc(s.Parents, l.follows))
}

// follows reports whether a shard or one of its ancestors has a position.
func (l lineage) follows(id string) bool {
	found, met := l.traced[id]
	if !met {
		_, found = l.known[id]
		found = found || slices.ContainsFunc(l.listed[id].Parents, l.follows)
		l.traced[id] = found
	}
	return found
}

// inherit returns the first position of a shard: where its parents left off, or else start.
func (l lineage) inherit(s Shard, start Position) Position {
	if !slices.ContainsFunc(s.Parents, l.follows) {
		return start
	}
	var first Position
	for i, parent := range s.Parents {
		// The child was made after all that is known of either parent.
		p := l.known[parent]
		if first.Through = max(first.Through, p.Through); i == 0 || p.Since < first.Since {
			first.Since = p.Since
		}
	}
	return first
}
