package kafka

import (
	"context"

	"github.com/headwater-stream/headwater/internal/store"
)

// Fence implements store.Fencer.
func (s *Store) Fence(ctx context.Context, o store.Owner) error {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	return s.fence(ctx, s.changelogOf(o))
}
