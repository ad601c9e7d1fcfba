package function

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/headwater-stream/headwater/internal/column"
)

// Accumulators holds one aggregate's state for many groups, numbered from 0.
// One goroutine uses it at a time. Its results depend on the order of rows at
// most, and never on how they were batched or on when a state was saved.
type Accumulators interface {
	// Grow makes sure that there are at least n groups. New ones are empty.
	Grow(n int)
	// Add puts row i of args in group groups[i]. A row that fails is left out
	// and has a fault. Nothing of args is kept without being copied.
	Add(groups []int32, args []*column.Vector) []column.Fault
	// Remove undoes an Add. It may be called only if the Aggregator CanRemove.
	Remove(groups []int32, args []*column.Vector) []column.Fault
	// Merge adds to group dst the rows of group src, as if they came after its
	// own. src must be Reset before it is used again.
	Merge(dst, src int32)
	// Reset empties a group.
	Reset(group int32)
	// Result returns the value of each of groups, in memory of its own. A value
	// that its type cannot hold is NULL, and has a fault whose Row indexes groups.
	Result(groups []int32) (*column.Vector, []column.Fault)
	// Save appends a group's state. This is a stored format: it must not change
	// without a new version of the task's state.
	Save(dst []byte, group int32) []byte
	// Load replaces a group's state with exactly what one Save appended. It
	// keeps no reference to saved.
	Load(group int32, saved []byte) error
	// Size estimates the bytes that all groups take, in constant time.
	Size() int
}

// Aggregator makes the Accumulators for one call of an aggregate.
type Aggregator struct {
	New func() Accumulators
	// CanRemove says that rows can be taken back, as an aggregate of a table needs.
	CanRemove bool
	// Once is set by Distinct. It is New for a caller that itself gives each
	// combination of arguments once to a group, and applies any filter.
	Once func() Accumulators
}

// AggregateImpl prepares a call of an aggregate. An error refuses the statement.
type AggregateImpl func(*Call) (Aggregator, error)

// ErrBadState reports bytes that Save did not write for this aggregate.
var ErrBadState = errors.New("stored aggregate state does not match its function")

var errCannotRemove = errors.New("this aggregate cannot take a row back")

// states is the part of Accumulators that any slice of states has in common.
type states[S any] struct{ all []S }

func (s *states[S]) Grow(n int) {
	if n > cap(s.all) {
		// Left to itself, append would copy a large slice five times over.
		s.all = append(make([]S, 0, max(n, cap(s.all)*3/2)), s.all...)
	}
	if n > len(s.all) {
		s.all = append(s.all, make([]S, n-len(s.all))...)
	}
}

func (s *states[S]) Reset(group int32) { clear(s.all[group : group+1]) }

func (s *states[S]) Size() int { return cap(s.all) * int(unsafe.Sizeof(*new(S))) }

// results builds what Accumulators.Result returns, one group at a time.
func (s *states[S]) results(t *column.Type, groups []int32, result func(*column.Vector, *S) error) (*column.Vector, []column.Fault) {
	return build(t, Input{Len: len(groups)}, nil, func(out *column.Vector, _ []*column.Vector, i int) error {
		return result(out, &s.all[groups[i]])
	})
}

// appendVarints and readVarints store a state that is a few numbers.
func appendVarints(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func readVarints(saved []byte, numbers ...*int64) error {
	rest, err := cutVarints(saved, numbers...)
	if len(rest) > 0 {
		return ErrBadState
	}
	return err
}

// cutVarints is readVarints for a state in which more follows.
func cutVarints(saved []byte, numbers ...*int64) (rest []byte, err error) {
	for _, n := range numbers {
		var size int
		if *n, size = binary.Varint(saved); size <= 0 {
			return nil, ErrBadState
		}
		saved = saved[size:]
	}
	return saved, nil
}

// Fold adapts an aggregate that is written for one group, whose state is an S.
// The zero S is an empty group. The methods of Accumulators say what each
// function must do.
type Fold[S any] struct {
	// Add is not called for a row whose first argument is NULL, unless SeesNulls.
	Add       func(s *S, args []*column.Vector, i int) error
	SeesNulls bool
	// Remove is nil if the aggregate cannot undo.
	Remove func(s *S, args []*column.Vector, i int) error
	Merge  func(dst, src *S)
	// Result appends one value to out, or returns an error such as ErrNull.
	Result func(out *column.Vector, s *S) error
	Save   func(dst []byte, s *S) []byte
	// Load is given a zero S.
	Load func(s *S, saved []byte) error
	// Size, in constant time, gives the bytes that s points to. It may be nil.
	Size func(s *S) int
}

// Aggregator is f as an AggregateImpl.
func (f Fold[S]) Aggregator(c *Call) (Aggregator, error) {
	if f.Size == nil {
		f.Size = func(*S) int { return 0 }
	}
	return Aggregator{
		New:       func() Accumulators { return &folded[S]{fold: f, result: c.Result} },
		CanRemove: f.Remove != nil,
	}, nil
}

type folded[S any] struct {
	states[S]
	fold      Fold[S]
	result    *column.Type
	heapBytes int
}

func (f *folded[S]) Add(groups []int32, args []*column.Vector) []column.Fault {
	return f.apply(f.fold.Add, groups, args)
}

func (f *folded[S]) Remove(groups []int32, args []*column.Vector) []column.Fault {
	return f.apply(f.fold.Remove, groups, args)
}

func (f *folded[S]) apply(step func(*S, []*column.Vector, int) error, groups []int32, args []*column.Vector) (faults []column.Fault) {
	for i, g := range groups {
		if !f.fold.SeesNulls && args[0].IsNull(i) {
			continue
		}
		s := &f.all[g]
		f.heapBytes -= f.fold.Size(s)
		if err := step(s, args, i); err != nil {
			faults = append(faults, column.Fault{Row: i, Err: err})
		}
		f.heapBytes += f.fold.Size(s)
	}
	return faults
}

func (f *folded[S]) Merge(dst, src int32) {
	d, s := &f.all[dst], &f.all[src]
	f.heapBytes -= f.fold.Size(d) + f.fold.Size(s)
	f.fold.Merge(d, s)
	f.heapBytes += f.fold.Size(d) + f.fold.Size(s)
}

func (f *folded[S]) Reset(group int32) {
	f.heapBytes -= f.fold.Size(&f.all[group])
	f.states.Reset(group)
	f.heapBytes += f.fold.Size(&f.all[group])
}

func (f *folded[S]) Result(groups []int32) (*column.Vector, []column.Fault) {
	return f.results(f.result, groups, f.fold.Result)
}

func (f *folded[S]) Save(dst []byte, group int32) []byte { return f.fold.Save(dst, &f.all[group]) }

func (f *folded[S]) Load(group int32, saved []byte) error {
	f.Reset(group)
	f.heapBytes -= f.fold.Size(&f.all[group])
	err := f.fold.Load(&f.all[group], saved)
	f.heapBytes += f.fold.Size(&f.all[group])
	return err
}

func (f *folded[S]) Size() int { return f.states.Size() + f.heapBytes }
