package headwater

import (
	"errors"

	"github.com/headwater-stream/headwater/internal/sql/function"
)

// WithFunction lets SQL call fn, a func that returns a value, or a value and an error.
// Its parameters and result may be:
//
//	bool                     BOOLEAN
//	any integer              BIGINT
//	float64, float32         DOUBLE
//	string, []byte           STRING, BYTES
//	time.Time                TIMESTAMP
//	[]T, map[string]T        ARRAY, MAP
//	a struct                 STRUCT, with fields named by their json tags
//	*T                       as T, with nil for NULL
//
// If an argument is NULL and its parameter is no pointer, the result is NULL without a
// call. Inside an argument, such a NULL is the zero value. An error makes the result
// NULL and lists the record in REJECTS, and a panic fails the query.
//
// Several goroutines call fn at once, and may do so again for the same record after a
// crash. Only a process that has fn can call it. So while another process holds the directory,
// fn serves calls that have nothing but SELECTs, and a persistent query cannot use it.
func WithFunction(name, description string, fn any) Option {
	return func(o *options) {
		f, err := function.FromGo(name, description, fn)
		o.Functions, o.err = append(o.Functions, f), errors.Join(o.err, err)
	}
}
