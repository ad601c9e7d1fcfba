//go:build integration && unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// kclClient returns the folder of a client that .ci/services has installed.
func kclClient(t *testing.T, variable string) string {
	if os.Getenv(variable) == "" {
		t.Fatalf("%s is not set: run the tests with .ci/services", variable)
	}
	return os.Getenv(variable)
}

func TestRealKCLClients(t *testing.T) {
	scripts, err := filepath.Abs(filepath.Join("testdata", "kcl"))
	if err != nil {
		t.Fatal(err)
	}
	node := filepath.Join(scripts, "processor.cjs")
	for name, test := range map[string]struct {
		command []string
		seen    string
	}{
		"amazon-kclpy": {[]string{"python3", "-B", filepath.Join(scripts, "processor.py")}, "a b, é, after 1, raise, d, ended"},
		"aws-kcl v1":   {[]string{"node", node, kclClient(t, "TEST_AWS_KCL_V1")}, "a b, é, raise, d, after 3, ended"},
		"aws-kcl v2":   {[]string{"node", node, kclClient(t, "TEST_AWS_KCL_V2")}, "a b, é, raise, d, ended"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.env = append(w.env, "PYTHONPATH="+kclClient(t, "TEST_KCLPY"))
			args := slices.Concat([]string{"consume", "t", "--name", "c", "--once", "--max-records", "2", "--"}, test.command)
			w.appendKeys("a b", "é", "raise", "d")
			w.run(args...)
			w.expectSeen("after TRIM_HORIZON, " + test.seen)
			w.appendKeys("e")
			w.run(args...)
			w.expectSeen("after 3, e, ended")
		})
	}
}

func TestExampleProcessors(t *testing.T) {
	for interpreter, file := range map[string]string{"python3": "count.py", "node": "count.mjs", "Rscript": "count.R"} {
		t.Run(file, func(t *testing.T) {
			w := newWorkspace(t)
			w.appendKeys("Push", "Fork", "Push")
			o := w.try("", "consume", "t", "--name", "c", "--once", "--", interpreter, example(t, filepath.Join("processors", file)))
			w.expect("the log", o.stderr, "c: Fork: 1 shard=shardId-000000000000\nc: Push: 2 shard=shardId-000000000000\n")
			w.awaitLag(0)
		})
	}
}
