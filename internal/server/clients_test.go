//go:build integration

package server_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/server"
)

// TestRealClients needs the service ksql of .ci/services.
func TestRealClients(t *testing.T) {
	python := os.Getenv("TEST_KSQL_PYTHON")
	if python == "" {
		t.Fatal("TEST_KSQL_PYTHON is not set: run this under .ci/services")
	}
	for script, program := range map[string]string{"client.js": "node", "client_v1.py": python, "client_h2.py": python} {
		t.Run(script, func(t *testing.T) {
			s := newSite(t, server.Config{})
			cmd := exec.CommandContext(t.Context(), program, filepath.Join("testdata", script), s.url)
			cmd.Env = append(os.Environ(), "no_proxy=127.0.0.1", "NO_PROXY=127.0.0.1")
			if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "passed\n") {
				t.Fatalf("%v\n%s", err, out)
			}
			s.awaitMetric("headwater_http_push_queries 0")
		})
	}
}
