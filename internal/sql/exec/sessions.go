package exec

import (
	"context"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// sessionizer is the operator of an Aggregate with sessions. Its memory is a cache
// of two spaces, which a one-off query writes only if it outgrows that:
//
//   - Each session's totals, under its end, its start and its group's key.
//   - Under each group's key, its open sessions in order. Each is three varints: its
//     start less the end before it, its length, and its rank.
//
// A group's open sessions are always more than the gap apart.
type sessionizer struct {
	*grouping
	stored *timeline
	lists  *space
	// complete says that no stored group is missing from the cache.
	complete bool
	limit    int

	index    keyIndex
	groups   []sessionList
	sessions int // In all lists.
	totals   *totals
	dirty    []int32

	// replaced has the stored sessions that changed since the last commit, and with
	// retractions old has the totals that they had.
	replaced []replacedSession
	old      *totals
	key      []byte // Reused by storedKey.
}

type sessionList struct {
	list     []session
	nextRank int32
	dirty    bool
}

type session struct {
	start, end int64
	slot       int32 // In totals, or notLoaded.
	rank       int32 // Orders a group's sessions by the arrival of their first rows.
	was        int32 // If it is dirty, its place in replaced or else wasNew.
	dirty      bool
}

const (
	notLoaded = -1
	wasNew    = -1
)

type replacedSession struct {
	group      int32
	start, end int64
	kept       bool // It still has these bounds.
}

func newSessionizer(ctx context.Context, g *grouping) (_ *sessionizer, err error) {
	r := g.run
	s := &sessionizer{
		grouping: g, lists: r.space(spaceSessions), limit: r.CacheBytes,
		index: newKeyIndex(), totals: r.newTotals(g.folds), old: r.newTotals(g.folds),
	}
	if s.stored, err = newTimeline(ctx, r.space(spaceGroups)); err != nil {
		return nil, err
	}
	s.complete = !s.stored.due(never)
	return s, nil
}

func (s *sessionizer) size() int {
	return s.index.size() + s.totals.size() + 32*len(s.groups) + 48*s.sessions
}

func (s *sessionizer) clear() {
	s.index.clear()
	s.totals.clear()
	s.groups, s.sessions, s.complete = nil, 0, false
}

// storedKey is valid until its next call.
func (s *sessionizer) storedKey(group int32, start, end int64) []byte {
	s.key = append(appendIntKey(appendIntKey(s.key[:0], end), start), s.index.key(group)...)
	return s.key
}

func (s *sessionizer) pass(ctx context.Context, yield func(Batch) error) error {
	if s.run.following {
		if err := s.closeSessions(ctx, yield); err != nil {
			return err
		}
	}
	err := s.input.pass(ctx, func(b Batch) error { return s.add(ctx, b) })
	switch s.clock.tick(); {
	case err != nil || !s.run.flushing:
		return err
	case s.run.oneOff && !s.complete:
		return s.emitStored(ctx, yield)
	case !s.isFinal():
		if err := s.emitChanges(yield); err != nil || s.run.oneOff {
			return err
		}
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	s.clock.save()
	s.stored.followUpIfDue(s.clock.open())
	return nil
}

// lookup returns the group of each key, with its list loaded.
func (s *sessionizer) lookup(ctx context.Context, keys *column.Vector, hashes []int64) ([]int32, error) {
	known := s.index.len()
	numbers := s.index.addAll(keys, hashes)
	s.groups = append(s.groups, make([]sessionList, s.index.len()-known)...)
	if s.complete || known == s.index.len() {
		return numbers, nil
	}
	values, err := s.lists.get(ctx, s.index.len()-known, func(i int) []byte { return s.index.key(int32(known + i)) })
	if err != nil {
		return nil, err
	}
	for i, value := range values {
		fields, err := readNumbers(value)
		if err != nil || len(fields)%3 != 0 {
			return nil, damaged("a list of sessions", errCutShort)
		}
		g, end := &s.groups[known+i], int64(0)
		for f := range slices.Chunk(fields, 3) {
			g.list = append(g.list, session{start: end + f[0], end: end + f[0] + f[1], slot: notLoaded, rank: int32(f[2])})
			end, g.nextRank = end+f[0]+f[1], max(g.nextRank, int32(f[2])+1)
		}
		s.sessions += len(g.list)
	}
	return numbers, nil
}

// near returns the range of the open sessions that a row would join: two at most.
func (s *sessionizer) near(list []session, time, open int64) (from, to int) {
	firstEnd := max(time-s.Window.Size, open)
	from = sort.Search(len(list), func(i int) bool { return list[i].end >= firstEnd })
	for to = from; to < len(list) && list[to].start-s.Window.Size <= time; to++ {
	}
	return from, to
}

// loadNear loads the totals of the sessions that the rows would join.
func (s *sessionizer) loadNear(ctx context.Context, b Batch, groups []int32) error {
	if s.complete {
		return nil
	}
	keys, firstSlot, open := column.New(column.Bytes, 0), int32(s.totals.len), s.clock.open()
	for i, group := range groups {
		list := s.groups[group].list
		for at, to := s.near(list, b.Times[i], open); at < to; at++ {
			if list[at].slot == notLoaded {
				list[at].slot = s.totals.next()
				keys.AppendBytes(s.storedKey(group, list[at].start, list[at].end))
			}
		}
	}
	if keys.Len == 0 {
		return nil
	}
	values, err := s.stored.get(ctx, keys.Len, keys.Bytes)
	for i := 0; err == nil && i < len(values); i++ {
		err = s.totals.load(firstSlot+int32(i), values[i])
	}
	return err
}

func (s *sessionizer) add(ctx context.Context, b Batch) error {
	groups, err := s.lookup(ctx, b.Rows.Children[0], b.Rows.Children[1].Ints)
	if err == nil {
		err = s.loadNear(ctx, b, groups)
	}
	if err != nil {
		return err
	}
	// The cache of a one-off query must hold what one batch needs, or every batch would empty it.
	if s.run.oneOff && len(s.dirty) == 0 {
		s.limit = max(s.run.CacheBytes, 2*s.size())
	}

	// Rows are added to totals many at a time, but always before their sessions merge.
	var rows, slots []int32
	addRows := func() {
		part := b.Keep(rows)
		s.totals.addTimes(part, slots)
		for i, f := range s.folds {
			s.totals.add(i, part, f.args(part), slots, &s.run.rejects)
		}
		rows, slots = rows[:0], slots[:0]
	}
	for i, group := range groups {
		time, now := b.Times[i], int64(noTime)
		if s.clock != nil {
			now = s.clock.observe(&b, i)
		}
		if b.isMark(i) {
			continue
		}
		list := s.groups[group].list
		from, to := s.near(list, time, s.clock.open())
		if open := s.Window.firstOpen(now); time < open && (from == to || list[to-1].end < open) {
			s.run.rejects.add(b, []column.Fault{{Row: i, Err: s.Window.late(time, now)}}, leftOut)
			continue
		}
		if to-from > 1 {
			addRows()
		}
		slot, err := s.join(group, from, to, time)
		if err != nil {
			return err
		}
		rows, slots = append(rows, int32(i)), append(slots, slot)
	}
	if addRows(); s.run.oneOff && s.size() > s.limit {
		return s.save(ctx)
	}
	return nil
}

// join makes one session of a row's time and a range of a group's sessions.
func (s *sessionizer) join(group int32, from, to int, time int64) (slot int32, err error) {
	g := s.touch(group)
	if from == to {
		g.list = slices.Insert(g.list, from, session{time, time, s.totals.next(), g.nextRank, wasNew, true})
		g.nextRank, s.sessions = g.nextRank+1, s.sessions+1
		s.hold(group)
		return g.list[from].slot, nil
	}
	for i := from; i < to; i++ {
		if err := s.change(group, &g.list[i]); err != nil {
			return 0, err
		}
	}
	joined := &g.list[from]
	start, end := min(joined.start, time), max(g.list[to-1].end, time)
	if to-from > 1 {
		later := g.list[from+1]
		if later.rank < joined.rank {
			*joined, later = later, *joined
		}
		s.totals.merge(joined.slot, later.slot)
		g.list, s.sessions = slices.Delete(g.list, from+1, to), s.sessions-1
	}
	joined.start, joined.end = start, end
	return joined.slot, nil
}

// touch marks a group's list as changed.
func (s *sessionizer) touch(group int32) *sessionList {
	g := &s.groups[group]
	if !g.dirty {
		g.dirty, s.dirty = true, append(s.dirty, group)
		s.run.tx.Hold(len(s.index.key(group)) + 8*len(g.list))
	}
	return g
}

// hold accounts for a changed session, and the deletion of the one that it replaces.
func (s *sessionizer) hold(group int32) {
	s.run.tx.Hold(s.totals.changeBytes(1) + 6*(2*intKeyBytes+len(s.index.key(group))))
}

// change marks a session that is about to change.
func (s *sessionizer) change(group int32, changing *session) error {
	if changing.dirty {
		return nil
	}
	changing.dirty, changing.was = true, int32(len(s.replaced))
	s.replaced = append(s.replaced, replacedSession{group: group, start: changing.start, end: changing.end})
	s.hold(group)
	if slot := s.old.next(); s.retracts {
		return s.old.load(slot, s.totals.save(nil, changing.slot))
	}
	return nil
}

// changed returns the dirty sessions and their groups, and settles which of the
// replaced ones were kept.
func (s *sessionizer) changed() (sessions []*session, groups []int32) {
	for _, group := range s.dirty {
		for i := range s.groups[group].list {
			now := &s.groups[group].list[i]
			if !now.dirty {
				continue
			}
			if sessions, groups = append(sessions, now), append(groups, group); now.was != wasNew {
				was := &s.replaced[now.was]
				was.kept = was.start == now.start && was.end == now.end
			}
		}
	}
	return sessions, groups
}

// emitChanges deletes the sessions whose bounds changed, and yields the new rows.
func (s *sessionizer) emitChanges(yield func(Batch) error) error {
	sessions, groups := s.changed()
	old, _, err := s.rows(s.old, upTo(s.old.len), func(i int) []byte {
		return s.storedKey(s.replaced[i].group, s.replaced[i].start, s.replaced[i].end)
	})
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(column.Where(old.Len(), func(i int) bool { return !s.replaced[i].kept }), batchRows) {
		b := old.Gather(chunk)
		b.Ops, b.Times = slices.Repeat([]Op{Delete}, len(chunk)), b.Rows.Children[1].Ints
		if s.retracts {
			b = withRetractions(b, b.Rows)
		}
		if err := yield(b); err != nil {
			return err
		}
	}
	slots := make([]int32, len(sessions))
	for i, now := range sessions {
		slots[i] = now.slot
	}
	key := func(i int) []byte { return s.storedKey(groups[i], sessions[i].start, sessions[i].end) }
	return s.emit(s.totals, slots, key, func(from, to int) *column.Vector {
		rows := column.New(s.row, to-from)
		for _, now := range sessions[from:to] {
			if now.was != wasNew && s.replaced[now.was].kept {
				rows.AppendFrom(old.Rows, int(now.was))
			} else {
				rows.AppendNull()
			}
		}
		return rows
	}, yield)
}

// save writes what has changed, and drops the cache if it has grown too large.
func (s *sessionizer) save(ctx context.Context) error {
	sessions, groups := s.changed()
	for _, was := range s.replaced {
		if !was.kept {
			s.stored.delete(s.storedKey(was.group, was.start, was.end))
		}
	}
	var value []byte
	open := s.clock.open()
	for i, now := range sessions {
		if now.dirty = false; s.isFinal() || now.end >= open {
			value = s.totals.save(value[:0], now.slot)
			s.stored.set(s.storedKey(groups[i], now.start, now.end), value)
		}
		if err := s.run.spill(ctx, false); err != nil {
			return err
		}
	}
	for _, group := range s.dirty {
		g := &s.groups[group]
		closed := sort.Search(len(g.list), func(i int) bool { return g.list[i].end >= open })
		g.list, g.dirty, s.sessions = slices.Delete(g.list, 0, closed), false, s.sessions-closed
		if value = appendSessions(value[:0], g.list); len(value) > 0 {
			s.lists.set(s.index.key(group), value)
		} else {
			s.lists.delete(s.index.key(group))
		}
	}
	s.dirty, s.replaced = s.dirty[:0], s.replaced[:0]
	if s.old.clear(); s.size() > s.limit {
		s.clear()
	}
	return s.run.spill(ctx, true)
}

func appendSessions(dst []byte, list []session) []byte {
	var end int64
	for _, s := range list {
		dst = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, s.start-end), s.end-s.start), int64(s.rank))
		end = s.end
	}
	return dst
}

