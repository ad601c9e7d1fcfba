package source

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/headwater-stream/headwater/internal/shard"
	"github.com/headwater-stream/headwater/internal/store"
)

// Fact is one part of a task's place, for people.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// maxCounted bounds the entries of each kind that Whereabouts looks at.
const maxCounted = 10_000

// Whereabouts describes the place in a source's state, with credentials masked.
func Whereabouts(ctx context.Context, state store.State) ([]Fact, error) {
	var all facts
	for _, describe := range []func(context.Context, store.State) error{all.ofWalk, all.ofDatabase, all.ofFiles, all.ofObjects, all.ofShards} {
		if err := describe(ctx, state); err != nil {
			return nil, err
		}
	}
	return all, nil
}

type facts []Fact

func (f *facts) add(name, value string) {
	if value != "" {
		*f = append(*f, Fact{name, value})
	}
}

func (f *facts) ofMark(m mark) {
	f.add("Cursor", m.From)
	f.add("Highest in this walk", m.High)
}

func (f *facts) ofWalk(ctx context.Context, state store.State) error {
	var saved storedCursor
	if err := loadState(ctx, state, cursorKey, &saved); err != nil || saved.Cursor.Source == "" {
		return err
	}
	f.ofMark(saved.Cursor.Mark)
	if saved.At.Index == 0 && saved.Cursor.Walked {
		f.add("Last walk", "complete")
	} else {
		f.add("Pages read in this walk", strconv.Itoa(saved.At.Index))
	}
	f.add("Next page", replaceCredentials(showSealed(saved.At.Link), maskLiteral))
	f.add("Next token", showSealed(saved.At.Token))
	if saved.Cursor.Parent > 0 {
		f.add("Parents done", strconv.FormatUint(saved.Cursor.Parent, 10))
	}
	return nil
}

func (f *facts) ofDatabase(ctx context.Context, state store.State) error {
	var place databasePlace
	err := loadState(ctx, state, databaseKey, &place)
	f.ofMark(place.Mark)
	f.add("Last page ended at", place.After)
	return err
}

func (f *facts) ofFiles(ctx context.Context, state store.State) error {
	if err := countStates(ctx, state, filePrefix, f, "Files read", func(_ string, s fileState) bool { return s.Done }); err != nil {
		return err
	}
	var offset int64
	err := countStates(ctx, state, logPrefix, f, "Logs followed", func(_ string, s logState) bool {
		if s.Ignored || s.Retired != 0 {
			return false
		}
		offset += s.Offset
		return true
	})
	if offset > 0 {
		f.add("Bytes read of those logs", strconv.FormatInt(offset, 10))
	}
	return err
}

func (f *facts) ofObjects(ctx context.Context, state store.State) error {
	return countStates(ctx, state, objectPrefix, f, "Objects read", func(_ string, s objectState) bool { return s.Done })
}

func (f *facts) ofShards(ctx context.Context, state store.State) error {
	return countStates(ctx, state, shardPrefix, f, "Shards finished", func(id string, p shard.Position) bool {
		if !p.Ended {
			f.add(id, p.Sequence)
		}
		return p.Ended
	})
}

// countStates adds how many of the entries under a prefix count, unless none does.
func countStates[T any](ctx context.Context, state store.State, prefix []byte, f *facts, name string, counts func(key string, value T) bool) error {
	seen, n := 0, 0
	for entry, err := range state.Scan(ctx, store.Prefix(prefix)) {
		var value T
		if err == nil {
			err = decodeState(entry.Value, &value)
		}
		if err != nil {
			return err
		}
		if seen++; seen > maxCounted {
			f.add(name, fmt.Sprintf("at least %d", n))
			return nil
		}
		if counts(string(entry.Key[len(prefix):]), value) {
			n++
		}
	}
	if n > 0 {
		f.add(name, strconv.Itoa(n))
	}
	return nil
}

// showSealed returns a sealed text with a variable's name, or a mask, for each secret.
func showSealed(pieces []piece) string {
	var out strings.Builder
	for _, p := range pieces {
		switch {
		case p.Label == "":
			out.WriteString(p.Text)
		case strings.HasPrefix(p.Label, "$"):
			out.WriteString(p.Label)
		default:
			out.WriteString(masked)
		}
	}
	return out.String()
}
