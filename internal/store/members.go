package store

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"
)

// Members is a group as one of its members sees it.
type Members struct {
	Self string
	// All is sorted. It is empty while the caller is cut off from the group.
	All []string
}

// Own returns the owners that Assign gives to Self, in order.
func (m Members) Own(owners []Owner) (own []Owner) {
	for o, member := range Assign(m.All, owners) {
		if member == m.Self {
			own = append(own, o)
		}
	}
	return own
}

// Assign yields each owner, in order, with the member that it falls to. Every member
// works out the same split, which gives each an even share of a task's partitions, and
// moves few of them when a member comes or goes. It only spreads the work: Claim is
// what keeps it safe.
func Assign(members []string, owners []Owner) iter.Seq2[Owner, string] {
	return func(yield func(Owner, string) bool) {
		if len(members) == 0 {
			return
		}
		type seat struct{ task, member string }
		taken := map[seat]int{}
		for _, o := range slices.SortedFunc(slices.Values(owners), CompareOwners) {
			seed := xxh3.HashString(fmt.Sprint(o.Task, "/", o.Partition))
			chosen := slices.MinFunc(members, func(a, b string) int {
				return cmp.Or(cmp.Compare(taken[seat{o.Task, a}], taken[seat{o.Task, b}]), cmp.Compare(xxh3.HashStringSeed(a, seed), xxh3.HashStringSeed(b, seed)))
			})
			if taken[seat{o.Task, chosen}]++; !yield(o, chosen) {
				return
			}
		}
	}
}

// CompareOwners orders owners by task, and then by partition.
func CompareOwners(a, b Owner) int {
	return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Partition, b.Partition))
}
