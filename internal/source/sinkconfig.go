package source

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/task"
)

// SinkProperties declares everything that a sink can be given: a source's credentials
// and request properties, and its own.
var SinkProperties = slices.Concat(
	Properties.pick("uri", "method", "body", "fail_if", "rate_limit", "timeout", "bearer_token", "basic_user", "basic_password", headerPrefix+"Name"),
	oauthProperties, tlsProperties, bucketProperties, sinkProperties, fileSinkProperties, httpSinkProperties)

var sinkProperties = Specs{
	{Name: "start", Default: "earliest", keepsPlace: true, set: (*Config).setSinkStart,
		Help: "Whether a new sink writes what is stored already, or with `'latest'` only what comes later."},
	{Name: "table_name", only: fromDatabase, set: (*Config).setTableName,
		Help: "The table to write, perhaps as `schema.table`."},
}

// sinkSynonyms has the sink's property for one that a stream or a source would take.
var sinkSynonyms = map[string]string{"format": "output_format", "value_format": "output_format", "input_format": "output_format", "table": "table_name"}

func (s Specs) pick(names ...string) Specs {
	return slices.DeleteFunc(slices.Clone(s), func(spec Spec) bool { return !slices.Contains(names, spec.Name) })
}

// sinkConfig is the part of a Config that only a sink has.
type sinkConfig struct {
	sink      bool
	latest    bool
	tableName string
	slashed   bool // The uri ends in a slash.
	fileSink  FileSink
	httpSink  HTTPSink
}

// ParseSink is Parse for a sink.
func ParseSink(props []Property, baseDir string, env func(string) (string, bool)) (*Config, error) {
	return (&Config{baseDir: baseDir, sinkConfig: sinkConfig{sink: true}}).parse(props, env)
}

// role returns what the Config is for, and the properties which that takes.
func (c *Config) role() (noun string, specs Specs) {
	if c.sink {
		return "sink", SinkProperties
	}
	return "source", Properties
}

func (c *Config) setSinkStart(_, value string) error {
	if c.latest = strings.EqualFold(value, "latest"); !c.latest && !strings.EqualFold(value, "earliest") {
		return fmt.Errorf("%q is neither 'earliest' nor 'latest'", value)
	}
	return nil
}

func (c *Config) setTableName(_, value string) error {
	if c.tableName = strings.TrimSpace(value); c.tableName == "" || strings.ContainsRune(value, 0) {
		return errors.New("it needs the name of a table")
	}
	return nil
}

// checkSink is check for a sink, each of whose properties applies to its transport.
func (c *Config) checkSink() (name string, err error) {
	switch c.transport {
	case overHTTP:
		return c.checkHTTPSink()
	case fromFiles, fromBucket:
		return c.checkFileSink()
	case fromKinesis:
		return "uri", errors.New("a sink writes to a database, a folder, a bucket or a URL, and not to Kinesis")
	}
	return "", nil
}

// StartsAtLatest reports whether a new sink skips what is stored.
func (c *Config) StartsAtLatest() bool { return c.latest }

// TableName returns a sink's table_name, or "".
func (c *Config) TableName() string { return c.tableName }

// DatabaseLink is what a sink needs to reach the database of a Config.
type DatabaseLink struct {
	Database
	db *database
}

// LinkDatabase finds the connector of a Config's database.
func (s *Shared) LinkDatabase(cfg *Config) (*DatabaseLink, error) {
	db, err := s.findDatabase(cfg)
	if err != nil {
		return nil, err
	}
	return &DatabaseLink{db.Database, db}, nil
}

// OpenWith returns the pool that a function like Database.Open makes.
func (l *DatabaseLink) OpenWith(open func(uri, dir string) (*sql.DB, error)) (*sql.DB, error) {
	pool, err := open(l.db.cfg.dbURI, l.db.cfg.baseDir)
	if err != nil {
		return nil, task.Permanent(l.Explain(err))
	}
	return pool, nil
}

// Explain names the database in an error, takes the secrets out, and marks a refusal as permanent.
func (l *DatabaseLink) Explain(err error) error { return l.db.explain(err) }

// Redact makes a text from the database fit to show.
func (l *DatabaseLink) Redact(text string) string { return l.db.cfg.secrets.redact(text) }
