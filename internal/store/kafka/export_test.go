//go:build integration

package kafka

import (
	"context"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
)

// ChangelogOf names an owner's changelog and transactional id.
func (s *Store) ChangelogOf(o store.Owner) string { return s.changelogOf(o) }

// IDsLogOf names a topic's log of ids.
func (s *Store) IDsLogOf(ctx context.Context, name string) (string, error) {
	t, err := s.topic(ctx, name, 0)
	if err != nil {
		return "", err
	}
	return idsLogOf(t), nil
}

// Age makes an owner's replica older.
func (s *Store) Age(ctx context.Context, o store.Owner, by time.Duration) error {
	r, err := s.local.lock(ctx, s.changelogOf(o))
	if err != nil {
		return err
	}
	defer r.unlock()
	r.Since = r.Since.Add(-by)
	return nil
}
