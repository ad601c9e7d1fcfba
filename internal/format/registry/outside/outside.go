// Package outside is a registry.Registry on a server with the REST API of Confluent's
// Schema Registry.
//
// Only the server's own word that something is not there counts as registry.ErrNotFound.
// Every other failure, a refusal too, is registry.ErrUnavailable: it says nothing of a
// record, so a task waits until it is put right, and rejects nothing.
package outside

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/headwater-stream/headwater/internal/format/registry"
	"github.com/headwater-stream/headwater/internal/store"
)

const (
	requestTimeout = 10 * time.Second
	// maxReplyBytes leaves room for the largest schema, quoted as JSON.
	maxReplyBytes = 4 * registry.MaxSchemaBytes
)

// Config says how to reach a server. Only URL is required.
type Config struct {
	// URL starts with http:// or https://, and holds no credentials.
	URL string
	// User and Password sign in with HTTP's basic scheme, or else Token as a bearer's.
	User, Password, Token string
	// TLS replaces the defaults for an https:// URL.
	TLS *tls.Config
}

// Registry takes the place of the one in a store.
type Registry struct {
	client    *sr.Client
	transport *http.Transport
	url       string
	store     store.Store
	displaced atomic.Bool
}

var _ registry.Registry = (*Registry)(nil)

// New touches neither the server nor the store until the registry is used.
func New(c Config, s store.Store) (*Registry, error) {
	// The text is not shown, since it may have a password in it.
	switch u, err := url.Parse(c.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || strings.Contains(u.Host, ","):
		return nil, errors.New("the schema registry needs one http:// or https:// URL without credentials or a query, such as http://localhost:8081")
	case u.Scheme == "http" && c.TLS != nil:
		return nil, errors.New("the schema registry has settings for TLS, so its URL must start with https://")
	case c.Token != "" && c.User+c.Password != "":
		return nil, errors.New("the schema registry takes a token, or a user and a password, but not both")
	}
	r := &Registry{url: c.URL, store: s, transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.TLS, IdleConnTimeout: time.Minute}}
	client := &http.Client{Transport: bounded{r.transport}, Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	options := []sr.ClientOpt{sr.URLs(c.URL), sr.HTTPClient(client), sr.UserAgent("headwater"), sr.BearerToken(c.Token)}
	if c.User+c.Password != "" {
		options = append(options, sr.BasicAuth(c.User, c.Password))
	}
	var err error
	r.client, err = sr.NewClient(options...)
	return r, err
}

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	}
	return resp, err
}

// Close drops the idle connections.
func (r *Registry) Close() { r.transport.CloseIdleConnections() }

// failure is registry.ErrUnavailable in words of its own.
type failure struct{ error }

func (failure) Is(target error) bool { return target == registry.ErrUnavailable }

func (r *Registry) failf(format string, args ...any) error {
	return failure{fmt.Errorf("the schema registry at "+strings.ReplaceAll(r.url, "%", "%%")+" "+format, args...)}
}

// ask makes a request about something, once the store knows that its own registry is out of use.
func ask[T any](ctx context.Context, r *Registry, about string, request func() (T, error)) (answer T, err error) {
	if !r.displaced.Load() {
		if err := registry.Displace(ctx, r.store); err != nil {
			return answer, err
		}
		r.displaced.Store(true)
	}
	if answer, err = request(); err == nil {
		return answer, nil
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return answer, r.failf("cannot be reached: %w", failed.Err)
	}
	reply, ok := errors.AsType[*sr.ResponseError](err)
	switch {
	case !ok:
		return answer, r.failf("gave no usable answer about %s: %w", about, err)
	case slices.Contains([]*sr.Error{sr.ErrSubjectNotFound, sr.ErrVersionNotFound, sr.ErrSchemaNotFound, sr.ErrSubjectSoftDeleted}, reply.SchemaError()):
		return answer, fmt.Errorf("%s is %w", about, registry.ErrNotFound)
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return answer, r.failf("refused access to %s (%d): check the credentials, and their permissions", about, reply.StatusCode)
	case reply.StatusCode < http.StatusBadRequest || reply.StatusCode == http.StatusNotFound:
		return answer, r.failf("answered %d about %s: check its URL", reply.StatusCode, about)
	}
	return answer, r.failf("answered %d about %s: %.500q", reply.StatusCode, about, reply.Message)
}

var types = map[registry.Language]sr.SchemaType{registry.Avro: sr.TypeAvro, registry.JSON: sr.TypeJSON, registry.Protobuf: sr.TypeProtobuf}

