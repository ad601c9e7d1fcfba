package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/headwater-stream/headwater/internal/task"
)

const (
	maxPageBytes = 64 << 20 // Of a response, once it is decompressed.
	maxPageTime  = 15 * time.Minute
	maxRedirects = 10
	maxRefusals  = 10 // Answers in a row that say to wait.
	userAgent    = "Headwater"
)

// client makes the requests of one source or lookup. It obeys quotas, gives
// credentials only to the origin of the uri, and keeps secrets out of its errors.
// It is safe for concurrent use. Unless it says that it polls, it leaves part of
// the quota to those that do.
type client struct {
	downloads *job // If set, it takes replies in any format, and of any size.

	cfg     *Config
	shared  *Shared
	buffers *buffers
	home    *url.URL
	quota   *quota // The home's.
	grant   *grant // Nil without OAuth2.
	// These are the shared transport, unless there are tls properties.
	homeTransport, tokenTransport *http.Transport

	own *Caller // If set, it has a say in each request.

	lastSize atomic.Int64
}

// newClient returns a client to close after use.
func newClient(cfg *Config, shared *Shared, buffers *buffers) (c *client, err error) {
	c = &client{cfg: cfg, shared: shared, buffers: buffers, home: cfg.home,
		quota:         shared.quota(originOf(cfg.home), cfg.secrets.credentials()),
		homeTransport: shared.transport, tokenTransport: shared.transport}
	if cfg.oauth.tokenURI != "" {
		if c.grant, err = shared.grant(cfg.oauth); err != nil {
			return nil, err
		}
	}
	if cfg.tls != nil {
		c.homeTransport, c.tokenTransport = shared.transport.Clone(), shared.transport.Clone()
		c.homeTransport.TLSClientConfig, c.tokenTransport.TLSClientConfig = cfg.tls.Clone(), cfg.tls.Clone()
		if u, err := url.Parse(cfg.oauth.tokenURI); err != nil || !strings.EqualFold(u.Hostname(), cfg.home.Hostname()) {
			c.tokenTransport.TLSClientConfig.ServerName = ""
		}
	}
	c.polls(0, 0)
	return c, nil
}

// polls says that the client makes about this many requests at each interval.
func (c *client) polls(interval time.Duration, requests int) {
	c.quota.use(c, usage{c.cfg.rateLimit, interval, requests})
}

func (c *client) close() {
	if c.quota.use(c, usage{}); c.cfg.tls != nil {
		c.homeTransport.CloseIdleConnections()
		c.tokenTransport.CloseIdleConnections()
	}
}

// RoundTrip keeps the client certificate for the home.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.trusts(req.URL) {
		return c.homeTransport.RoundTrip(req)
	}
	return c.shared.transport.RoundTrip(req)
}

