package source

import (
	"fmt"
	"slices"
	"strings"
)

// transport is a way to fetch, or a set of them.
type transport uint8

const (
	overHTTP transport = 1 << iota
	fromFiles
	fromBucket
	fromDatabase
	fromKinesis
)

func (t transport) String() string {
	var names []string
	for i, name := range []string{"an http:// or https:// uri", "files", "a bucket", "a database", "a kinesis:// uri"} {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// Connector reaches one kind of outside system, whose client is too heavy to
// link into every program. It is a Bucket, a Database or Kinesis.
type Connector interface {
	// Schemes lists the uri schemes that it serves, in lower case.
	Schemes() []string
}

// connector returns the Connector of a scheme.
func (s *Shared) connector(scheme string) (Connector, error) {
	for _, c := range s.connectors {
		if slices.Contains(c.Schemes(), scheme) {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the program that holds the data directory cannot reach %s: it must pass that connector to Open, with WithConnectors", scheme)
}
