package headwater

import (
	stdjson "encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	rawjson "github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// encode is the reverse of decode. What JSON writes as null is no value. The result may
// be v's own memory.
func encode[T any](v *T) (value []byte, err error) {
	switch v := any(v).(type) {
	case *[]byte:
		return *v, nil
	case *string:
		return append([]byte{}, *v...), nil
	case *stdjson.RawMessage:
		value, err = checkRaw(*v)
	case *jsontext.Value:
		value, err = checkRaw(*v)
	default:
		if value, err = json.Marshal(v, jsonOptions(v)); string(value) == "null" {
			value = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the record as JSON: %w", err)
	}
	return value, nil
}

func checkRaw(value []byte) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	return value, rawjson.Valid(value)
}

// outbox gathers records for a part's output. The zero value is empty.
type outbox struct {
	store.Records
	ids []store.ID // Nil if no record has one.
}

// reserve makes room in an outbox that is new, for n records with values of some bytes in all.
func (o *outbox) reserve(n, bytes int) {
	if o.Values == nil {
		o.Values, o.Times = column.New(column.Bytes, n), make([]int64, 0, n)
		o.Values.Data = make([]byte, 0, bytes)
	}
}

// add copies a record in, unless it is too large.
func (o *outbox) add(key, value []byte, unixMilli int64, id store.ID) error {
	if size := len(key) + len(value); size > store.MaxRecordBytes {
		return fmt.Errorf("a record of %d bytes is %w: the limit is %d", size, store.ErrTooLarge, store.MaxRecordBytes)
	}
	if o.reserve(0, 0); key != nil && o.Keys == nil {
		o.Keys = column.New(column.Bytes, cap(o.Times))
		for range o.Len() {
			o.Keys.AppendNull()
		}
	}
	if id != (store.ID{}) && o.ids == nil {
		o.ids = make([]store.ID, o.Len(), cap(o.Times))
	}
	if o.Keys != nil {
		appendBytes(o.Keys, key)
	}
	if o.ids != nil {
		o.ids = append(o.ids, id)
	}
	if data := o.Values.Data; len(value) > cap(data)-len(data) {
		o.Values.Data = slices.Grow(data, max(len(value), len(data))) // Doubling copies less than append would.
	}
	appendBytes(o.Values, value)
	o.Times = append(o.Times, unixMilli)
	return nil
}

// at returns what add was given for record i.
func (o *outbox) at(i int) (key, value []byte, unixMilli int64, id store.ID) {
	if o.Keys != nil {
		key = bytesAt(o.Keys, i)
	}
	if o.ids != nil {
		id = o.ids[i]
	}
	return key, bytesAt(o.Values, i), o.Times[i], id
}

// truncate keeps the first n records.
func (o *outbox) truncate(n int) {
	if n == o.Len() {
		return
	}
	if o.Values.Truncate(n); o.Keys != nil {
		o.Keys.Truncate(n)
	}
	o.Times, o.ids = o.Times[:n], o.ids[:min(n, len(o.ids))]
}

// send moves the records to the part's output.
func (o *outbox) send(p *part, tx *task.Tx) {
	if o.Len() > 0 {
		for _, a := range store.Route(p.Output, p.OutputPartitions, o.Records, o.ids) {
			tx.Append(a, nil)
		}
	}
	*o = outbox{}
}
