//go:build integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The script starts the command itself, and drives each page in Chromium.
func TestConsoleInABrowser(t *testing.T) {
	if os.Getenv("TEST_CHROMIUM") == "" {
		t.Fatal("TEST_CHROMIUM is not set: run this with .ci/services")
	}
	w := newWorkspace(t)
	script, err := filepath.Abs("testdata/console/pages.mjs")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", script)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), w.env...)
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}
