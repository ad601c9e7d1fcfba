package source

// A listing is a walk whose next page a program chooses. Its records have no ids, so its
// place alone keeps them from being stored twice:
//   - A page of up to wholePageBytes is one Leaf, whose place is the next page.
//   - A larger one is several. Their place counts and hashes the records so far, so that
//     reading resumes after those very records or not at all.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

const wholePageBytes = 16 << 20

// Listing is pages that follow each other as a program says.
type Listing struct {
	Properties []Property // With the first page's uri.
	Dir        string     // Where a relative path starts.
	Env        func(string) (string, bool)
	Caller     Caller
	// Next returns the address of the page after one, or "" if that is the last.
	Next       func(PageInfo) (string, error)
	Connectors []Connector
	Logger     *slog.Logger
	Waiter     Waiter
}

// PageInfo describes a page of a Listing that has been read.
type PageInfo struct {
	URI     string
	Number  int
	Records int64
	Total   int64
	Header  http.Header
	Link    string
	Body    []byte
}

// Leaf is records of a Listing, with the place that follows them. They are valid until the
// function that gets them returns.
type Leaf struct {
	Batches []Batch // With Values and Position.
	Rejects []task.Reject
	Place   []byte // JSON, without secrets.
}

type listingPlace struct {
	First  string  `json:"first"` // A hash of the first page's address, without secrets.
	Done   bool    `json:"done,omitzero"`
	URI    []piece `json:"uri,omitzero"` // Of the page to read, after the first.
	Pages  int     `json:"pages,omitzero"`
	Total  int64   `json:"total,omitzero"`
	Layout string  `json:"layout,omitzero"`
	// Within a large page: how many records and rejects are stored, and the records' hash.
	Records int    `json:"records,omitzero"`
	Rejects int    `json:"rejects,omitzero"`
	Sum     uint64 `json:"sum,omitzero"`
}

// lister is one run of a Listing.
type lister struct {
	*Listing
	*job
	walker *walker // Over HTTP.
	bucket *bucket
	place  listingPlace
	guard  loopGuard
	emit   func(Leaf) error
}

// listingProperties are those that say how to fetch a page and find its records.
var listingProperties = slices.Concat(inputProperties.Names(), bucketProperties.Names(), oauthProperties.Names(), tlsProperties.Names(),
	[]string{"uri", "method", "body", "fail_if", "rate_limit", "timeout", "bearer_token", "basic_user", "basic_password", headerPrefix + "Name"})

func (l *Listing) config() (*Config, error) {
	for _, p := range l.Properties {
		if spec, known := Properties.find(p.Name); known && !slices.Contains(listingProperties, spec.Name) {
			return nil, &PropertyError{p.Name, errors.New("it does not apply to a paged source, which NextURI and HasNext steer")}
		}
	}
	cfg, err := Parse(l.Properties, l.Dir, l.Env)
	switch {
	case err != nil:
		return nil, err
	case cfg.transport&(overHTTP|fromFiles|fromBucket) == 0 || cfg.pattern != nil || cfg.uses("page") || cfg.uses("offset"):
		return nil, errors.New("the URI must name one page, file or object, with no pattern or placeholder: NextURI gives the others")
	case cfg.tls != nil && l.Caller.Client != nil:
		return nil, errors.New("the tls properties do not apply to a Client of your own: configure its transport")
	}
	return cfg, nil
}

// Read emits what follows a place, which is nil at the start, and returns nil after the last page.
func (l *Listing) Read(ctx context.Context, place []byte, emit func(Leaf) error) error {
	cfg, err := l.config()
	if err != nil {
		return task.Permanent(err)
	}
	shared := NewShared(l.Connectors...)
	defer shared.Close()
	r := &lister{Listing: l, emit: emit, job: &job{cfg: cfg, shared: shared, target: Target{Row: column.Struct(), Logger: l.Logger},
		decoder: newDecoder(column.Struct(), json.Options{}, nil, nil, nil)}}
	uri := cfg.files
	switch cfg.transport {
	case overHTTP:
		if r.walker, err = newWalker(r.job); err != nil {
			return err
		}
		defer r.walker.Close()
		uri, r.walker.client.own = cfg.uri, &l.Caller
	case fromBucket:
		if r.bucket, err = shared.openBucket(ctx, cfg); err != nil {
			return err
		}
		defer r.bucket.close()
		uri = r.bucket.uri(cfg.keys)
	}
	if uri, err = r.resume(ctx, uri, place); err != nil {
		return err
	}
	for !r.place.Done && err == nil {
		if uri, err = r.page(ctx, uri); err == nil {
			err = context.Cause(ctx)
		}
	}
	return err
}

// resume loads a place, and returns the address of its page.
func (r *lister) resume(ctx context.Context, first string, saved []byte) (string, error) {
	// A variable may hold a rotated secret, so only its name counts.
	identity := fmt.Sprintf("%x", store.NewID([]byte(r.cfg.secrets.redactURL(first))))
	if r.place.First = identity; saved != nil {
		r.place.First = ""
		if err := decodeState(append([]byte{stateVersion}, saved...), &r.place); err != nil {
			return "", err
		}
	}
	switch {
	case r.place.First != identity:
		return "", task.Permanent(errors.New("its saved place is that of another source or URI: give the task another name, or reset it"))
	case r.place.Pages == 0 || r.place.Done:
		return first, nil
	}
	r.guard.visit(first)
	uri, ok := r.cfg.secrets.unseal(r.place.URI)
	if !ok && r.Caller.NewRequest != nil && r.walker != nil {
		// The secrets that are missing may be those of the caller's requests.
		if _, err := r.Caller.request(ctx, &r.cfg.secrets, first); err != nil {
			return "", r.walker.client.explain(err)
		}
		uri, ok = r.cfg.secrets.unseal(r.place.URI)
	}
	if !ok {
		return "", task.Permanent(errors.New("the address of its next page needs a credential or a variable that is no longer given: give it again, or reset the task"))
	}
	return uri, nil
}

