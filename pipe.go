package headwater

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headwater-stream/headwater/internal/task"
)

// ErrRejected matches the errors that [Reject] has marked.
var ErrRejected = errors.New("the record was rejected")

// Reject marks the error of a function that was given one record as the fault of that
// record. The record is listed in REJECTS with the error, and the task goes on.
// Reject(nil) is nil.
func Reject(err error) error {
	if err == nil {
		return nil
	}
	return rejection{err}
}

type rejection struct{ error }

func (r rejection) Unwrap() error      { return r.error }
func (rejection) Is(target error) bool { return target == ErrRejected }

// Map returns a source of what fn makes of each record. A record keeps its key, id and
// time. Unless an error is marked by [Reject], it counts as a failure of the source.
func Map[In, Out any](s Source[In], fn func(context.Context, In) (Out, error)) Source[Out] {
	return pipe(s, "Map", func(ctx context.Context, in In) (Out, bool, error) {
		out, err := fn(ctx, in)
		return out, true, err
	})
}

// Filter returns a source of the records for which keep is true.
func Filter[T any](s Source[T], keep func(T) bool) Source[T] {
	return pipe(s, "Filter", func(_ context.Context, v T) (T, bool, error) { return v, keep(v), nil })
}

func pipe[In, Out any](s Source[In], name string, step func(context.Context, In) (out Out, keep bool, err error)) Source[Out] {
	return Source[Out]{func(ctx context.Context, env sourceEnv, place []byte, emit func(chunk[Out]) error) error {
		return s.run(ctx, env, place, func(in chunk[In]) error {
			out := chunk[Out]{values: make([]Out, 0, len(in.values)), labels: in.labels[:0], progress: in.progress}
			for i := range in.values {
				switch v, keep, err := step(ctx, in.values[i]); {
				case errors.Is(err, ErrRejected):
					out.rejects = append(out.rejects, rejectValue(&in.values[i], "a step "+name, err))
				case err != nil:
					return err
				case keep:
					if out.values = append(out.values, v); in.labels != nil {
						out.labels = append(out.labels, in.labels[i])
					}
				}
			}
			return emit(out)
		})
	}}
}

// rejectValue describes a record that no topic holds, for REJECTS.
func rejectValue[T any](v *T, position string, reason error) task.Reject {
	record, err := encode(v)
	if err != nil {
		record = fmt.Appendf(nil, "%+v", *v)
	}
	// The bytes may be the caller's own.
	record = append([]byte(nil), record[:min(len(record), task.MaxRejectBytes)]...)
	return task.Reject{Reason: reason.Error(), Position: position, Record: record}
}

// WithKey returns the source with a key for each record, which chooses its partition.
// An empty key is none.
func (s Source[T]) WithKey(key func(T) string) Source[T] {
	return s.labelled(func(l *label, v T) { l.key = key(v) })
}

// WithID returns the source with an event id for each record: a topic stores each id
// once. An empty id is none. Only a source that can give one event twice needs ids.
func (s Source[T]) WithID(id func(T) string) Source[T] {
	return s.labelled(func(l *label, v T) { l.id = id(v) })
}

// WithTime returns the source with a time for each record. The zero time stands for the
// default, which is when the record was loaded.
func (s Source[T]) WithTime(at func(T) time.Time) Source[T] {
	return s.labelled(func(l *label, v T) { l.time = at(v) })
}

func (s Source[T]) labelled(set func(*label, T)) Source[T] {
	return Source[T]{func(ctx context.Context, env sourceEnv, place []byte, emit func(chunk[T]) error) error {
		return s.run(ctx, env, place, func(c chunk[T]) error {
			if c.labels == nil {
				c.labels = make([]label, len(c.values))
			}
			for i, v := range c.values {
				set(&c.labels[i], v)
			}
			return emit(c)
		})
	}}
}
