// Package registry keeps the schemas of AVRO, JSON_SR and PROTOBUF records. Its
// model is that of Confluent's Schema Registry: a schema has one id wherever it
// is used, and a subject is a list of versions, each of which is a schema.
package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrNotFound = errors.New("not in the schema registry")
	// ErrUnavailable says nothing of the data or the request: try again later.
	ErrUnavailable = errors.New("the schema registry is unavailable")
)

// Outage returns the first of the faults that is ErrUnavailable, and so not its row's own.
func Outage(faults []column.Fault) error {
	for _, f := range faults {
		if errors.Is(f.Err, ErrUnavailable) {
			return f.Err
		}
	}
	return nil
}

// Language is what a schema is written in.
type Language string

// The languages, by Confluent's names.
const (
	Avro     Language = "AVRO"
	JSON     Language = "JSON"
	Protobuf Language = "PROTOBUF"
)

// Latest stands for a subject's newest version. The others count from 1.
const Latest = -1

// MaxSchemaBytes limits the text of one schema.
const MaxSchemaBytes = 4 << 20

// Schema is the text of a schema, with what it imports.
type Schema struct {
	ID         int         `json:"id"`
	Language   Language    `json:"language"`
	Text       string      `json:"text"`
	References []Reference `json:"references,omitzero"`
}

// Reference says where to find what a schema imports under Name.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Same reports whether two schemas are equal but for their ids.
func (s Schema) Same(other Schema) bool {
	return s.Language == other.Language && s.Text == other.Text && slices.Equal(s.References, other.References)
}

// Registry is safe for concurrent use. What an id or a version's number stands
// for never changes or goes away, so callers may keep what they have found.
type Registry interface {
	// ByID returns a schema, or ErrNotFound.
	ByID(ctx context.Context, id int) (Schema, error)
	// Version returns a version of a subject, or ErrNotFound.
	Version(ctx context.Context, subject string, version int) (Schema, error)
	// Lookup returns the id of a schema that is a version of the subject, or ErrNotFound.
	Lookup(ctx context.Context, subject string, s Schema) (id int, err error)
	// Register durably makes s the subject's next version, unless it is a version
	// already, and returns its id. If s.ID is set, that is the id, or it fails.
	Register(ctx context.Context, subject string, s Schema) (id int, err error)
	// Retire durably makes a subject start afresh: Latest, Lookup and Register no
	// longer see its versions so far. Records and references that name them stay
	// readable.
	Retire(ctx context.Context, subject string) error
}

// Paired is a store whose records name the schemas of a registry that is not in it.
type Paired interface {
	store.Store
	Registry() Registry
}

// Of returns the registry whose schemas a store's records name.
func Of(s store.Store) Registry {
	if paired, ok := s.(Paired); ok {
		return paired.Registry()
	}
	return InStore(s)
}

// Subject names the subject of a topic's keys or values.
func Subject(topic string, key bool) string {
	if key {
		return topic + "-key"
	}
	return topic + "-value"
}
