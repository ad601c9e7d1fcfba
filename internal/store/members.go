package store

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// Members is a group as one of its members sees it.
type Members struct {
	Self string
	// All is sorted. It is empty while the caller is cut off from the group.
	All []string
}

// Own returns the owners that fall to Self. Every member works out the same split,
// which gives each an even share of a task's partitions, and moves few of them when a
// member comes or goes. It only spreads the work: Claim is what keeps it safe.
func (m Members) Own(owners []Owner) (own []Owner) {
	if len(m.All) == 0 {
		return nil
	}
	type seat struct{ task, member string }
	taken := map[seat]int{}
	for _, o := range slices.SortedFunc(slices.Values(owners), CompareOwners) {
		rank := func(member string) uint64 { return xxh3.HashString(fmt.Sprint(member, "/", o.Task, "/", o.Partition)) }
		chosen := slices.MinFunc(m.All, func(a, b string) int {
			return cmp.Or(cmp.Compare(taken[seat{o.Task, a}], taken[seat{o.Task, b}]), cmp.Compare(rank(a), rank(b)))
		})
		if taken[seat{o.Task, chosen}]++; chosen == m.Self {
			own = append(own, o)
		}
	}
	return own
}

// CompareOwners orders owners by task, and then by partition.
func CompareOwners(a, b Owner) int {
	return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Partition, b.Partition))
}
