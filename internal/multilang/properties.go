package multilang

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Properties is a KCL properties file. Keys match in any letter case, and an empty value
// counts as none. It notes which keys were asked for, so that the rest can be warned of.
type Properties struct {
	path   string
	values map[string]string // By key in lower case.
	unread map[string]string // The keys as they were written, likewise.
}

// ReadProperties reads a file in the syntax of Java's Properties.
func ReadProperties(path string) (*Properties, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// The parser would end a continued line at the carriage return of a CRLF.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(lines + "\n"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p := &Properties{path: path, values: map[string]string{}, unread: map[string]string{}}
	for _, key := range parsed.Keys() {
		value, _ := parsed.Get(key)
		p.values[strings.ToLower(key)], p.unread[strings.ToLower(key)] = strings.TrimSpace(value), key
	}
	return p, nil
}

// Text returns a key's value, or "".
func (p *Properties) Text(key string) string {
	delete(p.unread, strings.ToLower(key))
	return p.values[strings.ToLower(key)]
}

// Int returns a key's value, which must be a whole number that is not negative, or 0.
func (p *Properties) Int(key string) (int, error) {
	text := p.Text(key)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, p.Invalid(key, "a whole number from 0 to 2147483647")
	}
	return int(n), nil
}

// Duration is Int for a count of some unit of time.
func (p *Properties) Duration(key string, unit time.Duration) (time.Duration, error) {
	n, err := p.Int(key)
	return time.Duration(n) * unit, err
}

// Bool returns a key's value, or false.
func (p *Properties) Bool(key string) (bool, error) {
	switch strings.ToLower(p.Text(key)) {
	case "true":
		return true, nil
	case "false", "":
		return false, nil
	}
	return false, p.Invalid(key, "true or false")
}

// Invalid returns the error for a key whose value is not what it must be.
func (p *Properties) Invalid(key, want string) error {
	return fmt.Errorf("%s: %s is %.100q, but must be %s", p.path, key, p.Text(key), want)
}

// Unread lists the keys that nobody has asked for.
func (p *Properties) Unread() []string { return slices.Sorted(maps.Values(p.unread)) }
