package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/lookup"
	"github.com/headwater-stream/headwater/internal/task"
)

// checkLookupRequest is checkHTTP for a lookup table.
func (c *Config) checkLookupRequest() (name string, err error) {
	if name, err := c.checkRequest(); err != nil {
		return name, err
	}
	// Outside the uri, other names in braces are plain text.
	used := slices.DeleteFunc(slices.Clone(c.used), func(name string) bool { return c.keyField(name) < 0 })
	if err := c.checkKeyUse(append(used, placeholders(c.uri)...)); err != nil {
		return "uri", errors.New(c.secrets.redact(err.Error()))
	}
	trial := fillers{}
	for _, name := range used {
		trial[name] = textFiller("1")
	}
	return c.checkFilled(trial)
}

// keyRequest returns the request for a key, unless no request can name it.
func (c *Config) keyRequest(keys *column.Vector, row int) (r request, ok bool) {
	f := fillers{}
	for _, name := range c.used {
		if i := c.keyField(name); i >= 0 {
			// Many APIs answer an empty parameter with all that they have.
			if f[name] = jsonFiller(keyJSON(keys.Children[i], row)); f[name].text == "" {
				return r, false
			}
		}
	}
	emptySegments := func(uri string) int {
		path, _, _ := strings.Cut(uri, "?")
		return strings.Count(path+"/", "//")
	}
	r, err := c.fill(f)
	return r, err == nil && emptySegments(r.uri) <= emptySegments(c.uri)
}

// httpAsker makes a lookup table's request for each key. As the client's Waiter,
// it leaves all waiting to its caller.
type httpAsker struct {
	cfg      *Config
	shared   *Shared
	buffers  buffers
	client   atomic.Pointer[client] // Nil until a key is asked for.
	left     atomic.Pointer[int64]  // Nil until the API tells.
	refusals int                    // Answers in a row that said to wait.
}

func (*httpAsker) Pause(_ context.Context, until time.Time, _ string) error {
	return &lookup.Limited{Until: until}
}

func (a *httpAsker) SetQuota(left int64) { a.left.Store(&left) }

func (a *httpAsker) Quota() (left int64, known bool) {
	if told := a.left.Load(); told != nil {
		return *told, true
	}
	return 0, false
}

func (a *httpAsker) Close() {
	if c := a.client.Swap(nil); c != nil {
		c.close()
	}
}

func (a *httpAsker) Ask(ctx context.Context, keys *column.Vector, row int) ([]byte, error) {
	req, ok := a.cfg.keyRequest(keys, row)
	if !ok {
		return nil, nil
	}
	c, err := a.open()
	if err != nil {
		return nil, err
	}
	r, err := a.send(ctx, c, req)
	if refusal, ok := errors.AsType[*statusError](err); ok && isMiss(refusal.status, refusal.body) || err == nil && r.status == http.StatusNoContent {
		return nil, nil
	}
	var document []byte
	if _, limited := errors.AsType[*lookup.Limited](err); limited {
		return nil, err
	} else if err == nil {
		defer a.buffers.put(r.body)
		document, err = c.answerIn(r.body)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.cfg.secrets.redactURL(req.uri), err)
	}
	return document, nil
}

func (a *httpAsker) open() (c *client, err error) {
	if c = a.client.Load(); c == nil {
		c, err = newClient(a.cfg, a.shared, &a.buffers)
		a.client.Store(c)
	}
	return c, err
}

// send makes a request, once no other lookup has one under way to that origin.
func (a *httpAsker) send(ctx context.Context, c *client, req request) (*response, error) {
	turn, _ := a.shared.lookupTurns.LoadOrStore(originOf(a.cfg.home), make(chan struct{}, 1))
	select {
	case turn.(chan struct{}) <- struct{}{}:
		defer func() { <-turn.(chan struct{}) }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	req.refusals = &a.refusals
	r, err := c.do(ctx, a, req)
	if _, limited := errors.AsType[*lookup.Limited](err); !limited {
		a.refusals = 0
	} else if a.cfg.skip {
		a.refusals = min(a.refusals, maxRefusals/2) // Being refused never fails such a table.
	}
	return r, err
}

// isMiss reports whether an answer says that there is nothing to be had for a key.
func isMiss(status int, body []byte) bool {
	switch status {
	case http.StatusNotFound, http.StatusGone, http.StatusRequestURITooLong, http.StatusUnavailableForLegalReasons:
		return true
	}
	return status == http.StatusForbidden && json.Lookup(body, json.Path{}.Member("block").Member("reason")) != nil
}

// answerIn returns a copy of the one object that a reply has, or nil if it has none.
func (c *client) answerIn(body []byte) ([]byte, error) {
	if err := json.Valid(body); err != nil {
		return nil, fmt.Errorf("the reply is not JSON%s", c.excerpt(body))
	}
	page, err := json.NewExtractor(column.Struct(), json.Options{}, nil, nil).Page(body, cmp.Or(c.cfg.records, &json.Path{}))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s%s", c.cfg.secrets.redact(err.Error()), c.excerpt(body))
	case page.Values.Len == 0:
		return nil, nil
	case page.Values.Len > 1:
		return nil, errSeveralAnswers
	case page.Values.Bytes(0)[0] != '{':
		return nil, task.Permanent(fmt.Errorf("the answer is not a JSON object%s: check records", c.excerpt(page.Values.Bytes(0))))
	}
	return bytes.Clone(page.Values.Bytes(0)), checkAnswer(page.Values.Bytes(0))
}
