package kafka

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/store"
	kafkastore "github.com/headwater-stream/headwater/internal/store/kafka"
)

// ownPrefix starts the names of the engine's own topics, which have no '-' after it.
const ownPrefix = "_headwater_"

// scope is a service id. It goes into the names of the engine's own topics, so that on
// the brokers _headwater_rejects is _headwater_default-rejects.
type scope string

func (s scope) topic(name string) string {
	if rest, own := strings.CutPrefix(name, ownPrefix); own {
		return ownPrefix + string(s) + "-" + rest
	}
	return name
}

func (s scope) partition(p store.Partition) store.Partition {
	p.Topic = s.topic(p.Topic)
	return p
}

func (s scope) appends(appends []store.Append) []store.Append {
	appends = slices.Clone(appends)
	for i := range appends {
		appends[i].To = s.partition(appends[i].To)
	}
	return appends
}

// scoped is the store as one service sees it.
type scoped struct {
	*kafkastore.Store
	scope
}

func (s scoped) CreateTopic(ctx context.Context, t store.Topic) error {
	t.Name = s.topic(t.Name)
	return s.Store.CreateTopic(ctx, t)
}

func (s scoped) DeleteTopic(ctx context.Context, name string) error {
	return s.Store.DeleteTopic(ctx, s.topic(name))
}

func (s scoped) Topics(ctx context.Context) (visible []store.Topic, _ error) {
	all, err := s.Store.Topics(ctx)
	for _, t := range all {
		if rest, ours := strings.CutPrefix(t.Name, s.topic(ownPrefix)); ours && !strings.Contains(rest, "-") {
			t.Name = ownPrefix + rest
		} else if strings.HasPrefix(t.Name, ownPrefix) {
			continue
		}
		visible = append(visible, t)
	}
	return visible, err
}

func (s scoped) Bounds(ctx context.Context, topic string) ([]store.Span, error) {
	return s.Store.Bounds(ctx, s.topic(topic))
}

func (s scoped) Read(ctx context.Context, p store.Partition, span store.Span) iter.Seq2[store.Block, error] {
	return s.Store.Read(ctx, s.partition(p), span)
}

func (s scoped) OffsetAt(ctx context.Context, p store.Partition, unixMilli int64) (store.Offset, error) {
	return s.Store.OffsetAt(ctx, s.partition(p), unixMilli)
}

func (s scoped) Wait(ctx context.Context, after map[store.Partition]store.Offset) error {
	renamed := make(map[store.Partition]store.Offset, len(after))
	for p, offset := range after {
		renamed[s.partition(p)] = offset
	}
	return s.Store.Wait(ctx, renamed)
}

func (s scoped) Known(ctx context.Context, topic string, ids []store.ID) ([]bool, error) {
	return s.Store.Known(ctx, s.topic(topic), ids)
}

func (s scoped) Append(ctx context.Context, appends ...store.Append) *store.Pending {
	return s.Store.Append(ctx, s.appends(appends)...)
}

func (s scoped) Claim(ctx context.Context, o store.Owner) (store.Lease, error) {
	lease, err := s.Store.Claim(ctx, o)
	if err != nil {
		return nil, err
	}
	return scopedLease{lease, s.scope}, nil
}

type scopedLease struct {
	store.Lease
	scope
}

func (l scopedLease) Commit(ctx context.Context, c *store.Commit) *store.Pending {
	return l.Lease.Commit(ctx, &store.Commit{Appends: l.appends(c.Appends), State: c.State})
}
