// Package lookup answers for the keys of a lookup table: from a durable cache
// that all queries share, and otherwise by asking outside, once for each key.
package lookup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
)

const (
	// MaxDocumentBytes bounds one answer.
	MaxDocumentBytes = 4 << 20
	// Stint is how long a caller goes on asking before it lets others ask, and
	// commits what it has.
	Stint = time.Second
)

// Asker is the outside system behind a table. Calls do not overlap.
type Asker interface {
	// Ask returns the JSON object for a row of keys, or nil if there is none. If it
	// may not ask now, it fails with a *Limited.
	Ask(ctx context.Context, keys *column.Vector, row int) (document []byte, err error)
	// Quota says how many requests are left, if that is known. It may overlap Ask.
	Quota() (left int64, known bool)
	// Close drops its connections, which a later Ask makes again. It may overlap Ask.
	Close()
}

// Limited is the error of an Asker that has no quota to ask with.
type Limited struct{ Until time.Time }

func (e *Limited) Error() string {
	return "the API's rate limit allows no lookup until " + e.Until.UTC().Format(time.RFC3339)
}

// Answer is what a table has for a key.
type Answer struct {
	Document []byte // Nil for a miss.
	Fetched  time.Time
	// Skipped says that nobody was asked, for lack of quota.
	Skipped bool
}

// Table is one definition of a lookup table. It is safe for concurrent use.
type Table struct {
	Asker
	Cache *Cache
	// Edition changes whenever the same key may have another answer, as with a new uri.
	Edition string
	TTL     time.Duration
	// Skip gives a Skipped answer in place of a *Limited.
	Skip bool
}

// Find returns the answers for the first rows of keys, a STRUCT of the key's
// columns, and durably caches those that it had to ask for. It stops early after a
// Stint of asking, or at an error. Only with an error can there be no answer.
func (t *Table) Find(ctx context.Context, keys *column.Vector) (answers []Answer, err error) {
	names := make([][]byte, keys.Len)
	for i := range names {
		names[i] = answerKey(t.Edition, keys, i)
	}
	oldest := time.Now().Add(-t.TTL)
	stale := func(a Answer) bool { return a.Fetched.Before(oldest) }
	if answers, err = t.Cache.get(ctx, names); err != nil {
		return nil, err
	}
	// What is cached must not wait for another query's requests.
	if first := slices.IndexFunc(answers, stale); first < 0 {
		return answers, nil
	} else if first > 0 {
		return answers[:first], nil
	}

	w, err := t.Cache.write(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if failed := w.finish(ctx, oldest); failed != nil {
			answers, err = nil, failed
		}
	}()
	// Whoever wrote last may have asked for the same keys.
	if answers, err = t.Cache.get(ctx, names); err != nil {
		return nil, err
	}
	began := time.Now()
	for i, old := range answers {
		if !stale(old) {
			continue
		}
		if i > 0 && time.Since(began) >= Stint || w.full() {
			return answers[:i], nil
		}
		document, err := t.Ask(ctx, keys, i)
		switch _, limited := errors.AsType[*Limited](err); {
		case limited && t.Skip:
			answers[i] = Answer{Skipped: true}
		case err != nil:
			return answers[:i], err
		default:
			answers[i] = Answer{Document: document, Fetched: time.Now()}
			w.put(ctx, names[i], old, answers[i])
		}
	}
	return answers, nil
}
