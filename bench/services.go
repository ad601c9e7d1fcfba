package main

import (
	"bytes"
	"context"
	"log"
	"path/filepath"
	"regexp"
	"strings"
)

var exported = regexp.MustCompile(`(?m)^export (\w+)=(.*)$`)

// startService starts a server that the tests use, and returns the variables that it gives them.
func startService(ctx context.Context, name string, env ...string) (values map[string]string, stop func(), err error) {
	var root, out bytes.Buffer
	if err := (command{args: []string{"go", "list", "-m", "-f", "{{.Dir}}"}}).run(ctx, &root); err != nil {
		return nil, nil, err
	}
	services := filepath.Join(strings.TrimSpace(root.String()), ".ci", "services")
	if err := (command{args: []string{services, "--only", name, "start"}, env: env}).run(ctx, &out); err != nil {
		return nil, nil, err
	}
	values = map[string]string{}
	for _, match := range exported.FindAllStringSubmatch(out.String(), -1) {
		values[match[1]] = match[2]
	}
	return values, func() {
		if err := (command{args: []string{services, "stop"}, env: []string{"TEST_SERVICES_DIR=" + values["TEST_SERVICES_DIR"]}}).run(context.WithoutCancel(ctx), nil); err != nil {
			log.Print(err)
		}
	}, nil
}
