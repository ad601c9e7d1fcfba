package task_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/embedded"
	"github.com/headwater-stream/headwater/internal/task"
)

func TestMembersShareOwnersAndTakeOver(t *testing.T) {
	s, err := embedded.Open(t.TempDir(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var owners []store.Owner
	for p := range 6 {
		owners = append(owners, store.Owner{Task: "t", Partition: p})
	}
	var mu sync.Mutex
	shares := map[string]int{}
	add := func(member string, n int) {
		mu.Lock()
		defer mu.Unlock()
		if shares[member] += n; shares[member] == 0 {
			delete(shares, member)
		}
	}
	join := func(member string) (leave func()) {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			ended <- task.Share(ctx, s, "group", owners, func(ctx context.Context, _ store.Owner) error {
				add(member, 1)
				defer add(member, -1)
				<-ctx.Done()
				return ctx.Err()
			})
		}()
		return func() {
			cancel()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Errorf("%s ended with %v", member, err)
			}
		}
	}
	await := func(want map[string]int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			mu.Lock()
			got := maps.Clone(shares)
			mu.Unlock()
			if maps.Equal(got, want) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the shares are %v, want %v", got, want)
			}
		}
	}
	leaveA := join("a")
	await(map[string]int{"a": 6})
	defer join("b")()
	defer join("c")()
	await(map[string]int{"a": 2, "b": 2, "c": 2})
	leaveA()
	await(map[string]int{"b": 3, "c": 3})

	broken := errors.New("broken")
	for _, want := range []error{nil, broken} {
		if err := task.Share(t.Context(), s, "alone", owners, func(context.Context, store.Owner) error { return want }); !errors.Is(err, want) {
			t.Errorf("calls that return %v end the share with %v", want, err)
		}
	}
}
