package storetest

import (
	"context"
	"iter"
	"slices"

	"github.com/headwater-stream/headwater/internal/store"
)

var groupTests = []test{
	{"MembersSeeEachOtherComeAndGo", func(f *fixture) {
		// join returns a function that waits for the group to have n members.
		join := func() (await func(n int) store.Members, leave func()) {
			next, stop := iter.Pull2(f.store.Join(f.ctx, "group"))
			return func(n int) store.Members {
				for {
					m, err, _ := next()
					if f.ok(err); len(m.All) == n {
						return m
					}
				}
			}, stop
		}
		first, leaveFirst := join()
		defer leaveFirst()
		alone := first(1)
		f.equal("a lone member's group", alone.All, []string{alone.Self})

		second, leaveSecond := join()
		defer leaveSecond()
		b := second(2)
		a := first(2)
		f.equal("the group", a.All, slices.Sorted(slices.Values([]string{a.Self, b.Self})))
		f.equal("the other's view", b.All, a.All)
		listed, err := f.store.Members(f.ctx, "group")
		f.ok(err)
		f.equal("the members", listed, a.All)
		listed, err = f.store.Members(f.ctx, "other")
		f.ok(err)
		f.equal("another group's members", listed, []string{})

		leaveFirst()
		f.equal("who is left", second(1).All, []string{b.Self})
	}},

	{"MembershipEndsWithItsContext", func(f *fixture) {
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		var last error
		for _, last = range f.store.Join(ctx, "group") {
			cancel()
		}
		f.fails("the end of membership", last, context.Canceled)
	}},

	{"PeekHasTheKeysThatStartWithZero", func(f *fixture) {
		l := f.claim(worker)
		defer l.Release()
		c := setting("large", "1")
		c.State.Set([]byte("\x00b"), []byte("2"))
		c.State.Set([]byte("\x00a"), nil)
		c.State.Set([]byte("\x00gone"), []byte("3"))
		f.wait(l.Commit(f.ctx, c))
		c = &store.Commit{}
		c.State.Delete([]byte("\x00gone"))
		f.wait(l.Commit(f.ctx, c))
		entries, err := f.store.Peek(f.ctx, worker)
		f.ok(err)
		f.equal("entries", f.scan(entries, store.Range{}), []string{"\x00a=", "\x00b=2"})

		f.ok(f.store.DropState(f.ctx, worker.Task))
		entries, err = f.store.Peek(f.ctx, worker)
		f.ok(err)
		f.equal("entries after a drop", len(entries), 0)
	}},
}
