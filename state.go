package headwater

import (
	"encoding"
	stdjson "encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// encodeState refuses text that JSON would alter.
func encodeState(state any) ([]byte, error) {
	text, err := json.Marshal(state, jsonOptions(state), jsontext.AllowInvalidUTF8(false))
	if err != nil {
		return nil, task.Permanent(fmt.Errorf("cannot save the state as JSON: %w", err))
	}
	return text, nil
}

// decodeState leaves into as it is if text is nil. It refuses a field that the type lacks,
// since one that was renamed would silently start again from zero.
func decodeState(text []byte, into any) error {
	if text == nil {
		return nil
	}
	if err := json.Unmarshal(text, into, jsonOptions(into), json.RejectUnknownMembers(true)); err != nil {
		return task.Permanent(fmt.Errorf("the saved state does not fit the type %v, so change the type back, reset the task or give it another name: %w", reflect.TypeOf(into).Elem(), err))
	}
	return nil
}

// stateVersion is the first byte of each value that loads and folds keep in the store.
const stateVersion = 1

func versioned(text []byte) []byte {
	return append(append(make([]byte, 0, 1+len(text)), stateVersion), text...)
}

// decodeVersioned is decodeState for a value from the store.
func decodeVersioned(value []byte, into any) error {
	if value == nil {
		return nil
	}
	if len(value) == 0 || value[0] != stateVersion {
		return fmt.Errorf("%w: the saved state is not of version %d: was it written by a newer Headwater?", store.ErrCorrupt, stateVersion)
	}
	return decodeState(value[1:], into)
}

// checkState refuses a type whose values would not come back whole from JSON.
func checkState[S any]() error {
	t := reflect.TypeFor[S]()
	if fault := unsaved(t, "state", map[reflect.Type]bool{}); fault != "" {
		return task.Permanent(fmt.Errorf("a state of type %v would not survive a restart, since it is saved as JSON: %s", t, fault))
	}
	return nil
}

// ownForms pairs the ways in which a type writes itself with those in which it reads itself.
var ownForms = [][2]reflect.Type{
	{reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[json.UnmarshalerFrom]()},
	{reflect.TypeFor[stdjson.Marshaler](), reflect.TypeFor[stdjson.Unmarshaler]()},
	{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
}

// unsaved says what JSON would lose of a type, which a path leads to.
func unsaved(t reflect.Type, path string, seen map[reflect.Type]bool) (fault string) {
	if seen[t] {
		return ""
	}
	seen[t] = true
	has := func(side int) bool {
		return slices.ContainsFunc(ownForms, func(form [2]reflect.Type) bool { return reflect.PointerTo(t).Implements(form[side]) })
	}
	switch writes, reads := has(0), has(1); {
	case writes && reads:
		return ""
	case writes:
		return path + " has a method that writes it, and none that reads it back"
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return unsaved(t.Elem(), path, seen)
	case reflect.Interface:
		return path + " holds an interface, whose value would come back as another type: use a concrete type, or json.RawMessage"
	case reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Sprintf("%s is a %v, which JSON cannot hold", path, t.Kind())
	case reflect.Struct:
		for f := range t.Fields() {
			switch path := path + "." + f.Name; {
			case f.Tag.Get("json") == "-" || f.Name == "_":
			case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
				return path + " is not exported: export it, or tag it `json:\"-\"` if it may be lost"
			default:
				if fault := unsaved(f.Type, path, seen); fault != "" {
					return fault
				}
			}
		}
	}
	return ""
}