// closeSessions is close, and has the next save take those sessions off their lists.
func (s *sessionizer) closeSessions(ctx context.Context, yield func(Batch) error) error {
	closed, err := s.close(ctx, s.stored, yield)
	if err != nil {
		return err
	}
	keys, hashes := column.New(column.Bytes, closed.Len), make([]int64, closed.Len)
	for i := range hashes {
		keys.AppendBytes(closed.Bytes(i)[2*intKeyBytes:])
		hashes[i] = hashKey(keys.Bytes(i))
	}
	groups, err := s.lookup(ctx, keys, hashes)
	for _, group := range groups {
		if list := s.groups[group].list; len(list) > 0 && list[0].end < s.clock.open() {
			s.touch(group)
		}
	}
	return err
}

// emitStored ends a one-off query that has outgrown its memory.
func (s *sessionizer) emitStored(ctx context.Context, yield func(Batch) error) error {
	if err := s.save(ctx); err != nil {
		return err
	}
	s.clear()
	next := s.newLoaded()
	emit := func() error {
		l := next
		next = s.newLoaded()
		return s.emit(l.totals, upTo(l.len), l.keys.Bytes, nil, yield)
	}
	for e, err := range s.stored.scan(ctx, store.Range{}) {
		if err == nil {
			err = next.add(e)
		}
		if err == nil && (next.len == batchRows || next.size() > s.run.passBytes()) {
			err = emit()
		}
		if err != nil {
			return err
		}
	}
	return emit()
}
