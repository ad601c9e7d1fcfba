package kafka

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// Bucket keeps values by name. A name is a topic, a slash and the SHA-256 of the value
// in hex, so putting it again changes nothing. The methods are called concurrently.
type Bucket interface {
	// Put returns once the value is durable.
	Put(ctx context.Context, name string, value []byte) error
	// Get returns what Put was given.
	Get(ctx context.Context, name string) ([]byte, error)
	// Close drops any idle connections. The Store's own Close calls it.
	Close()
}

const (
	pointerVersion  = "1"
	maxPointerBytes = 512 // With its header.
)

// pointer takes the place of a value that is in the bucket.
type pointer struct {
	Object string `json:"object"`
	Bytes  int    `json:"bytes"`
}

func digestName(value []byte) string {
	sum := sha256.Sum256(value)
	return hex.EncodeToString(sum[:])
}

// putOutside stores a value before the transaction begins, and returns its pointer.
func (c *cluster) putOutside(ctx context.Context, topic string, value []byte) ([]byte, error) {
	p := pointer{topic + "/" + digestName(value), len(value)}
	if err := c.options.Bucket.Put(ctx, p.Object, value); err != nil {
		return nil, fmt.Errorf("put a record of %d bytes for topic %s in the bucket: %w", len(value), topic, err)
	}
	return json.Marshal(p)
}

// parsePointer accepts only names that putOutside makes, since any client may write to a topic.
func parsePointer(value []byte) (p pointer, ok bool) {
	if json.Unmarshal(value, &p) != nil || p.Bytes < 0 || p.Bytes > store.MaxRecordBytes {
		return pointer{}, false
	}
	topic, digest, _ := strings.Cut(p.Object, "/")
	sum, err := hex.DecodeString(digest)
	return p, err == nil && len(sum) == sha256.Size && store.CheckTopicName(topic) == nil
}

// outsideBytes returns the size of the value that an encoded record points to, or 0.
func outsideBytes(record []byte) int {
	c := cursor{rest: record}
	if _, _, _, value, headers := c.record(); bytes.Contains(headers.rest, []byte(pointerHeader)) {
		p, _ := parsePointer(value)
		return p.Bytes
	}
	return 0
}

// resolve swaps the pointers in some rows for their values.
func (c *cluster) resolve(ctx context.Context, from part, r store.Records, rows []int) (store.Records, error) {
	values := column.New(column.Bytes, r.Len())
	for i := range r.Len() {
		value := fieldOf(r.Values, i)
		if len(rows) > 0 && rows[0] == i {
			var err error
			if value, err = c.getOutside(ctx, value); err != nil {
				return store.Records{}, from.unreadable(r.Offsets[i], err)
			}
			rows = rows[1:]
		}
		appendField(values, value)
	}
	r.Values = values
	return r, nil
}

func (c *cluster) getOutside(ctx context.Context, encoded []byte) ([]byte, error) {
	p, ok := parsePointer(encoded)
	if !ok {
		return nil, fmt.Errorf("%w: a record has the header %s, and its value is no pointer", store.ErrCorrupt, pointerHeader)
	}
	if c.options.Bucket == nil {
		return nil, errors.New("the record's value is in a bucket, and none is set: set the bucket for large records that its writer had, with --kafka-bucket")
	}
	value, err := c.options.Bucket.Get(ctx, p.Object)
	if err != nil {
		return nil, fmt.Errorf("get %s from the bucket: %w", p.Object, err)
	}
	if !strings.HasSuffix(p.Object, "/"+digestName(value)) {
		return nil, fmt.Errorf("%w: %s in the bucket fails its checksum", store.ErrCorrupt, p.Object)
	}
	return value, nil
}