// page emits a page, and returns the address of the next.
func (r *lister) page(ctx context.Context, uri string) (next string, err error) {
	name := r.cfg.secrets.redactURL(uri)
	if r.guard.visit(uri) {
		return "", task.Permanent(fmt.Errorf("paging leads back to %s, which was read before: check NextURI and HasNext", name))
	}
	c := &cutter{lister: r, sum: xxh3.New(), resumes: r.place, info: PageInfo{URI: uri, Number: r.place.Pages + 1}}
	if err := r.fetch(ctx, name, c); err != nil {
		return "", cmp.Or(c.stopped, fmt.Errorf("%s: %w", name, err))
	}
	if c.records < c.resumes.Records {
		return "", fmt.Errorf("%s: %w", name, errPageChanged)
	}
	c.info.Records = int64(c.records + c.rejects)
	c.info.Total = r.place.Total + c.info.Records
	if next, err = r.Next(c.info); err != nil {
		return "", err
	}
	if next != "" {
		var digest store.ID
		if c.records > 0 {
			digest = c.sum.Sum128().Bytes()
		}
		if r.guard.repeats(digest) {
			return "", task.Permanent(fmt.Errorf("%s has the same records as the %d pages before it: check NextURI and HasNext", name, maxRepeats))
		}
		if next, err = r.follow(c, next); err != nil {
			return "", task.Permanent(fmt.Errorf("the page after %s: %w", name, err))
		}
	}
	r.place = listingPlace{First: r.place.First, Done: next == "", URI: r.cfg.secrets.seal(next), Pages: c.info.Number, Total: c.info.Total, Layout: r.place.Layout}
	return next, c.send(r.place)
}

// follow checks an address that may have come from a server, and makes it absolute.
func (r *lister) follow(c *cutter, next string) (string, error) {
	switch {
	case r.bucket != nil && !strings.HasPrefix(next, r.bucket.uri("")):
		return "", errors.New("it is not in the same bucket")
	case r.bucket != nil:
		return next, nil
	case r.walker == nil && scheme.MatchString(next):
		return "", errors.New("it is not the path of a file, as the first page is")
	case r.walker == nil:
		return next, nil
	}
	link, err := reply{url: c.url}.resolve(next)
	if err != nil {
		return "", err
	}
	u, _ := url.Parse(link) // It was just printed from a URL.
	if (r.Caller.Client != nil || r.Caller.NewRequest != nil) && !r.walker.client.trusts(u) {
		return "", fmt.Errorf("refusing to take your Client or request, and any credentials in them, to %s, which is not the origin of the URI", r.cfg.secrets.redact(originOf(u)))
	}
	// A fragment is never sent, so it can carry a cursor to NewRequest.
	if _, fragment, found := strings.Cut(next, "#"); found {
		link += "#" + fragment
	}
	return link, nil
}

var errPageChanged = task.Permanent(errors.New("it has changed since a part of it was loaded, so there is no telling which records are new: put it back, or reset the task"))

// cutter makes leaves of the batches of one page.
type cutter struct {
	*lister
	info    PageInfo
	url     *url.URL // After any redirect.
	resumes listingPlace

	records, rejects int
	sum              *xxh3.Hasher
	leaf             Leaf
	buffers          [][]byte // Those that the leaf uses.
	bytes, sent      int      // Of the page.
	stopped          error    // What emit returned.
}

// add takes the page's next batch, and the buffer that holds it, if there is one.
func (c *cutter) add(found *records, buffer []byte) error {
	if c.bytes > wholePageBytes && c.bytes > c.sent && c.records >= c.resumes.Records {
		within := c.place
		within.Records, within.Rejects, within.Sum = c.records, max(c.rejects, c.resumes.Rejects), c.sum.Sum64()
		if c.stopped = c.send(within); c.stopped != nil {
			return c.stopped
		}
	}
	values, stored := found.Values, min(max(c.resumes.Records-c.records, 0), found.Values.Len)
	for i := range values.Len {
		_, _ = c.sum.Write(values.Bytes(i)) // A hash takes any bytes.
		if c.records++; c.records == c.resumes.Records && c.sum.Sum64() != c.resumes.Sum {
			return errPageChanged
		}
		c.bytes += len(values.Bytes(i))
	}
	for _, reject := range found.rejects {
		if c.rejects++; c.rejects > c.resumes.Rejects {
			reject.ID = store.ID{}
			c.leaf.Rejects, c.bytes = append(c.leaf.Rejects, reject), c.bytes+len(reject.Record)+len(reject.Reason)
		}
	}
	if stored < values.Len {
		position := func(row int) string { return found.Position(stored + row) }
		c.leaf.Batches = append(c.leaf.Batches, Batch{Values: values.Slice(stored, values.Len), Position: position})
		c.buffers = append(c.buffers, buffer)
	}
	return nil
}

func (c *cutter) send(place listingPlace) error {
	c.leaf.Place = encodeState(place)[1:] // Whoever saves it gives it a version.
	err := c.emit(c.leaf)
	for _, buffer := range c.buffers {
		c.job.buffers.put(buffer)
	}
	c.leaf, c.buffers, c.sent = Leaf{}, nil, c.bytes
	return err
}
