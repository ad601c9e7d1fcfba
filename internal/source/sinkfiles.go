package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/task"
)

var fileSinkProperties = Specs{
	{Name: "output_format", Default: "jsonl", only: fromFiles | fromBucket, set: (*Config).setOutputFormat,
		Help: "The format of the files: `'jsonl'`, `'csv'` or `'parquet'`."},
	{Name: "roll_size", Default: "128MiB", only: fromFiles | fromBucket, set: (*Config).setRollSize,
		Help: "The size at which a file is finished."},
	{Name: "roll_interval", Default: "1m", only: fromFiles | fromBucket, set: (*Config).setRollInterval,
		Help: "The time after its first row at which a file is finished."},
}

const (
	minRollBytes    = 1000
	maxRollBytes    = 4 << 30
	maxRollInterval = 12 * time.Hour // Stores give up an upload after a day at the soonest.
)

// FileSink is how a sink writes files.
type FileSink struct {
	Format       string // As the files' extension.
	RollBytes    int64
	RollInterval time.Duration
}

// FileSink reports whether a sink writes to a folder or a bucket, and how.
func (c *Config) FileSink() (FileSink, bool) {
	f := c.fileSink
	return FileSink{cmp.Or(f.Format, "jsonl"), cmp.Or(f.RollBytes, 128<<20), cmp.Or(f.RollInterval, time.Minute)}, c.transport&(fromFiles|fromBucket) != 0
}

func (c *Config) setOutputFormat(_, value string) error {
	switch name := strings.ToLower(strings.TrimSpace(value)); name {
	case "jsonl", "ndjson", "json":
	case "csv", "parquet":
		c.fileSink.Format = name
	default:
		return fmt.Errorf("%q is none of 'jsonl', 'csv' and 'parquet'", value)
	}
	return nil
}

var byteSize = regexp.MustCompile(`^(\d{1,10}) *([kmg]i?b|b|)$`)

func (c *Config) setRollSize(_, value string) error {
	if match := byteSize.FindStringSubmatch(strings.ToLower(strings.TrimSpace(value))); match != nil {
		n, _ := strconv.ParseInt(match[1], 10, 64)
		unit := map[string]int64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}[match[2]]
		if c.fileSink.RollBytes = n * unit; n <= maxRollBytes/unit && n*unit >= minRollBytes {
			return nil
		}
	}
	return fmt.Errorf("%q is no size from 1KB to 4GiB: write one such as '500KB' or '64MiB'", value)
}

func (c *Config) setRollInterval(_, value string) error {
	interval, err := time.ParseDuration(strings.ToLower(value))
	if c.fileSink.RollInterval = interval; err != nil || interval < time.Millisecond || interval > maxRollInterval {
		return fmt.Errorf("%q is no time of at most %.0f hours: write '10s', '5m' or '1h'", value, maxRollInterval.Hours())
	}
	return nil
}

// checkFileSink makes sure that the uri names a folder, or a prefix that ends in a slash.
func (c *Config) checkFileSink() (name string, err error) {
	place := c.files + c.keys
	switch extension := strings.ToLower(path.Ext(place)); {
	case strings.ContainsAny(place, "*?"):
		return "uri", errors.New("a sink names its files itself: give a folder, without * or ?")
	case len(placeholders(place)) > 0:
		return "uri", errors.New("a sink writes to one folder, so its uri takes no {placeholder}: use a query and a sink for each folder")
	case slices.Contains([]string{".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx", ".txt", ".gz", ".db", ".sqlite"}, extension) && !c.slashed:
		return "uri", errors.New("it looks like one file, and a sink writes many: give a folder that ends in /, and set output_format")
	case c.transport == fromFiles:
		return "", nil
	case c.keys != "" && !c.slashed:
		c.keys += "/"
	}
	return c.checkBucket()
}

// Folder returns the folder that a sink writes, or "" if that is a bucket.
func (c *Config) Folder() string {
	if c.transport != fromFiles {
		return ""
	}
	return filepath.Clean(c.locate(c.files))
}

// Redact takes the secrets and the values of variables out of a text.
func (c *Config) Redact(text string) string { return c.secrets.redact(text) }

// Draft is an object that is being written, and that no reader can see. Sinks store it as JSON.
type Draft struct {
	Key   string   `json:"key"`
	ID    string   `json:"id,omitzero"`
	Parts []string `json:"parts,omitzero"` // What the store needs to know of each.
}

// PartBytes is the least size of each part of a Draft but the last.
const PartBytes = 8 << 20

// Drafts writes one bucket or folder. The Objects of a Bucket that can be written have
// these methods, whose errors are as theirs.
type Drafts interface {
	// Begin makes a draft without parts. No two have the same key.
	Begin(ctx context.Context, key string) (Draft, error)
	// Add durably adds a part, and returns its entry for Parts.
	Add(ctx context.Context, d Draft, part []byte) (string, error)
	// Pending reports whether a draft is still there.
	Pending(ctx context.Context, d Draft) (bool, error)
	// Publish turns a draft into an object, in one durable step that also ends the draft.
	// It fails if the key is taken.
	Publish(ctx context.Context, d Draft) error
	// Discard ends a draft, if it is there.
	Discard(ctx context.Context, d Draft) error
	// Unfinished lists drafts whose keys start with prefix, unless the store clears them itself.
	Unfinished(ctx context.Context, prefix string) ([]Draft, error)
	// List is as in Objects.
	List(ctx context.Context, prefix, token string) (page []Object, next string, err error)
}

// ErrTaken says that a draft's key is that of an object.
var ErrTaken = task.Permanent(errors.New("a file with that name is there already, and is not the sink's: move it away"))

// ErrSpoiled says that a draft has lost some of its parts, and cannot be published.
var ErrSpoiled = errors.New("the upload has lost a part")

// MediaType returns the Content-Type for a sink's file.
func MediaType(key string) string {
	return map[string]string{".jsonl": "application/x-ndjson", ".csv": "text/csv; charset=utf-8", ".parquet": "application/vnd.apache.parquet"}[path.Ext(key)]
}

// BucketLink is what a sink needs to write the bucket of a Config.
type BucketLink struct {
	Drafts
	Prefix string // Of the sink's keys.
	bucket *bucket
}

// LinkBucket returns a link to close.
func (s *Shared) LinkBucket(ctx context.Context, cfg *Config) (*BucketLink, error) {
	b, err := s.openBucket(ctx, cfg)
	if err != nil {
		return nil, err
	}
	drafts, ok := b.objects.(Drafts)
	if !ok {
		return nil, task.Permanent(fmt.Errorf("the connector for %s cannot write", cfg.bucketScheme))
	}
	b.stall = 5 * s.stall // A part takes time to go up a slow line.
	return &BucketLink{drafts, cfg.keys, b}, nil
}

// Call makes a call about a key within a time limit, and returns an error that is fit to show.
func (l *BucketLink) Call(ctx context.Context, key string, call func(context.Context) error) error {
	return l.bucket.explain(key, l.bucket.within(ctx, call))
}

// Close drops the link's connections.
func (l *BucketLink) Close() { l.bucket.close() }
