package source

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/shard"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/suggest"
)

// PropertyError says what is wrong with one property.
type PropertyError struct {
	Name string // As typed, or in lower case if the property is missing.
	Err  error
}

func (e *PropertyError) Error() string { return fmt.Sprintf("property %s: %v", e.Name, e.Err) }

func (e *PropertyError) Unwrap() error { return e.Err }

// Config is a source's validated properties. It never changes once parsed.
type Config struct {
	baseDir   string
	files     string // The path or glob of a file source.
	transport transport
	httpConfig
	markConfig
	lookupConfig
	databaseConfig
	bucketConfig
	inputConfig
	sinkConfig

	eventID     []json.Path
	poll        time.Duration // Zero means the transport's default.
	never       bool
	newestFirst bool
	start       shard.Start

	secrets secrets
	// settings lists what a saved place depends on, without credentials.
	settings []string
}

// Parse expands the variables in a source's properties and validates them. Its
// error is a *PropertyError. Relative paths start at baseDir.
func Parse(props []Property, baseDir string, env func(string) (string, bool)) (*Config, error) {
	return (&Config{baseDir: baseDir}).parse(props, env)
}

func (c *Config) parse(props []Property, env func(string) (string, bool)) (*Config, error) {
	c.header = http.Header{}
	c.bucket.Env = env
	typed := map[string]string{}
	for _, p := range props {
		name := strings.ToLower(p.Name)
		err := c.apply(name, p.Value, env)
		if typed[name] != "" {
			err = errors.New("it is given twice")
		}
		if err != nil {
			return nil, &PropertyError{p.Name, err}
		}
		typed[name] = p.Name
	}
	if name, err := c.check(props); err != nil {
		if typed[name] != "" {
			name = typed[name]
		}
		return nil, &PropertyError{name, err}
	}
	return c, nil
}

func (c *Config) apply(name, typed string, env func(string) (string, bool)) error {
	noun, specs := c.role()
	spec, ok := specs.find(name)
	if !ok {
		closest := suggest.Closest(name, specs.Names())
		if c.sink && sinkSynonyms[name] != "" {
			closest = sinkSynonyms[name]
		}
		if closest != "" {
			return fmt.Errorf("there is no such property: did you mean %s?", closest)
		}
		return fmt.Errorf("there is no such property: a %s takes %s", noun, strings.Join(specs.Names(), ", "))
	}
	// Only what is sent, or names a file, can come back in a message.
	var local secrets
	hidden := &local
	if name == "uri" || spec.Secret || spec.sent || spec.embeds != nil {
		hidden = &c.secrets
	}
	value, err := expand(typed, env, hidden)
	if err != nil {
		return err
	}
	switch {
	case Properties.credential(name, value):
		c.secrets.add(name, authScheme.ReplaceAllString(strings.TrimSpace(value), ""), true)
	case !spec.keepsPlace && spec.embeds != nil:
		c.settings = append(c.settings, name+"="+spec.embeds(value, func(string) string { return "" }))
	case !spec.keepsPlace:
		c.settings = append(c.settings, name+"="+replaceCredentials(value, func(string) string { return "" }))
	}
	if err := spec.set(c, name, value); err != nil {
		return errors.New(hidden.redact(err.Error()))
	}
	return nil
}

// expand replaces references to variables, and notes their values in hidden.
func expand(typed string, env func(string) (string, bool), hidden *secrets) (value string, err error) {
	if strings.Contains(variable.ReplaceAllString(typed, ""), "${") {
		return "", errors.New("it has a ${ that starts neither ${NAME} nor ${NAME:-default}")
	}
	value = variable.ReplaceAllStringFunc(typed, func(ref string) string {
		name, fallback, hasFallback := strings.Cut(ref[len("${"):len(ref)-1], ":-")
		value, set := env(name)
		switch {
		case value == "" && hasFallback:
			return fallback
		case !set && err == nil:
			err = fmt.Errorf("the variable %s is not set: set it, or write ${%s:-} to allow that", name, name)
		}
		hidden.add("${"+name+"}", strings.TrimSpace(value), false)
		if plain, err := url.PathUnescape(value); err == nil {
			hidden.add("${"+name+":unescaped}", strings.TrimSpace(plain), false)
		}
		// The links of a listing repeat its URL, but with another query.
		if base, _, found := strings.Cut(value, "?"); found && scheme.MatchString(base) {
			hidden.add("${"+name+":base}", base, false)
		}
		return value
	})
	return value, err
}

