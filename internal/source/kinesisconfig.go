package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/headwater-stream/headwater/internal/shard"
	"github.com/headwater-stream/headwater/internal/task"
)

// Kinesis is the Connector of Amazon Kinesis Data Streams.
type Kinesis interface {
	Connector
	// OpenStream returns the stream whose name or ARN is at.Name. It need not reach it.
	OpenStream(ctx context.Context, at BucketAddress) (shard.Stream, error)
}

var kinesisProperties = Specs{
	{Name: "start", only: fromKinesis, keepsPlace: true, set: (*Config).setStart,
		Help: "Where a new source begins: `'earliest'`, `'latest'` or a time."},
}

var streamName = lazyRegexp(`^(arn:[a-z-]+:kinesis:[a-z0-9-]+:\d{12}:stream/)?[A-Za-z0-9_.-]{1,128}$`)

// setKinesis takes what follows the scheme. A stream is reached with the settings of S3.
func (c *Config) setKinesis(name string) error {
	c.transport, c.bucketScheme, c.bucket.Name = fromKinesis, "s3", strings.TrimSuffix(name, "/")
	if !streamName().MatchString(c.bucket.Name) {
		return errors.New("it must be the name or ARN of a stream, as in 'kinesis://orders': region, endpoint and credentials are properties")
	}
	return nil
}

func (c *Config) setStart(_, value string) (err error) {
	c.start, err = shard.ParseStart(strings.TrimSpace(value))
	return err
}

// checkKinesis completes a stream's properties from the environment, and names the one at fault.
func (c *Config) checkKinesis() (name string, err error) {
	if c.newestFirst {
		return "order", errors.New("a stream is read from its oldest record on, so it cannot be 'newest_first': remove this")
	}
	return c.checkBucket()
}

// OnlyChanges reports whether the source is a log, which never lists all of a table's rows.
func (c *Config) OnlyChanges() bool { return c.transport == fromKinesis }

func (s *Shared) openKinesis(ctx context.Context, cfg *Config) (shard.Stream, error) {
	connector, err := s.connector("kinesis")
	if err != nil {
		return nil, task.Permanent(err)
	}
	kind, ok := connector.(Kinesis)
	if !ok {
		return nil, task.Permanent(errors.New("the connector for kinesis is not one of a stream"))
	}
	at := cfg.bucket
	at.Client = &http.Client{Transport: s.transport, Timeout: s.stall, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return kind.OpenStream(ctx, at)
}

// streamURI is the uri, fit to show.
func (c *Config) streamURI() string { return c.secrets.redact("kinesis://" + c.bucket.Name) }

// explainStream names the stream in an error, and takes the secrets out.
func (c *Config) explainStream(err error) error {
	if err == nil {
		return nil
	}
	explained := fmt.Errorf("%s: %s", c.streamURI(), strings.Join(strings.Fields(c.secrets.redactURL(err.Error())), " "))
	if task.IsPermanent(err) {
		return task.Permanent(explained)
	}
	return explained
}