func originOf(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// trusts reports whether u is at the source's own origin, or its upgrade to https.
func (c *client) trusts(u *url.URL) bool {
	if u.Scheme == c.home.Scheme && u.Host == c.home.Host || originOf(u) == originOf(c.home) {
		return true
	}
	return u.Scheme == "https" && u.Port() == "" && c.home.Port() == "" && strings.EqualFold(u.Host, c.home.Host)
}

// dress sets all of a request's headers. That also drops the Referer of a
// redirect, which would carry the previous URL's query.
func (c *client) dress(req *http.Request, r request, token *oauth2.Token) error {
	req.URL.RawQuery = unsendable.ReplaceAllStringFunc(req.URL.RawQuery, escape)
	req.Header = http.Header{"User-Agent": {userAgent}, "Accept": {"application/json, */*;q=0.8"}}
	if r.etag != "" {
		req.Header.Set("If-None-Match", r.etag)
	}
	hasBody := req.Body != nil && req.Body != http.NoBody
	if !c.trusts(req.URL) {
		const refusing = "refusing to send %s to %s, which is not the origin of the uri"
		switch req.Host = ""; {
		case c.cfg.secrets.credentialIn(req.URL.String()):
			return task.Permanent(fmt.Errorf(refusing, "a credential", originOf(req.URL)))
		case hasBody:
			return task.Permanent(fmt.Errorf(refusing, "the body", originOf(req.URL)))
		}
		return nil
	}
	if hasBody {
		req.Header.Set("Content-Type", string(c.cfg.bodyKind))
	}
	maps.Copy(req.Header, c.cfg.header)
	maps.Copy(req.Header, r.header)
	if token != nil {
		req.Header.Set("Authorization", "Bearer "+token.AccessToken)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return nil
}

// response is an answer of 2xx or 304, read whole.
type response struct {
	status int
	took   time.Duration // Until its headers came.
	url    *url.URL      // After any redirect.
	header http.Header
	body   []byte // From the pool, decompressed, and in UTF-8.

	download *download // In place of the body.
}

// statusError is any other answer.
type statusError struct {
	status  int
	body    []byte // Its start, which may hold secrets.
	message string
}

func (e *statusError) Error() string { return e.message }

// Waiter sits out a quota for a client, as a task.Queue does. An error from Pause
// ends the request, and is returned as it is.
type Waiter interface {
	Pause(ctx context.Context, until time.Time, reason string) error
	SetQuota(left int64)
}

// do makes a request, and waits for as long as the API says to. An answer that is
// no success is a *statusError.
func (c *client) do(ctx context.Context, w Waiter, req request) (*response, error) {
	u, err := url.Parse(req.uri)
	if err != nil {
		return nil, task.Permanent(errors.New("that is not a valid URL"))
	}
	quota := c.quota
	if !c.trusts(u) {
		quota = c.shared.quota(originOf(u), nil)
	}
	// After a refusal the token is renewed, since not every server says when it expires.
	var token *oauth2.Token
	for refusals, renewed := cmp.Or(req.refusals, new(int)), false; ; {
		sent, ok := quota.take(c, time.Now())
		for ; !ok; sent, ok = quota.take(c, time.Now()) {
			if err := w.Pause(ctx, sent, "the API's rate limit"); err != nil {
				return nil, err
			}
		}
		var r *response
		if c.grant != nil {
			token, err = c.accessToken(ctx, token)
		}
		if err == nil {
			if r, err = c.exchange(ctx, req, token); err != nil {
				err = c.explain(err)
			}
		}
		if err != nil {
			quota.settle(limits{}, sent, time.Now())
			return nil, err
		}
		limits := readLimits(r.header)
		if quota.settle(limits, sent, time.Now()); limits.counted {
			w.SetQuota(limits.left)
		}
		switch wait, limited := refusal(r, limits, *refusals); {
		case limited && *refusals+1 < maxRefusals:
			*refusals++
			quota.hold(time.Now().Add(wait))
		case r.status == http.StatusUnauthorized && token != nil && !renewed:
			renewed = true
		case limited || r.status/100 != 2 && (r.status != http.StatusNotModified || req.etag == ""):
			return nil, c.refused(r, limited)
		case r.status == http.StatusNotModified || r.status == http.StatusNoContent && !c.cfg.failIf.inHeader(),
			r.download != nil && !c.cfg.failIf.inHeader(): // Its envelope is known once it is converted.
			return r, nil
		default:
			return r, c.checkFailIf(r.header, r.body)
		}
	}
}

// exchange makes one request, and reads its answer.
func (c *client) exchange(ctx context.Context, filled request, token *oauth2.Token) (*response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := cmp.Or(c.cfg.timeout, c.shared.stall)
	watchdog := time.AfterFunc(stall, func() { cancel(fmt.Errorf("the server sent nothing for %s: if it needs longer, set timeout", stall)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, c.cfg.method, filled.uri, strings.NewReader(filled.body))
	if err != nil {
		return nil, err
	}
	if err := c.dress(req, filled, token); err != nil {
		return nil, err
	}
	sender := &http.Client{Transport: c, Timeout: maxPageTime, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= maxRedirects {
			return task.Permanent(fmt.Errorf("it redirects more than %d times", maxRedirects))
		}
		if c.cfg.sink {
			if err := c.checkSinkRedirect(next); err != nil {
				return err
			}
		}
		return c.dress(next, filled, token)
	}}
	if c.own != nil {
		if req, err = c.own.adapt(c, sender, req); err != nil {
			return nil, err
		}
	}
	sent := time.Now()
	resp, err := sender.Do(req)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer resp.Body.Close()
	r := &response{status: resp.StatusCode, took: time.Since(sent), url: resp.Request.URL, header: resp.Header}
	if r.status/100 != 2 {
		r.body, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // The status says enough without it.
		return r, nil
	}
	size := int(min(resp.ContentLength, maxPageBytes))
	if size < 0 {
		size = int(c.lastSize.Load())
	}
	err = c.receive(r, req.URL.Path, watchedReader{resp.Body, watchdog, stall}, size)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the reply was cut short: the server or a proxy broke it off")
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return r, nil
}

type watchedReader struct {
	io.Reader
	watchdog *time.Timer
	stall    time.Duration
}

func (w watchedReader) Read(into []byte) (int, error) {
	w.watchdog.Reset(w.stall)
	return w.Reader.Read(into)
}

func (c *client) readAll(r io.Reader, expected int) (body []byte, err error) {
	// The spare room lets a read find the end without growing the buffer.
	for body = c.buffers.get(expected + 512); err == nil; {
		if len(body) == cap(body) {
			body = slices.Grow(body, min(len(body), maxPageBytes+1-len(body)))
		}
		if body, err = fill(r, body); len(body) > maxPageBytes {
			return body, errLargeReply
		}
	}
	return body, ignoreEOF(err)
}

func (c *client) unpack(packed []byte) ([]byte, error) {
	text, done, err := openEncoded(bytes.NewReader(packed), c.cfg.encoding)
	if err != nil {
		return nil, err
	}
	defer done()
	return c.readAll(text, len(packed))
}

// unsendable matches what browsers escape in a query, and Go would send as it is.
var unsendable = regexp.MustCompile(`[^!-~]+|["<>]`)
