// Package task is the one loop that every source, query, consumer and sink runs
// on: read a batch, work on it, and commit its outputs, its state and its place
// in one atomic step.
//
// A task has two goroutines. The reader runs Worker.Poll and Worker.Wait, which
// fetch input ahead and put steps on a Queue. The loop applies those steps in
// order to a Tx, and commits it while later steps are applied to the next one.
// Commits fall only between steps, so each step must leave outputs, state and
// place consistent with each other.
//
// Nothing is ever undone in memory. After any failure the worker is thrown
// away, and a new one is opened from what the store holds.
package task

import (
	"context"
	"errors"

	"github.com/headwater-stream/headwater/internal/store"
)

// Job is what makes one task differ from another.
type Job interface {
	// Open loads the task's place from its state. The worker may go on reading
	// state, which shows what earlier commits wrote but not the open Tx. Keys that
	// start with a zero byte are for what other processes peek at, such as this
	// package's place and totals.
	Open(ctx context.Context, state store.State) (Worker, error)
}

// Worker is one attempt at a job.
type Worker interface {
	// Poll queues steps for all the input that there is now. The task has caught
	// up once those are committed. If Poll fails, the steps that it queued are
	// still committed.
	Poll(ctx context.Context, q *Queue) error
	// Wait returns when it is time to poll again, or ctx ends. The loop ends ctx
	// to have the task poll at once.
	Wait(ctx context.Context) error
	// Flush writes to tx whatever steps have kept in memory. It runs on the loop's
	// goroutine, just before each commit.
	Flush(ctx context.Context, tx *Tx) error
	// Close frees the worker, after every other call and step has returned.
	Close()
}

// Follower is a Worker whose work can outgrow a commit, as when one record closes
// millions of windows.
type Follower interface {
	// FollowUp is the step that goes on with such work. It is the first step of
	// every attempt, and of the Tx after one that asked with Tx.Again, so its reads
	// of state see all that earlier steps wrote.
	FollowUp(ctx context.Context, tx *Tx) error
}

// Finisher is a Worker that holds work back, and ends it when its task is stopped.
type Finisher interface {
	// Finish is like Poll. It follows the last commit of an attempt that did not fail, and
	// has MaxFinish. Steps that were queued before the stop may not have run.
	Finish(ctx context.Context, q *Queue) error
}

// Step is a unit of work, run on the loop's goroutine in the order queued. If it
// fails, the open Tx is dropped.
type Step func(ctx context.Context, tx *Tx) error

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that trying again soon will not cure, such as a
// refused credential. Whoever waits for the task to catch up hears of it at once,
// and the task retries at its slowest pace.
func Permanent(err error) error { return permanentError{err} }

// IsPermanent reports whether err is marked by Permanent, or is a store's error
// of that nature.
func IsPermanent(err error) bool {
	if _, ok := errors.AsType[permanentError](err); ok {
		return true
	}
	return errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrTooLarge) ||
		errors.Is(err, store.ErrNoTopic) || errors.Is(err, store.ErrOutOfRange)
}
