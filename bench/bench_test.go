package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/workload"
)

// The test binary also stands in for the launcher, and for a program to measure.
func TestMain(m *testing.M) {
	switch {
	case slices.Contains(os.Args, launchVerb):
		main()
	case slices.Contains(os.Args, "allocate"):
		fmt.Print(len(bytes.Repeat([]byte{1}, 64<<20)))
	default:
		os.Exit(m.Run())
	}
}

func TestPeakMemoryIsTheProgramsOwn(t *testing.T) {
	ballast := bytes.Repeat([]byte{1}, 400<<20)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	u, err := command{args: []string{self, "allocate"}}.measure(t.Context(), t.TempDir())
	if err != nil || u.Wall <= 0 || runtime.GOOS != "windows" && (u.PeakBytes < 64<<20 || u.PeakBytes >= int64(len(ballast))) {
		t.Errorf("a program of 64 MiB cost %+v, %v", u, err)
	}
	runtime.KeepAlive(ballast)
}

func TestPagesOverlapAndLink(t *testing.T) {
	next := regexp.MustCompile(`^<(.*)>; rel="next"$|^$`)
	for _, n := range []int{1, 100, 101, 199, 450} {
		events := workload.Events(n, workload.Options{})
		a, err := serveEvents(t.TempDir(), events, n == 450)
		if err != nil {
			t.Fatal(err)
		}
		defer a.Close()
		var got bytes.Buffer
		var last json.RawMessage
		for url := a.pageURL(1); url != ""; {
			resp, err := http.Get(url)
			if err != nil {
				t.Fatal(err)
			}
			var page []json.RawMessage
			if err := errors.Join(json.NewDecoder(resp.Body).Decode(&page), resp.Body.Close()); err != nil {
				t.Fatal(err)
			}
			url = next.FindStringSubmatch(resp.Header.Get("Link"))[1]
			if url != "" && len(page) != pageEvents || last != nil && !bytes.Equal(page[0], last) {
				t.Fatalf("of %d events, a page has %d, starting with %s", n, len(page), page[0])
			}
			for _, event := range page[min(1, len(last)):] {
				_ = json.Compact(&got, event) // It has just been decoded.
				got.WriteByte('\n')
				last = event
			}
		}
		if err := exactly(events)(&got); err != nil {
			t.Errorf("%d events: %v", n, err)
		}
	}
}

func TestCheckersRefuseWrongAnswers(t *testing.T) {
	events := workload.Events(3, workload.Options{Small: true})
	var lines []string
	for e := range events {
		lines = append(lines, string(e.JSON)+"\n")
	}
	a, b, c := lines[0], lines[1], lines[2]
	for _, test := range []struct {
		name, answer       string
		exact, ordered, ok bool
	}{
		{"right", a + b + c, true, true, true},
		{"encoded anew", a + b + strings.Replace(c, `"2026-01-05T09:00:01Z"`, "1767603601000", 1), false, true, true},
		{"reordered", b + a + c, false, false, true},
		{"changed", a + b + strings.Replace(c, "/repo", "/other", 1), false, false, false},
		{"repeated", a + b + c + c, false, false, false},
		{"replaced", a + b + b, false, false, false},
		{"short", a + b, false, false, false},
		{"cut", a + b + c[:20], false, false, false},
		{"empty", "", false, false, false},
	} {
		accepts := func(check checker) bool { return check(strings.NewReader(test.answer)) == nil }
		got := []bool{accepts(exactly(events)), accepts(inOrder(factsOf(events))), accepts(inAnyOrder(factsOf(events)))}
		if want := []bool{test.exact, test.ordered, test.ok}; !slices.Equal(got, want) {
			t.Errorf("%s: accepted %v, want %v", test.name, got, want)
		}
	}
}

func TestCompareAlternatesAndTakesMedians(t *testing.T) {
	var order string
	var verdict error
	taking := func(name string, seconds ...time.Duration) entrant {
		return entrant{name, func(context.Context, string) (usage, error) {
			order += name
			s := seconds[(strings.Count(order, name)-1)%len(seconds)]
			return usage{Wall: s * time.Second, PeakBytes: int64(s) << 20}, nil
		}, func(context.Context, string) error { return verdict }}
	}
	var out strings.Builder
	b, in := &bench{out: &out}, input{dir: t.TempDir(), records: 100, bytes: 20e6}
	err := b.compare(t.Context(), in, 3, taking("A", 9, 1, 2), taking("B", 5, 6, 4))
	const want = "A 100 2.000 1.000-9.000 50 10 0.00 9 B 100 5.000 4.000-6.000 20 4 0.00 6 2.50x"
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || order != "ABABAB" || !strings.HasSuffix(got, want) {
		t.Errorf("ran %s and printed %s, %v", order, got, err)
	}
	out.Reset()
	verdict = errors.New("wrong")
	if err := b.compare(t.Context(), in, 1, taking("A", 1)); !errors.Is(err, verdict) || out.Len() > 0 {
		t.Errorf("a wrong answer gave %v and printed %q", err, &out)
	}
}
