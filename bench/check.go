package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/headwater-stream/headwater/internal/workload"
)

// checker fails unless it reads the right answer.
type checker func(io.Reader) error

func (check checker) file(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return check(f)
}

// of checks a file that a run has left in its directory.
func (check checker) of(name string) func(context.Context, string) error {
	return func(_ context.Context, dir string) error { return check.file(filepath.Join(dir, name)) }
}

// exactly wants the events' bytes, one a line, in order.
func exactly(sequences ...iter.Seq[workload.Event]) checker {
	return func(r io.Reader) error {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 1<<20), 64<<20)
		n := 0
		for _, events := range sequences {
			for e := range events {
				if !lines.Scan() {
					return cmp.Or(lines.Err(), fmt.Errorf("it ends after %d events, before %s", n, e.ID))
				}
				if n++; !bytes.Equal(lines.Bytes(), e.JSON) {
					return cmp.Or(lines.Err(), fmt.Errorf("line %d is\n%.2000s\nbut should be\n%.2000s", n, lines.Bytes(), e.JSON))
				}
			}
		}
		if lines.Scan() {
			return fmt.Errorf("it goes on after the last event, with %.2000s", lines.Bytes())
		}
		return lines.Err()
	}
}

// rows decodes JSON objects. Their keys match T's fields in any letter case.
func rows[T any](r io.Reader, each func(T) error) error {
	for dec := json.NewDecoder(bufio.NewReaderSize(r, 1<<20)); ; {
		var row T
		if err := dec.Decode(&row); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(row); err != nil {
			return err
		}
	}
}

// inOrder wants these rows and no others, in this order.
func inOrder[T comparable](want []T) checker {
	return func(r io.Reader) error {
		n := 0
		err := rows(r, func(row T) error {
			if n++; n > len(want) || row != want[n-1] {
				return fmt.Errorf("row %d, %+v, is wrong or out of order", n, row)
			}
			return nil
		})
		if err == nil && n < len(want) {
			return fmt.Errorf("it has %d of %d rows", n, len(want))
		}
		return err
	}
}

// inAnyOrder wants each of these distinct rows once, and no others.
func inAnyOrder[T comparable](want []T) checker {
	return func(r io.Reader) error {
		missing := make(map[T]bool, len(want))
		for _, row := range want {
			missing[row] = true
		}
		err := rows(r, func(row T) error {
			if !missing[row] {
				return fmt.Errorf("the row %+v is wrong or repeated", row)
			}
			delete(missing, row)
			return nil
		})
		if err == nil && len(missing) > 0 {
			return fmt.Errorf("it lacks %d of %d rows", len(missing), len(want))
		}
		return err
	}
}

// instant is milliseconds since the epoch. Programs write it so, or as RFC 3339.
type instant int64

func (i *instant) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*int64)(i))
	}
	var t time.Time
	err := t.UnmarshalJSON(data)
	*i = instant(t.UnixMilli())
	return err
}
