package headwater

import (
	"context"
	stdjson "encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/headwater-stream/headwater/internal/format/codecs"
	rawjson "github.com/headwater-stream/headwater/internal/format/json"
)

// asEncodingJSON gives users' types the meaning that encoding/json gives them, in one
// pass. Names match in any letter case, so a struct reads what a query wrote.
var asEncodingJSON = json.JoinOptions(
	jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false))

// withNumbers also knows the Number of encoding/json, which costs a look-up for every field.
var withNumbers = json.JoinOptions(asEncodingJSON,
	json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, n stdjson.Number) error { return json.MarshalEncode(e, jsonv1.Number(n)) })),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, n *stdjson.Number) error {
		return json.UnmarshalDecode(d, (*jsonv1.Number)(n))
	})))

// optionsByType remembers the results of jsonOptions.
var optionsByType sync.Map

// jsonOptions returns the options for the type of v.
func jsonOptions(v any) json.Options {
	t := reflect.TypeOf(v)
	if known, ok := optionsByType.Load(t); ok {
		return known.(json.Options)
	}
	options := asEncodingJSON
	if mayHoldNumber(t, map[reflect.Type]bool{}) {
		options = withNumbers
	}
	optionsByType.Store(t, options)
	return options
}

func mayHoldNumber(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return mayHoldNumber(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if mayHoldNumber(f.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface || t == reflect.TypeFor[stdjson.Number]()
}

// decode reads a stored value into a user's type, which is zero. []byte and string
// take any value as it is, and raw JSON takes JSON as it is. Every other type is read
// as JSON. A value in a format with a schema is first made JSON, if formats is not nil.
//
// If the error is registry.ErrUnavailable, it says nothing of the value.
func decode[T any](ctx context.Context, formats *codecs.Set, value []byte, into *T) (err error) {
	value = slices.Clip(value) // Its neighbours are safe from an append.
	switch into := any(into).(type) {
	case *[]byte:
		*into = value
		return nil
	case *string:
		*into = string(value)
		return nil
	}
	if value == nil {
		switch t := reflect.TypeFor[T](); t.Kind() {
		case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface:
			return nil
		default:
			return fmt.Errorf("the record has no value, as when it deletes a row: read it as *%v to get nil for it", t)
		}
	}
	if len(value) > 0 && value[0] == 0 && formats != nil {
		if value, err = formats.AppendJSON(ctx, nil, value); err != nil {
			return err
		}
	}
	switch raw := any(into).(type) {
	case *stdjson.RawMessage:
		*raw, err = value, rawjson.Valid(value)
	case *jsontext.Value:
		*raw, err = value, rawjson.Valid(value)
	default:
		err = json.Unmarshal(value, into, jsonOptions(into))
	}
	if err != nil {
		return fmt.Errorf("cannot read the record as %v: %w", reflect.TypeFor[T](), err)
	}
	return nil
}
