package kafka

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

// trimTimeout keeps a broker that is away from holding up the task that trims.
const trimTimeout = 5 * time.Second

// Trim implements store.Store.
func (s *Store) Trim(ctx context.Context, before map[store.Partition]store.Offset) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return
	}
	defer leave()
	limited, cancel := context.WithTimeout(ctx, trimTimeout)
	defer cancel()
	if err := s.trim(limited, before); err != nil && ctx.Err() == nil {
		s.options.Logger.Warn("cannot delete records that are no longer needed", "cause", err)
	}
}

func (c *cluster) trim(ctx context.Context, before map[store.Partition]store.Offset) error {
	parts, offsets, err := c.partsAt(ctx, before)
	if err != nil {
		return err
	}
	return c.byLeader(ctx, parts, func(broker int32, led []part) error {
		req := kmsg.NewPtrDeleteRecordsRequest()
		for name, parts := range byTopic(led) {
			t := kmsg.DeleteRecordsRequestTopic{Topic: name}
			for _, p := range parts {
				t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p.index, Offset: int64(offsets[p.key()])})
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := ask[*kmsg.DeleteRecordsResponse](ctx, c, broker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				err = cmp.Or(err, c.refused(p.ErrorCode, nil, "delete records of topic %s", t.Topic))
			}
		}
		return err
	})
}
