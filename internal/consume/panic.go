package consume

import (
	"fmt"
	"runtime/debug"

	"github.com/headwater-stream/headwater/internal/task"
)

// PanicError is a panic in a user's function. Its processor is called no more.
type PanicError struct {
	function string
	value    any
	stack    []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("panic in %s: %v\n%s", e.function, e.value, e.stack)
}

// Guard calls a user's function, names it in its error, and makes a panic a permanent one.
func Guard(function string, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = task.Permanent(&PanicError{function, value, debug.Stack()})
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("%s: %w", function, err)
	}
	return nil
}
