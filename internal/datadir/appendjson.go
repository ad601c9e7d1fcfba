package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/format/codecs"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// Input is what an append stores.
type Input struct {
	Records store.Records
	IDs     []store.ID // May be nil.
	Rejects []task.Reject
	// Whole refuses all of the records if one is unfit, rather than list that in REJECTS.
	Whole bool
}

// AppendJSON is Append for values that are JSON and keys that are text. If a stream or
// table reads the topic, keys are stored as it would store them, and nothing is stored in
// a form that it cannot read. unfit is what that added to the rejects.
func (d *Dir) AppendJSON(ctx context.Context, name string, in Input) (tally store.Tally, unfit []task.Reject, err error) {
	tally, err = d.append(ctx, name, in, func(ctx context.Context, l *link, topic string) (Input, error) {
		cat, err := l.service.Definitions(ctx)
		if err != nil {
			return in, err
		}
		fitted, err := in.fit(ctx, codecs.New(l.store), cat, name, topic)
		unfit = fitted.Rejects[len(in.Rejects):]
		return fitted, err
	})
	return tally, unfit, err
}

// refusal is an engine.ErrRefused with a text of its own.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == engine.ErrRefused } //nolint:errorlint // errors.Is unwraps.

func (in Input) fit(ctx context.Context, formats *codecs.Set, cat *catalog.Catalog, name, topic string) (Input, error) {
	var other, keyed *catalog.Relation
	readable, keyless := false, false
	for _, r := range cat.RelationList() {
		switch {
		case r.Topic != topic:
		case r.ValueFormat.Name != codecs.JSON && !isText(r.ValueUse()):
			other = r
		default:
			readable, keyless = true, keyless || r.Kind != catalog.Table
			if len(r.Indexes(catalog.RoleKey)) > 0 && (keyed == nil || strings.EqualFold(r.Name, name)) {
				keyed = r
			}
		}
	}
	if other != nil && !readable {
		return in, refusal{fmt.Errorf("cannot append JSON to %s, since %s reads it as %s: use INSERT, or /inserts-stream", topic, other.Name, other.ValueFormat.Name)}
	}
	if keyed == nil {
		return in, nil
	}
	if in.Records.Keys == nil && !keyless {
		return in, refusal{fmt.Errorf("%s is a table, so its events need keys: give the path to its primary key, with --key or ?key=", keyed.Name)}
	}
	if in.Records.Keys == nil {
		return in, nil
	}
	keys, faults, err := encodeKeys(ctx, formats, keyed.KeyUse(), in.Records.Keys)
	if err != nil {
		return in, err
	}
	for i := range keys.Len {
		if !keyless && in.Records.Keys.IsNull(i) {
			faults = append(faults, column.Fault{Row: i, Err: errors.New("it is missing, and a table needs one")})
		}
	}
	in.Records.Keys = keys
	return in.without(faults, keyed.Name)
}

// isText reports whether a format stores text as it is.
func isText(u codecs.Use) bool {
	return u.Name == codecs.Kafka && len(u.Row.Fields) == 1 && (u.Row.Fields[0].Type.Kind == column.KindString || u.Row.Fields[0].Type.Kind == column.KindBytes)
}

// encodeKeys takes a scalar as its text, and anything else as its JSON.
func encodeKeys(ctx context.Context, formats *codecs.Set, use codecs.Use, texts *column.Vector) (*column.Vector, []column.Fault, error) {
	if isText(use) {
		return texts, nil, nil
	}
	codec, err := formats.Codec(ctx, use)
	if err != nil {
		return nil, nil, err
	}
	single := len(use.Row.Fields) == 1
	if t := use.Row.Fields[0].Type; single && t.Elem == nil && t.Kind != column.KindStruct {
		quoted := column.New(column.Bytes, texts.Len)
		for i := range texts.Len {
			if texts.IsNull(i) {
				quoted.AppendNull()
			} else {
				quoted.Data = json.AppendString(quoted.Data, texts.Bytes(i))
				quoted.EndBytes()
			}
		}
		texts = quoted
	}
	rows, faults := json.NewCodec(use.Row, json.Options{Unwrapped: single}).Decode(texts, nil)
	keys, more := codec.Encode(rows)
	if i := slices.IndexFunc(more, func(f column.Fault) bool { return errors.Is(f.Err, codecs.ErrUnavailable) }); i >= 0 {
		return nil, nil, more[i].Err
	}
	return keys, append(faults, more...), nil
}

// without moves the records whose keys are at fault to the rejects.
func (in Input) without(faults []column.Fault, relation string) (Input, error) {
	if len(faults) == 0 {
		return in, nil
	}
	why := make([]error, in.Records.Len())
	for _, f := range slices.Backward(faults) {
		why[f.Row] = f.Err
	}
	out := Input{Rejects: slices.Clone(in.Rejects)}
	var kept []int32
	for i, err := range why {
		switch {
		case err == nil:
			kept, out.Records.Times = append(kept, int32(i)), append(out.Records.Times, in.Records.Times[i])
			if in.IDs != nil {
				out.IDs = append(out.IDs, in.IDs[i])
			}
		case in.Whole:
			return in, refusal{fmt.Errorf("record %d: the key does not fit %s: %w", i+1, relation, err)}
		default:
			out.Rejects = append(out.Rejects, task.Reject{Position: relation, Reason: "the key does not fit: " + err.Error(), Record: in.Records.Values.Bytes(i)})
		}
	}
	out.Records.Keys, out.Records.Values = in.Records.Keys.Gather(kept), in.Records.Values.Gather(kept)
	return out, nil
}
