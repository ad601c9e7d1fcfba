package headwater_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/headwater-stream/headwater"
)

// rejectsLate folds numbers with a change that comes before the verdict, and compares the
// states with those of a model that never sees the rejected ones.
func rejectsLate[S any](t *testing.T, bus *headwater.Bus, name string, change func(*S, int)) {
	t.Helper()
	calls := 0
	fold := headwater.Fold[int, S]{Name: name, From: name, Apply: func(_ context.Context, s *S, n int) error {
		calls++
		switch change(s, n); {
		case n < 0:
			return headwater.Reject(errors.New("negative"))
		case n == 0:
			return headwater.Done
		}
		return nil
	}}
	const runs, perRun = 4, 300
	random, want, rejects := rand.New(rand.NewPCG(1, 2)), map[string]S{}, int64(0)
	for range runs {
		var events []headwater.Event
		for range perRun {
			key, n := strconv.Itoa(random.IntN(40)), random.IntN(14)-5
			events = append(events, headwater.Event{Key: []byte(key), Value: []byte(strconv.Itoa(n))})
			switch s := want[key]; {
			case n < 0:
				rejects++
			case n == 0:
				delete(want, key)
			default:
				change(&s, n)
				want[key] = s
			}
		}
		_, err := bus.Append(t.Context(), name, events...)
		must(t, err)
		must(t, fold.Run(t.Context(), bus, headwater.Once))
		got := map[string]S{}
		for k, err := range fold.States(t.Context(), bus) {
			must(t, err)
			got[k.Key] = k.State
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %v, want %v", name, got, want)
		}
	}
	if s := statusOf(t, bus, name); s.Rejects != rejects || calls > 2*runs*perRun {
		t.Errorf("%s: %d rejects of %d, in %d calls", name, s.Rejects, rejects, calls)
	}
}

func TestARejectedEventChangesNoState(t *testing.T) {
	type nested struct {
		Last [1]*int
		Seen map[string]int
	}
	asHolderAndGuest(t, func(t *testing.T, bus *headwater.Bus) {
		rejectsLate(t, bus, "flat", func(s *struct{ Text string }, n int) { s.Text += fmt.Sprint(n) })
		rejectsLate(t, bus, "slice", func(s *[]int, n int) {
			*s = append(*s, n)
			(*s)[0] += n
		})
		rejectsLate(t, bus, "nested", func(s *nested, n int) {
			if s.Seen == nil {
				*s = nested{[1]*int{new(int)}, map[string]int{}}
			}
			*s.Last[0] = n
			s.Seen[fmt.Sprint(n)]++
		})
	})
}
