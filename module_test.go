//go:build integration

package headwater_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSeparateModule(t *testing.T) {
	root, err := os.Getwd()
	must(t, err)
	dir := t.TempDir()
	run := func(in, program string, args ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Stderr = in, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
		}
		return strings.TrimSpace(string(out))
	}
	text, err := os.ReadFile("testdata/pipeline/main.go")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "main.go"), text, 0o600))
	pipeline, command := filepath.Join(dir, "pipeline"), filepath.Join(dir, "headwater")
	// A workspace reuses the packages that are compiled already. A requirement would give
	// them a version, which under -trimpath is part of their keys in the build cache.
	run(dir, "go", "mod", "init", "example.com/pipeline")
	run(dir, "go", "work", "init", ".", root)
	run(dir, "go", "build", "-o", pipeline, ".")
	run(root, "go", "build", "-o", command, "./cmd/headwater")
	linked := run(dir, "go", "version", "-m", pipeline)
	if !strings.Contains(linked, "cockroachdb/pebble") {
		t.Fatalf("this is no list of the program's modules: %s", linked)
	}
	for _, client := range []string{"twmb/franz-go", "jackc/pgx", "go-sql-driver/mysql", "modernc.org/sqlite", "aws/aws-sdk-go-v2", "Azure/azure-sdk-for-go"} {
		if strings.Contains(linked, client) {
			t.Errorf("the program links %s", client)
		}
	}

	if got := run(dir, pipeline, "data"); got != "166650" {
		t.Errorf("alone, the sum is %s", got)
	}

	must(t, os.WriteFile(filepath.Join(dir, "watch.sql"), []byte(`
		CREATE STREAM squares (n INT, square INT) WITH (kafka_topic = 'squares', value_format = 'JSON');
		CREATE TABLE largest AS SELECT n % 2 AS odd, MAX(square) AS square FROM squares GROUP BY n % 2;
		SELECT square FROM largest WHERE odd = 0;`), 0o600))
	server := exec.CommandContext(t.Context(), command, "run", "watch.sql", "--data", "data", "--format", "json")
	server.Dir, server.Env = dir, append(os.Environ(), "HEADWATER_LISTEN=127.0.0.1:0")
	out, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	defer func() {
		must(t, server.Process.Signal(os.Interrupt))
		must(t, server.Wait())
	}()
	if line, err := bufio.NewReader(out).ReadString('\n'); line != `{"SQUARE":10000}`+"\n" {
		t.Fatalf("the server printed %q and %v", line, err)
	}
	if got := run(dir, pipeline, "data"); got != "1333300" {
		t.Errorf("beside the server, the sum is %s", got)
	}
	if got := run(dir, command, "sql", "--data", "data", "--format", "json", "-e", "SELECT square FROM largest WHERE odd = 0"); got != `{"SQUARE":40000}` {
		t.Errorf("the server's table has %s", got)
	}
}
