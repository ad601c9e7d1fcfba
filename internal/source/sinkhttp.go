package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/task"
)

var httpSinkProperties = Specs{
	{Name: "batch_size", only: overHTTP, set: (*Config).setBatchSize,
		Help: "The most rows in a request. Without it, each row has its own."},
	{Name: "max_in_flight", Default: "8", only: overHTTP, set: (*Config).setMaxInFlight,
		Help: "The most requests that are under way at once."},
}

const (
	maxBatchRows = 10_000
	maxInFlight  = 64

	// RowName and RowsName are the placeholders for the whole of a row and of a batch.
	RowName  = "row"
	RowsName = "rows"

	idempotencyKey = "Idempotency-Key"
)

// HTTPSink is how a sink makes requests.
type HTTPSink struct {
	BatchRows int // Zero gives each row a request.
	InFlight  int // Zero if it was not given.
	// Lines says that a batch is JSON lines, and no array.
	Lines bool
	// Placeholders lists the names in braces in the uri, the headers and the body.
	Placeholders []string
	// Pace is the average time between requests that rate_limit allows, or zero.
	Pace time.Duration
}

// HTTPSink reports whether a sink makes requests, and how.
func (c *Config) HTTPSink() (HTTPSink, bool) {
	h := c.httpSink
	h.Lines, h.Placeholders = linesType.MatchString(c.header.Get("Content-Type")), c.used
	h.Pace = c.rateLimit.period / time.Duration(max(1, c.rateLimit.requests))
	return h, c.transport == overHTTP
}

func parseCount(value string, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%q is no number from 1 to %d", value, most)
	}
	return n, nil
}

func (c *Config) setBatchSize(_, value string) (err error) {
	c.httpSink.BatchRows, err = parseCount(value, maxBatchRows)
	return err
}

func (c *Config) setMaxInFlight(_, value string) (err error) {
	c.httpSink.InFlight, err = parseCount(value, maxInFlight)
	return err
}

// checkHTTPSink gives the request its defaults. Its placeholders are checked with the input.
func (c *Config) checkHTTPSink() (name string, err error) {
	if kind := c.header.Get("Content-Type"); c.body == "" && c.method != http.MethodGet {
		if kind != "" && !strings.Contains(strings.ToLower(kind), "json") {
			return "body", errors.New("it is needed, since the Content-Type is not one of JSON")
		}
		if c.body = "{" + RowName + "}"; c.httpSink.BatchRows > 0 {
			c.body = "{" + RowsName + "}"
		}
	}
	if name, err := c.checkRequest(); err != nil {
		return name, err
	}
	c.hidePath()
	trial := fillers{}
	for _, name := range c.used {
		trial[name] = textFiller("1")
	}
	return c.checkFilled(trial)
}

// plainWord matches a part of a URL that is too short or too simple for a token.
var plainWord = regexp.MustCompile(`^(?:.{0,7}|[A-Za-z][a-z_-]{0,18})$`)

// hidePath makes secrets of the uri's path and of the tokens in it or its query. They are
// often a webhook's only credential, and servers repeat them, as in "Cannot POST /hooks/…".
func (c *Config) hidePath() {
	if len(c.home.Path) > shortSecret {
		c.secrets.add("uri.path", c.home.Path, false)
	}
	parts := strings.Split(c.home.Path, "/")
	for _, values := range c.home.Query() {
		parts = append(parts, values...)
	}
	for _, part := range parts {
		if !plainWord.MatchString(part) && len(placeholders(part)) == 0 {
			c.secrets.add("uri.path", part, false)
		}
	}
}

// PlaceholderError blames the property that has a placeholder.
func (c *Config) PlaceholderError(name, cause string) error {
	property := "body"
	for header, values := range c.header {
		if slices.Contains(placeholders(values[0]), name) {
			property = headerPrefix + strings.ToLower(header)
		}
	}
	if slices.Contains(placeholders(c.uri), name) {
		property = "uri"
	}
	return &PropertyError{property, errors.New(c.secrets.redact("{" + name + "} " + cause))}
}

// Endpoint makes a sink's requests. It is safe for concurrent use.
type Endpoint struct {
	client  *client
	buffers buffers
}

// OpenEndpoint returns an endpoint to close.
func (s *Shared) OpenEndpoint(cfg *Config) (e *Endpoint, err error) {
	e = &Endpoint{}
	e.client, err = newClient(cfg, s, &e.buffers)
	return e, err
}

// Close gives up the endpoint's share of its quota.
func (e *Endpoint) Close() { e.client.close() }

// Refusal says that a request will never be taken, because of the values in it.
type Refusal struct {
	Status int // Zero if it could not be made.
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// aboutValues lists the answers that blame one request, and not the sink's properties.
var aboutValues = []int{
	http.StatusBadRequest, http.StatusConflict, http.StatusPreconditionFailed, http.StatusRequestEntityTooLarge,
	http.StatusRequestURITooLong, http.StatusUnprocessableEntity, http.StatusRequestHeaderFieldsTooLarge,
}

// Send makes a request with a JSON value for each of HTTPSink.Placeholders, and waits
// for as long as the API says to. Its error may be a *Refusal.
func (e *Endpoint) Send(ctx context.Context, w Waiter, key string, values [][]byte) error {
	cfg := e.client.cfg
	f := make(fillers, len(values))
	for i, name := range cfg.used {
		if name == RowsName && cfg.httpSink.BatchRows > 0 {
			f[name] = filler{text: string(values[i]), present: true, bare: true}
		} else {
			f[name] = jsonFiller(values[i])
		}
	}
	req, err := cfg.fill(f)
	if fault, ok := errors.AsType[*PropertyError](err); ok {
		if absent, ok := errors.AsType[absentError](err); ok {
			fault.Err = fmt.Errorf("{%s} is NULL, and only part of a value: give it one with COALESCE", absent.name)
		}
		return &Refusal{Reason: cfg.secrets.redact(fault.Error())}
	}
	if req.header == nil {
		req.header = http.Header{}
	}
	req.header[idempotencyKey] = []string{cmp.Or(req.header.Get(idempotencyKey), key)}
	r, err := e.client.do(ctx, w, req)
	if r != nil {
		e.buffers.put(r.body)
	}
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*statusError](err); ok && slices.Contains(aboutValues, answer.status) {
		return &Refusal{answer.status, e.client.answered(answer.status, answer.body)}
	}
	// The path of a webhook is often its secret.
	return fmt.Errorf("%s: %w", cfg.secrets.redact(cfg.home.Scheme+"://"+cfg.home.Host), err)
}

// checkSinkRedirect refuses a redirect that would lose a sink's rows, or take them elsewhere.
func (c *client) checkSinkRedirect(next *http.Request) error {
	switch {
	case !c.trusts(next.URL):
		return task.Permanent(fmt.Errorf("it redirects to %s, which is not the origin of the uri: put that one in the uri if you trust it", originOf(next.URL)))
	case next.Method != c.cfg.method:
		return task.Permanent(fmt.Errorf("it redirects with %d, which would turn the %s into a GET without its rows: put the final address in the uri",
			next.Response.StatusCode, c.cfg.method))
	}
	return nil
}