// check looks at the properties together, and names the one at fault.
func (c *Config) check(props []Property) (name string, err error) {
	noun, specs := c.role()
	if c.transport == 0 {
		return "uri", fmt.Errorf("a %s needs one: a URL, or the path of a file", noun)
	}
	if name, err := c.checkRole(props); err != nil {
		return name, err
	}
	for _, p := range props {
		if spec, _ := specs.find(p.Name); spec.only != 0 && spec.only&c.transport == 0 {
			return p.Name, fmt.Errorf("it applies only to %s", spec.only)
		}
	}
	if c.sink {
		return c.checkSink()
	}
	if name, err := c.checkMark(); err != nil {
		return name, err
	}
	switch {
	case c.transport == overHTTP && c.lookupKey != nil:
		return c.checkLookupRequest()
	case c.transport == overHTTP:
		return c.checkHTTP()
	case c.transport == fromBucket:
		return c.checkBucket()
	case c.transport == fromKinesis:
		return c.checkKinesis()
	case c.transport == fromDatabase:
		return c.checkDatabase()
	case c.newestFirst:
		return "order", errors.New("a file is read from its start, so it cannot be 'newest_first': remove this, and sort with ORDER BY")
	}
	return "", nil
}

// fingerprint changes whenever a saved place no longer applies.
func (c *Config) fingerprint() string {
	settings := slices.Clone(c.settings)
	for _, s := range c.secrets.list {
		// A short one may have been cut out of a saved link by chance.
		if len(s.value) < shortSecret {
			settings = append(settings, s.value)
		}
	}
	slices.Sort(settings)
	return fmt.Sprintf("%x", store.NewID([]byte(strings.Join(settings, "\x00"))))
}

var scheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://`)

func (c *Config) setURI(_, value string) error {
	value = strings.TrimSpace(value)
	c.slashed = strings.HasSuffix(filepath.ToSlash(value), "/")
	if databaseURI.MatchString(value) {
		return c.setDatabase(value)
	}
	match := scheme.FindStringSubmatch(value)
	c.transport = fromFiles
	if match == nil {
		return c.setFiles(value)
	}
	switch strings.ToLower(match[1]) {
	case "http", "https":
		c.transport = overHTTP
		return c.setURL(value)
	case "s3", "azblob":
		return c.setBucket(strings.ToLower(match[1]), value[len(match[0]):])
	case "kinesis":
		return c.setKinesis(value[len(match[0]):])
	case "file":
		return c.setFiles(value[len(match[0]):])
	}
	if c.sink {
		return fmt.Errorf("%s is not supported: give an http:// or https:// URL, an s3:// or azblob:// uri, that of a database, or the path of a folder", match[0])
	}
	return fmt.Errorf("%s is not supported: give an http:// or https:// URL, an s3://, azblob:// or kinesis:// uri, that of a database, or the path of a file", match[0])
}

func (c *Config) setEventID(_, value string) (err error) {
	c.eventID, err = parsePaths(value)
	return err
}

// listedPath matches up to a comma that is not within quotes.
var listedPath = regexp.MustCompile(`(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,])+`)

// parsePaths reads one or more paths, separated by commas.
func parsePaths(list string) (paths []json.Path, err error) {
	for _, text := range listedPath.FindAllString(list, -1) {
		path, err := json.ParsePath(text)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	if paths == nil {
		return nil, errors.New("it needs a path, such as '$.id'")
	}
	return paths, nil
}

func (c *Config) setPoll(_, value string) (err error) {
	if c.never = strings.EqualFold(value, "never"); c.never {
		return nil
	}
	if c.poll, err = time.ParseDuration(strings.ToLower(value)); err != nil || c.poll < time.Millisecond {
		return fmt.Errorf("%q is no time between polls: write '500ms', '30s', '5m', '24h' or 'never'", value)
	}
	return nil
}

func (c *Config) setOrder(_, value string) error {
	if c.newestFirst = strings.EqualFold(value, "newest_first"); !c.newestFirst && !strings.EqualFold(value, "oldest_first") {
		return fmt.Errorf("%q is neither 'oldest_first' nor 'newest_first'", value)
	}
	return nil
}
