package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

// placeGroup names a group without members. No service id has the colon.
func (s *Store) placeGroup(task string) string { return s.prefix + "place:" + task }

// MirrorPlaces implements store.Mirror, as the committed offsets of a group for each task.
func (s *Store) MirrorPlaces(ctx context.Context, places map[string]map[store.Partition]store.Offset) (failure error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	var groups []string
	for _, task := range slices.Sorted(maps.Keys(places)) {
		groups = append(groups, s.placeGroup(task))
		failure = cmp.Or(failure, s.commitOffsets(ctx, s.placeGroup(task), places[task]))
	}
	s.mu.Lock()
	same := s.mirrored != nil && slices.Equal(groups, s.mirrored)
	s.mu.Unlock()
	if same {
		return failure
	}
	if err := s.deleteOtherPlaces(ctx, groups); err != nil && !denied(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirrored = append([]string{}, groups...)
	return failure
}

func (c *cluster) commitOffsets(ctx context.Context, group string, place map[store.Partition]store.Offset) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	parts, offsets, err := c.partsAt(ctx, place)
	if err != nil || len(parts) == 0 {
		return err
	}
	for name, parts := range byTopic(parts) {
		t := kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: parts[0].id}
		for _, p := range parts {
			committed := kmsg.NewOffsetCommitRequestTopicPartition()
			committed.Partition, committed.Offset = p.index, int64(offsets[p.key()])
			t.Partitions = append(t.Partitions, committed)
		}
		req.Topics = append(req.Topics, t)
	}
	return c.retry(ctx, func() error {
		resp, err := ask[*kmsg.OffsetCommitResponse](ctx, c, anyBroker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				err = cmp.Or(err, c.refused(p.ErrorCode, nil, "commit the offsets of group %s", group))
			}
		}
		return err
	})
}

// deleteOtherPlaces keeps a task that has gone from seeming to fall ever further behind.
func (s *Store) deleteOtherPlaces(ctx context.Context, keep []string) error {
	listed, err := ask[*kmsg.ListGroupsResponse](ctx, s.cluster, anyBroker, kmsg.NewPtrListGroupsRequest())
	if err != nil {
		return err
	}
	req := kmsg.NewPtrDeleteGroupsRequest()
	for _, g := range listed.Groups {
		if strings.HasPrefix(g.Group, s.placeGroup("")) && !slices.Contains(keep, g.Group) {
			req.Groups = append(req.Groups, g.Group)
		}
	}
	if err := s.refused(listed.ErrorCode, nil, "list groups"); err != nil || req.Groups == nil {
		return err
	}
	resp, err := ask[*kmsg.DeleteGroupsResponse](ctx, s.cluster, anyBroker, req)
	if err != nil {
		return err
	}
	for _, g := range resp.Groups {
		if g.ErrorCode != kerr.GroupIDNotFound.Code {
			err = cmp.Or(err, s.refused(g.ErrorCode, nil, "delete group %s", g.Group))
		}
	}
	return err
}
