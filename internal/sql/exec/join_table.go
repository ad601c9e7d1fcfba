package exec

import (
	"bytes"
	"context"

	"github.com/headwater-stream/headwater/internal/store"
)

// streamTableMatcher pairs each event with the table's row of the moment.
type streamTableMatcher struct {
	matching
	rows *cache // The table's timed row, by key.
}

func (m *streamTableMatcher) prepare(ctx context.Context, changes []change) error {
	for i := range changes {
		switch c := &changes[i]; {
		case c.side == rightSide:
			c.entries[0] = m.rows.entry(c.key, c.hash)
		case c.keyless:
			c.entries[0] = noEntry
		default:
			c.entries[0] = m.rows.peek(c.key, c.hash)
		}
	}
	return m.rows.fetch(ctx)
}

func (m *streamTableMatcher) apply(_ context.Context, c *change, _ []byte) ([]byte, error) {
	if c.side == rightSide {
		m.rows.put(c.entries[0], c.row)
		return nil, nil
	}
	match := m.rows.get(c.entries[0])
	if match == nil {
		m.run.tx.Counters.Unmatched++
	}
	if match != nil || m.Left.Outer {
		m.out.add(c, c.key, c.time, c.with(match))
	}
	return nil, nil
}

func (m *streamTableMatcher) trim(ctx context.Context) error { return m.rows.trim(ctx) }
func (m *streamTableMatcher) save(ctx context.Context) error { return m.rows.save(ctx) }

// tableMatcher joins two tables by their primary keys.
type tableMatcher struct {
	matching
	rows  *cache // By key: the left timed row, sized, and then the right one.
	value []byte
}

func (m *tableMatcher) prepare(ctx context.Context, changes []change) error {
	for i := range changes {
		c := &changes[i]
		c.entries[0] = m.rows.want(c.key, c.hash)
	}
	return m.rows.fetch(ctx)
}

// joins reports whether a key with these rows is in the result.
func (m *tableMatcher) joins(rows [2]timed) bool {
	left, right := len(rows[leftSide]) > 0, len(rows[rightSide]) > 0
	return left && (right || m.Left.Outer) || right && m.Right.Outer
}

func (m *tableMatcher) apply(_ context.Context, c *change, _ []byte) ([]byte, error) {
	var old [2]timed
	if value := m.rows.get(c.entries[0]); value != nil {
		u := unpacker{rest: value}
		if old[leftSide] = u.sized(); u.failed {
			return nil, u.end("a joined row")
		}
		old[rightSide] = u.rest
	}
	other := old[1-c.side]
	rows, time := c.with(other), max(c.time, other.time())
	switch {
	case m.joins(rows):
		m.out.add(c, c.key, time, rows)
	case m.joins(old) || len(other) > 0:
		m.out.add(c, c.key, time, [2]timed{})
	}
	if c.side == leftSide && len(c.row) > 0 && len(other) == 0 {
		m.run.tx.Counters.Unmatched++
	}
	if m.value = m.value[:0]; len(c.row)+len(other) > 0 {
		m.value = append(appendSized(m.value, rows[leftSide]), rows[rightSide]...)
	}
	m.rows.put(c.entries[0], m.value)
	return nil, nil
}

func (m *tableMatcher) trim(ctx context.Context) error { return m.rows.trim(ctx) }
func (m *tableMatcher) save(ctx context.Context) error { return m.rows.save(ctx) }

// foreignMatcher joins each row of a table to the row of another that it refers to.
type foreignMatcher struct {
	matching
	references *cache // By left key: its reference, which is empty if NULL.
	// referrers has each left timed row under its reference and then its key, so
	// that a range has all that refer to one right row.
	referrers *cache
	referred  *cache // The right timed row, by key.
	// referenced has every reference in referrers, so that a right row to which none
	// refers costs no scan. It is nil if the state had some at the start.
	referenced *keyFilter
	key        []byte
}

func newForeignMatcher(ctx context.Context, base matching) (_ *foreignMatcher, err error) {
	m := &foreignMatcher{matching: base}
	for _, c := range []**cache{&m.references, &m.referrers, &m.referred} {
		if *c, err = m.run.newCache(ctx, spaceJoined, m.run.CacheBytes/3); err != nil {
			return nil, err
		}
	}
	if m.referrers.covers(nil) {
		m.referenced = &keyFilter{bytes: m.referrers.limit / 8}
	}
	return m, nil
}

func (m *foreignMatcher) prepare(ctx context.Context, changes []change) error {
	for i := range changes {
		c := &changes[i]
		if c.side == rightSide {
			c.entries[0] = m.referred.entry(c.key, c.hash)
			continue
		}
		if c.entries[0], c.entries[1] = m.references.want(c.key, c.hash), noEntry; len(c.row) > 0 && len(c.reference) > 0 {
			c.entries[1] = m.referred.peek(c.reference, hashKey(c.reference))
		}
	}
	if err := m.references.fetch(ctx); err != nil {
		return err
	}
	return m.referred.fetch(ctx)
}

func (m *foreignMatcher) apply(ctx context.Context, c *change, from []byte) ([]byte, error) {
	if c.side == rightSide {
		m.referred.put(c.entries[0], c.row)
		if m.referenced != nil && !m.referenced.mayHave(c.key) {
			return nil, nil
		}
		return m.updateReferrers(ctx, c, from)
	}
	old, match := m.references.get(c.entries[0]), timed(m.referred.get(c.entries[1]))
	switch exists := len(c.row) > 0; {
	case exists && (match != nil || m.Left.Outer):
		m.out.add(c, c.key, max(c.time, match.time()), c.with(match))
	case old != nil:
		m.out.add(c, c.key, c.time, [2]timed{})
	}
	if len(old) > 0 && (len(c.row) == 0 || !bytes.Equal(old, c.reference)) {
		m.referrers.delete(m.referrer(old, c.key))
	}
	if len(c.row) == 0 {
		m.references.delete(c.entries[0])
		return nil, nil
	}
	if m.references.set(c.entries[0], c.reference); len(c.reference) > 0 {
		m.referrers.set(m.referrer(c.reference, c.key), c.row)
		if m.referenced != nil {
			m.referenced.add(c.reference)
		}
	}
	if match == nil {
		m.run.tx.Counters.Unmatched++
	}
	return nil, nil
}

func (m *foreignMatcher) referrer(reference, key []byte) int32 {
	m.key = append(append(m.key[:0], reference...), key...)
	return m.referrers.entry(m.key, hashKey(m.key))
}

// updateReferrers gives a right row's change to the left rows that refer to it.
// Its place is the key of the next one in referrers.
func (m *foreignMatcher) updateReferrers(ctx context.Context, c *change, from []byte) ([]byte, error) {
	r := store.Prefix(c.key)
	if from != nil {
		r.From = from
	}
	for e, err := range m.referrers.scan(ctx, r) {
		if err != nil || m.out.full() {
			return bytes.Clone(e.Key), err
		}
		left := timed(e.Value)
		time := max(c.time, left.time())
		if len(c.row) == 0 && !m.Left.Outer {
			left = nil
		}
		m.out.add(c, e.Key[len(c.key):], time, c.with(left))
	}
	return nil, nil
}

func (m *foreignMatcher) each(ctx context.Context, do func(*cache, context.Context) error) error {
	for _, c := range []*cache{m.references, m.referrers, m.referred} {
		if err := do(c, ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *foreignMatcher) trim(ctx context.Context) error { return m.each(ctx, (*cache).trim) }
func (m *foreignMatcher) save(ctx context.Context) error { return m.each(ctx, (*cache).save) }
