package kinesis

import (
	"io"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/semaphore"
)

// The SDK takes several times a reply's size to decode it. So replies of over
// smallReplyBytes wait, unread, until they have room among decodingBytes: two of the largest.
const (
	smallReplyBytes = 256 << 10
	decodingBytes   = 32 << 20
)

// turnstile makes requests, and bounds the replies that are being read at once.
type turnstile struct {
	client aws.HTTPClient
	room   *semaphore.Weighted
}

func newTurnstile(client aws.HTTPClient) turnstile {
	return turnstile{client, semaphore.NewWeighted(decodingBytes)}
}

func (t turnstile) Do(request *http.Request) (*http.Response, error) {
	reply, err := t.client.Do(request)
	if err != nil || reply.ContentLength <= smallReplyBytes {
		return reply, err
	}
	size := min(reply.ContentLength, decodingBytes)
	if err := t.room.Acquire(request.Context(), size); err != nil {
		reply.Body.Close()
		return nil, err
	}
	reply.Body = admitted{reply.Body, sync.OnceFunc(func() { t.room.Release(size) })}
	return reply, nil
}

type admitted struct {
	io.ReadCloser
	leave func()
}

func (a admitted) Close() error {
	a.leave()
	return a.ReadCloser.Close()
}
