// Package client reaches a running server through Headwater's own HTTP API. It has the
// calls of datadir.Dir that need no access to the store.
package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/server"
	"github.com/headwater-stream/headwater/internal/store"
)

// Client is safe for concurrent use.
type Client struct {
	base *url.URL // Without credentials, so that errors can show it.
	user *url.Userinfo
	http *http.Client

	closing context.Context
	close   context.CancelCauseFunc
}

// New returns a client of the server at a URL, which may have a user and password. It
// sends nothing yet.
func New(address string) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		// The parser's own error would quote the password.
		return nil, errors.New("the server's address must be a URL such as http://127.0.0.1:8088")
	}
	c := &Client{base: base, user: base.User, http: &http.Client{
		Transport:     http.DefaultTransport.(*http.Transport).Clone(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	base.User = nil
	c.closing, c.close = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends the calls under way.
func (c *Client) Close() error {
	c.close(store.ErrClosed)
	c.http.CloseIdleConnections()
	return nil
}

// problem is an error that the server sent.
type problem struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

// call sends a request, which is a POST if it has a body, and passes the reply's JSON to read.
func (c *Client) call(ctx context.Context, path string, query url.Values, body any, read func(*jsontext.Decoder) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.closing, func() { cancel(store.ErrClosed) })()
	defer func() {
		if err != nil {
			err = cmp.Or(context.Cause(c.closing), context.Cause(ctx), err)
		}
	}()

	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		if text, err = json.Marshal(body, jsontext.AllowInvalidUTF8(true)); err != nil {
			return err
		}
		method = http.MethodPost
	}
	target := strings.TrimSuffix(c.base.String(), "/") + "/api/v1/" + path
	if query != nil {
		target += "?" + query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(text))
	if err != nil {
		return err
	}
	if req.Header.Set("Accept", server.BatchesType); c.user != nil {
		password, _ := c.user.Password()
		req.SetBasicAuth(c.user.Username(), password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("cannot reach the server at %s: %w", c.base, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return read(jsontext.NewDecoder(resp.Body, jsontext.AllowInvalidUTF8(true)))
	}
	p := &problem{}
	if json.UnmarshalRead(io.LimitReader(resp.Body, 1<<20), p) != nil || p.Code == 0 {
		return fmt.Errorf("%s answers %s, and not as a Headwater server would", c.base, resp.Status)
	}
	return p
}

// ask is call for a reply of one value.
func (c *Client) ask(ctx context.Context, path string, body, reply any) error {
	return c.call(ctx, path, nil, body, func(d *jsontext.Decoder) error { return c.decode(d, reply) })
}

func (c *Client) decode(d *jsontext.Decoder, into any) error {
	if err := json.UnmarshalDecode(d, into); err != nil {
		return fmt.Errorf("the reply of the server at %s is cut short or garbled: %w", c.base, err)
	}
	return nil
}

// line is one of a streamed reply.
type line struct {
	Columns []server.Column `json:"columns"`
	Endless bool            `json:"endless"`
	Batch   *server.Batch   `json:"batch"`
	End     bool            `json:"end"`
	Notice  string          `json:"notice"`
	Warning string          `json:"warning"`
	Done    bool            `json:"done"`
	Error   *problem        `json:"error"`
}

// stream is call for a reply of lines.
func (c *Client) stream(ctx context.Context, path string, query url.Values, body any, use func(line) error) error {
	return c.call(ctx, path, query, body, func(d *jsontext.Decoder) error {
		for {
			var l line
			switch err := c.decode(d, &l); {
			case err != nil || l.Done:
				return err
			case l.Error != nil:
				return l.Error
			}
			if err := use(l); err != nil {
				return err
			}
		}
	})
}
