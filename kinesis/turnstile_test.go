package kinesis

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"
)

// sized answers with the length that the request's path names.
type sized struct{}

func (sized) Do(r *http.Request) (*http.Response, error) {
	n, err := strconv.ParseInt(r.URL.Path[1:], 10, 64)
	return &http.Response{ContentLength: n, Body: http.NoBody}, err
}

func TestLargeRepliesTakeTurns(t *testing.T) {
	gate := newTurnstile(sized{})
	fetch := func(size int) (closeBody func() error, err error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if !gate.room.TryAcquire(1) {
			defer time.AfterFunc(10*time.Millisecond, cancel).Stop()
		} else {
			gate.room.Release(1)
		}
		reply, err := gate.Do(httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+strconv.Itoa(size), nil)) //nolint:bodyclose // The caller does.
		if err != nil {
			return nil, err
		}
		return reply.Body.Close, nil
	}
	for range 2 {
		closeHuge, err := fetch(2 * decodingBytes)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := fetch(smallReplyBytes); err != nil {
			t.Errorf("a small reply: %v", err)
		}
		if _, err := fetch(smallReplyBytes + 1); !errors.Is(err, context.Canceled) {
			t.Errorf("a large reply without room: %v", err)
		}
		if err := errors.Join(closeHuge(), closeHuge()); err != nil {
			t.Fatal(err)
		}
	}
}
