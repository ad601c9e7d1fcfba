package server

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

func parseParameters(values []jsontext.Value) ([]*column.Vector, error) {
	parameters := make([]*column.Vector, len(values))
	for i, value := range values {
		var err error
		if parameters[i], err = parseParameter(value); err != nil {
			return nil, problemf(codeMalformed, "parameter %d: %v", i+1, err)
		}
	}
	return parameters, nil
}

func parseParameter(value jsontext.Value) (*column.Vector, error) {
	var t *column.Type
	switch kind := value.Kind(); {
	case kind == 'n':
		return column.AllNull(column.Null, 1), nil
	case kind == 't' || kind == 'f':
		t = column.Boolean
	case kind == '"':
		t = column.String
	case kind == '0' && bytes.ContainsAny(value, ".eE"):
		t = column.Double
	case kind == '0':
		t = column.BigInt
	default:
		var typed struct {
			Type  string         `json:"type"`
			Value jsontext.Value `json:"value"`
		}
		if decodeJSON(value, &typed) != nil || typed.Type == "" || typed.Value == nil {
			return nil, errors.New(`give a scalar, or {"type": "ARRAY<INT>", "value": [1, 2]}`)
		}
		spelt, err := syntax.ParseType(typed.Type)
		if err != nil {
			return nil, err
		}
		if t, err = spelt.Resolve(func(string) *column.Type { return nil }); err != nil {
			return nil, err
		}
		value = typed.Value
	}
	data := column.New(column.Bytes, 1)
	data.AppendBytes(append(append([]byte(`{"VALUE":`), value...), '}'))
	row, faults := json.NewCodec(column.Struct(column.Field{Name: "VALUE", Type: t}), json.Options{}).Decode(data, nil)
	if len(faults) > 0 {
		return nil, faults[0].Err
	}
	return row.Children[0], nil
}
