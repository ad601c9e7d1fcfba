package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/source"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

// secretsFile is the path of the one file that holds credentials typed as literals.
type secretsFile string

const secretsVersion = 1

type storedSecrets struct {
	Version int               `json:"version"`
	Secrets map[string]string `json:"secrets"` // By catalog.Property.Secret.
}

func (f secretsFile) load() (map[string]string, error) {
	stored := storedSecrets{Version: secretsVersion, Secrets: map[string]string{}}
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return stored.Secrets, nil
	}
	if err != nil {
		return nil, err
	}
	// The decoder's own error could quote a secret.
	if json.Unmarshal(data, &stored) != nil || stored.Version != secretsVersion {
		return nil, fmt.Errorf("%s is damaged, or was written by a newer Headwater", f)
	}
	return stored.Secrets, nil
}

// update durably replaces the secrets by what change leaves of them.
func (f secretsFile) update(change func(map[string]string)) error {
	secrets, err := f.load()
	if err != nil {
		return err
	}
	before := maps.Clone(secrets)
	if change(secrets); maps.Equal(before, secrets) {
		return nil
	}
	data, err := json.Marshal(storedSecrets{secretsVersion, secrets}, json.Deterministic(true))
	if err != nil {
		return err
	}
	next, err := os.OpenFile(string(f)+".next", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = next.Write(data)
	if err = errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), string(f)); err != nil {
		return err
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// prune forgets the secrets that no source or sink uses.
func (f secretsFile) prune(c *catalog.Catalog) error {
	used := map[string]bool{}
	for _, r := range c.Relations {
		if s := cmp.Or(r.Source, r.Lookup); s != nil {
			for _, p := range s.Properties {
				used[p.Secret] = true
			}
		}
	}
	for _, s := range c.Sinks {
		for _, p := range s.Target.Properties {
			used[p.Secret] = true
		}
	}
	return f.update(func(secrets map[string]string) {
		maps.DeleteFunc(secrets, func(key, _ string) bool { return !used[key] })
	})
}

// reveal returns a source's properties as they were typed.
func reveal(s *catalog.Source, secrets map[string]string) ([]source.Property, error) {
	props := make([]source.Property, len(s.Properties))
	for i, p := range s.Properties {
		props[i] = source.Property{Name: p.Name, Value: p.Value}
		if p.Secret == "" {
			continue
		}
		var found bool
		if props[i].Value, found = secrets[p.Secret]; !found {
			return nil, fmt.Errorf("the value of %s is missing from the secrets file: run the statement that has it again", p.Name)
		}
	}
	return props, nil
}
