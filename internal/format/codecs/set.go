package codecs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format"
	"github.com/headwater-stream/headwater/internal/format/delimited"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/format/kafka"
	"github.com/headwater-stream/headwater/internal/format/protobuf"
	"github.com/headwater-stream/headwater/internal/format/registry"
	"github.com/headwater-stream/headwater/internal/store"
)

// ErrUnavailable marks an error, or a fault of Decode or Encode, that comes from
// the registry and not from the data. Try the batch again, and reject nothing.
var ErrUnavailable = registry.ErrUnavailable

// Set is the formats with their schema registry. It is safe for concurrent use.
type Set struct {
	registry registry.Registry
	byID     sync.Map // The *Schema of each id that a record has named.
}

// New returns the formats, with the schema registry of s. It does not touch s.
func New(s store.Store) *Set { return &Set{registry: registry.Of(s)} }

// Registry returns the schema registry.
func (s *Set) Registry() registry.Registry { return s.registry }

// Draft returns a Set whose registrations stay in memory until its Commit.
// Before then its codecs write provisional schema ids, so what they encode can
// be checked but must not be stored.
func (s *Set) Draft() *Set { return &Set{registry: registry.NewDraft(s.registry)} }

// Commit stores a draft's registrations. Any other Set has none waiting.
func (s *Set) Commit(ctx context.Context) error {
	if draft, ok := s.registry.(*registry.Draft); ok {
		return draft.Commit(ctx)
	}
	return nil
}

// Retire frees a topic from the schemas that it has had, for when its records go.
func (s *Set) Retire(ctx context.Context, topic string) error {
	return errors.Join(s.registry.Retire(ctx, registry.Subject(topic, true)), s.registry.Retire(ctx, registry.Subject(topic, false)))
}

// Check reports whether the format can carry the columns, and whether they
// agree with what is registered. It changes nothing.
func (s *Set) Check(ctx context.Context, u Use) error { return s.Draft().Register(ctx, u) }

// Register is Check, and then registers the schema, if the format has one.
func (s *Set) Register(ctx context.Context, u Use) error {
	codec, err := s.Codec(ctx, u)
	if c, ok := codec.(*registered); ok {
		return c.register(ctx)
	}
	return err
}

// Codec returns the codec for rows of type u.Row. It outlives ctx.
func (s *Set) Codec(ctx context.Context, u Use) (format.Codec, error) {
	if f, found := holding(u.Row, isMap); u.Key && found {
		return nil, refuse(sided(true, formatProperty), "a key cannot hold a MAP, since equal maps may be written as different bytes, and %s is %s", column.QuoteName(f.Name), f.Type)
	}
	codec, err := s.codec(ctx, u)
	if err != nil && !errors.Is(err, ErrUnavailable) && !errors.As(err, new(*PropertyError)) {
		err = refuse(sided(u.Key, formatProperty), "the %s format %s cannot carry these columns: %w", part(u.Key), u.Name, err)
	}
	if err != nil {
		return nil, err
	}
	return codec, nil
}

func (s *Set) codec(ctx context.Context, u Use) (format.Codec, error) {
	u.JSON.Unwrapped = u.unwrapped()
	if _, ok := formats[u.Name]; !ok {
		return nil, errors.New("there is no such format")
	}
	switch {
	case len(u.Row.Fields) == 0 && (u.Key || u.Name != JSON):
		return noColumns{u.Row}, nil
	case u.Name == None:
		return nil, fmt.Errorf("it is only for a %s with no columns, and there is %s", part(u.Key), column.QuoteName(u.Row.Fields[0].Name))
	case u.Name == Kafka:
		return kafka.NewCodec(u.Row)
	case u.Name == Delimited:
		delimiter, err := delimited.ParseDelimiter(cmp.Or(u.Properties[delimiterKey], ","))
		if err != nil {
			return nil, err
		}
		return delimited.NewCodec(u.Row, delimiter)
	}
	if f, found := holding(u.Row, func(t *column.Type) bool { return isMap(t) && t.Key.Kind != column.KindString }); found {
		return nil, fmt.Errorf("the keys of its maps are STRINGs, and %s is %s", column.QuoteName(f.Name), f.Type)
	}
	if u.Name == JSON {
		return json.NewCodec(u.Row, u.JSON), nil
	}
	if f, found := holding(u.Row, func(t *column.Type) bool { return t.Kind == column.KindNull }); found {
		return nil, fmt.Errorf("a schema needs the type of %s: CAST its NULL", column.QuoteName(f.Name))
	}
	if u.Name == ProtobufNoSR {
		return protobuf.NewBareCodec(u.Row, u.nullable())
	}
	return s.registeredCodec(ctx, u)
}

func isMap(t *column.Type) bool { return t.Kind == column.KindMap }

// holding returns the first column whose type holds one that matches.
func holding(row *column.Type, match func(*column.Type) bool) (column.Field, bool) {
	for _, f := range row.Fields {
		if holds(f.Type, match) {
			return f, true
		}
	}
	return column.Field{}, false
}

// holds reports whether t, or any type within it, matches.
func holds(t *column.Type, match func(*column.Type) bool) bool {
	return t != nil && (match(t) || holds(t.Key, match) || holds(t.Elem, match) ||
		slices.ContainsFunc(t.Fields, func(f column.Field) bool { return holds(f.Type, match) }))
}

// noColumns ignores what it reads, and writes NULL.
type noColumns struct{ row *column.Type }

func (c noColumns) Decode(data *column.Vector, _ *column.Projection) (*column.Vector, []column.Fault) {
	return &column.Vector{Type: c.row, Len: data.Len, Nulls: slices.Clone(data.Nulls)}, nil
}

func (noColumns) Encode(rows *column.Vector) (*column.Vector, []column.Fault) {
	return column.AllNull(column.Bytes, rows.Len), nil
}
