package kafka

import (
	"bytes"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/headwater-stream/headwater/internal/store"
)

// effect is a commit's changes to state in another order, with the same result:
// first ranges are deleted, then single keys change. It has its own memory.
type effect struct {
	ranges ranges
	points store.Changes
	// latest maps the keys of points to their values, or nil. It is built when a read first needs it.
	latest func() map[string][]byte
}

func newEffect(changes *store.Changes) *effect {
	e := &effect{}
	e.latest = sync.OnceValue(e.index)
	count, hasRanges := 0, false
	for c := range changes.All() {
		count, hasRanges = count+1, hasRanges || c.Op == store.OpDeleteRange
	}
	if !hasRanges {
		for c := range changes.All() {
			e.points.Add(c)
		}
		return e
	}
	all := slices.AppendSeq(make([]store.Change, 0, count), changes.All())
	dropped := make([]bool, count)
	for i, c := range slices.Backward(all) {
		if dropped[i] = c.Op == store.OpDeleteRange || e.ranges.hold(c.Key); c.Op == store.OpDeleteRange {
			e.ranges.add(store.Range{From: bytes.Clone(c.Key), To: bytes.Clone(c.Value)})
		}
	}
	for i, c := range all {
		if !dropped[i] {
			e.points.Add(c)
		}
	}
	return e
}

func (e *effect) index() map[string][]byte {
	count := 0
	for range e.points.All() {
		count++
	}
	latest := make(map[string][]byte, count)
	for c := range e.points.All() {
		if c.Op == store.OpDelete {
			c.Value = nil
		}
		latest[unsafe.String(unsafe.SliceData(c.Key), len(c.Key))] = c.Value
	}
	return latest
}

// get returns a key's value after the effect, given the one before.
func (e *effect) get(key, before []byte) []byte {
	if value, changed := e.latest()[string(key)]; changed {
		return bytes.Clone(value)
	} else if e.ranges.hold(key) {
		return nil
	}
	return before
}

// scan is get for a single key, which is not worth an index.
func (e *effect) scan(key, value []byte) []byte {
	if e.ranges.hold(key) {
		value = nil
	}
	for c := range e.points.All() {
		if !bytes.Equal(c.Key, key) {
			continue
		}
		if value = c.Value; c.Op == store.OpDelete {
			value = nil
		}
	}
	return value
}

// ranges are in order, and none touches another.
type ranges []store.Range

// endsBefore reports whether all of a range lies before a key, with a gap between.
func endsBefore(r store.Range, key []byte) bool { return len(r.To) > 0 && bytes.Compare(r.To, key) < 0 }

func (rs ranges) hold(key []byte) bool {
	i := sort.Search(len(rs), func(i int) bool { return bytes.Compare(rs[i].From, key) > 0 })
	return i > 0 && (len(rs[i-1].To) == 0 || bytes.Compare(key, rs[i-1].To) < 0)
}

func (rs *ranges) add(r store.Range) {
	if len(r.To) > 0 && bytes.Compare(r.From, r.To) >= 0 {
		return
	}
	all := *rs
	from := sort.Search(len(all), func(i int) bool { return !endsBefore(all[i], r.From) })
	to := sort.Search(len(all), func(i int) bool { return endsBefore(r, all[i].From) })
	if from < to {
		if bytes.Compare(all[from].From, r.From) < 0 {
			r.From = all[from].From
		}
		if last := all[to-1]; len(r.To) > 0 && !endsBefore(last, r.To) {
			r.To = last.To
		}
	}
	*rs = slices.Replace(all, from, to, r)
}