func toServer(s registry.Schema) sr.Schema {
	schema := sr.Schema{Schema: s.Text, Type: types[s.Language]}
	for _, ref := range s.References {
		schema.References = append(schema.References, sr.SchemaReference(ref))
	}
	return schema
}

// fromServer takes what a request has returned.
func (r *Registry) fromServer(s sr.SubjectSchema, err error) (registry.Schema, error) {
	if err == nil && (s.ID <= 0 || s.Schema.Schema == "") {
		err = r.failf("answered without a schema or its id: check its URL")
	}
	if err != nil {
		return registry.Schema{}, err
	}
	schema := registry.Schema{ID: s.ID, Language: registry.Language(s.Type.String()), Text: s.Schema.Schema}
	for _, ref := range s.References {
		schema.References = append(schema.References, registry.Reference(ref))
	}
	return schema, nil
}

// ByID implements registry.Registry.
func (r *Registry) ByID(ctx context.Context, id int) (registry.Schema, error) {
	about := fmt.Sprint("schema ", id)
	// Any bytes may stand where a record's id should, and a server's ids are Java's ints.
	if id <= 0 || id != int(int32(id)) {
		return registry.Schema{}, fmt.Errorf("%s is %w", about, registry.ErrNotFound)
	}
	s, err := ask(ctx, r, about, func() (sr.Schema, error) { return r.client.SchemaByID(ctx, id) })
	return r.fromServer(sr.SubjectSchema{ID: id, Schema: s}, err)
}

// Version implements registry.Registry.
func (r *Registry) Version(ctx context.Context, subject string, version int) (registry.Schema, error) {
	about, params := "subject "+subject, ctx
	if version != registry.Latest {
		about, params = fmt.Sprintf("version %d of %s", version, about), sr.WithParams(ctx, sr.ShowDeleted)
	}
	return r.fromServer(ask(ctx, r, about, func() (sr.SubjectSchema, error) { return r.client.SchemaByVersion(params, subject, version) }))
}

// Lookup implements registry.Registry.
func (r *Registry) Lookup(ctx context.Context, subject string, s registry.Schema) (int, error) {
	about := "this schema of subject " + subject
	if s.ID == 0 {
		found, err := r.fromServer(ask(ctx, r, about, func() (sr.SubjectSchema, error) { return r.client.LookupSchema(ctx, subject, toServer(s)) }))
		return found.ID, err
	}
	// Its text alone would not find a schema that has metadata or rules.
	uses, err := ask(ctx, r, about, func() ([]sr.SubjectVersion, error) { return r.client.SchemaVersionsByID(ctx, s.ID) })
	if err == nil && !slices.ContainsFunc(uses, func(use sr.SubjectVersion) bool { return use.Subject == subject }) {
		err = fmt.Errorf("%s is %w", about, registry.ErrNotFound)
	}
	return s.ID, err
}

// Register implements registry.Registry. The server also applies its own rule of compatibility.
func (r *Registry) Register(ctx context.Context, subject string, s registry.Schema) (int, error) {
	// A user who may only read can so use what is registered.
	if id, err := r.Lookup(ctx, subject, s); !errors.Is(err, registry.ErrNotFound) {
		return id, err
	}
	// A server takes an id only while it imports, but gives an equal schema the one that it has.
	id, err := ask(ctx, r, "the new schema of subject "+subject, func() (int, error) { return r.client.RegisterSchema(ctx, subject, toServer(s), -1, -1) })
	switch {
	case errors.Is(err, registry.ErrNotFound):
		return 0, r.failf("lacks something that the new schema of subject %s refers to", subject)
	case err == nil && id <= 0:
		return 0, r.failf("gave the new schema of subject %s no id: check its URL", subject)
	case err == nil && s.ID != 0 && id != s.ID:
		return 0, r.failf("gave schema %d the id %d in subject %s: name that id", s.ID, id, subject)
	}
	return id, err
}

// Retire implements registry.Registry, as a soft deletion.
func (r *Registry) Retire(ctx context.Context, subject string) error {
	// A topic without schemas needs no right to delete.
	_, err := r.Version(ctx, subject, registry.Latest)
	if err == nil {
		_, err = ask(ctx, r, "subject "+subject, func() ([]int, error) { return r.client.DeleteSubject(ctx, subject, sr.SoftDelete) })
	}
	if errors.Is(err, registry.ErrNotFound) {
		return nil
	}
	return err
}
