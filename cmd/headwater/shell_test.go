//go:build unix

package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

// terminal is a shell on a pseudo-terminal.
type terminal struct {
	*workspace
	cmd    *exec.Cmd
	keys   io.Writer
	mu     sync.Mutex
	unseen []byte
}

func (w *workspace) openShell(args ...string) *terminal {
	t := &terminal{workspace: w, cmd: w.command(append([]string{"sql", "--history", "history"}, args...)...)}
	t.cmd.Env = append(t.cmd.Env, "TERM=xterm")
	f, err := pty.StartWithSize(t.cmd, &pty.Winsize{Rows: 40, Cols: 400})
	if err != nil {
		w.Fatal(err)
	}
	t.keys = f
	go func() { _, _ = io.Copy(t, f) }() // It ends with an error when the shell does.
	w.Cleanup(func() { _ = t.cmd.Wait(); f.Close() })
	t.sees("headwater> ")
	return t
}

func (t *terminal) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unseen = append(t.unseen, b...)
	return len(b), nil
}

// sees waits for each text in turn.
func (t *terminal) sees(texts ...string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(texts) > 0; time.Sleep(time.Millisecond) {
		t.mu.Lock()
		_, after, found := bytes.Cut(t.unseen, []byte(texts[0]))
		if found {
			t.unseen, texts = after, texts[1:]
		}
		shown := string(t.unseen)
		t.mu.Unlock()
		if !found && time.Now().After(deadline) {
			t.Fatalf("the terminal does not show %q:\n%q", texts[0], shown)
		}
	}
}

func (t *terminal) types(keys string, then ...string) {
	t.Helper()
	if _, err := io.WriteString(t.keys, keys); err != nil {
		t.Fatal(err)
	}
	t.sees(then...)
}

// enters types a line, and waits for some output and the next prompt.
func (t *terminal) enters(line string, then ...string) {
	t.Helper()
	t.types(line+"\r", append(append([]string{"\r\n"}, then...), "> ")...)
}

const ctrlC, ctrlD, up, left, backspace = "\x03", "\x04", "\x1b[A", "\x1b[D", "\x7f"

func driveShell(w *workspace, args ...string) {
	sh := w.openShell(args...)
	sh.enters("CREATE STREAM orders (shop STRING, amount INT, buyer STRUCT<surname STRING>) -- a comment; with a semicolon")
	sh.enters("\tWITH (kafka_topic = 'orders', value_format = 'JSON', partitions = 1);", "created stream ORDERS")
	sh.enters("DEFINE where = 'north; east'; INSERT INTO orders (shop, amount) VALUES ('${where}', 1250);")
	sh.enters("INSERT INTO orders (shop, amount) VALUES ('${where}!', 7);")
	sh.enters("SELECT shop, amount FROM orders;", "SHOP          AMOUNT\r\n------------  ------\r\nnorth; east     1250\r\nnorth; east!       7\r\n(2 rows)")

	sh.enters(up+left+" WHERE amount > 1000"+backspace, "(1 row)")
	sh.enters("sel\t 1 FROM orde\t WHERE amou\t = 7 AND buy\t->surn\t IS NULL AND UCAS\t(shop) > '';", "(1 row)")
	sh.enters("SELECT nothing FROM orders; SELECT 'unreached';", "error: ", "NOTHING")
	sh.types("SELECT 'half"+ctrlC, "^C", "headwater> ")

	sh.types("SELECT amount FROM orders EMIT CHANGES;\r", "1250")
	w.sql("INSERT INTO orders (amount) VALUES (31415)")
	sh.sees("31415")
	sh.types(ctrlC, "(cancelled)", "headwater> ")
	sh.enters("SET 'auto.offset.reset' = 'latest';")
	sh.enters("SHOW PROPERTIES;", "latest")

	sh.enters("CREATE SOURCE STREAM a (n INT) WITH (uri = 'http://me:hunter2@127.0.0.1:1/a?api_key=hunter3', poll = 'never');", "created")
	sh.enters("CREATE SOURCE STREAM b (n INT) WITH (uri = 'http://127.0.0.1:1/b', bearer_token = 'hunter4', 'header.X-Api-Key' = 'hunter5');", "created")
	sh.enters("CREATE SOURCE STREAM c (n INT) WITH (bearer_token 'hunter6');", "error: ")
	sh.enters("DEFINE t = 'hunter7';")
	sh.enters("SELECT 6 * 7 AS answer;", "42")
	if sh.types(ctrlD); sh.cmd.Wait() != nil {
		w.Fatalf("the shell ended with %v", sh.cmd.ProcessState)
	}

	history := w.await("history", "bearer_token = '***'")
	info, err := os.Stat(filepath.Join(w.dir, "history"))
	if err != nil || info.Mode().Perm() != 0o600 || strings.Contains(history, "hunter") {
		w.Fatalf("the history (%v, %v) is:\n%s", info, err, history)
	}
	again := w.openShell(args...)
	again.enters(up, "42")
	if again.types("exit\r"); again.cmd.Wait() != nil {
		w.Fatalf("the shell ended with %v", again.cmd.ProcessState)
	}
}

func TestShell(t *testing.T) { driveShell(newWorkspace(t)) }

// serveForAdmin starts a server with an admin, and returns its URL.
func (w *workspace) serveForAdmin() string {
	w.env = append(w.env, "HEADWATER_ADMIN_AUTH=root:p@ss:w/rd", "HEADWATER_READ_AUTH=guest:other", "HEADWATER_AUTH=root:p@ss:w/rd")
	w.background("server.log", "run", "--listen", "127.0.0.1:0")
	return regexp.MustCompile(`http://\S+`).FindString(w.await("server.log", "caught up"))
}

func TestShellThroughAServer(t *testing.T) {
	w := newWorkspace(t)
	driveShell(w, "--server", w.serveForAdmin(), "--data", "elsewhere")
}

func TestCommandsThroughAServer(t *testing.T) {
	w := newWorkspace(t)
	server := w.serveForAdmin()
	through := func(stdin string, args ...string) outcome {
		return w.try(stdin, append(args, "--server", server, "--data", "elsewhere")...)
	}
	const lines = `{"id": 1, "d": 0.1}` + "\n{broken\n" + `{"id": 2, "d": 1e300, "t": "é\u0000"}` + "\n"
	if o := through(lines, "append", "t", "--event-id", "$.id", "--key", "$.id"); !strings.Contains(o.stderr, "appended 2 events") {
		t.Fatalf("an append gives %+v", o)
	}
	if o := w.try(lines, "append", "t", "--event-id", "$.id"); !strings.Contains(o.stderr, "left out 2 duplicates") {
		t.Fatalf("the same append beside the server gives %+v", o)
	}
	w.expect("the rejects", w.sql("SELECT COUNT(*) AS n FROM rejects WHERE record = '{broken'"), "N\n2\n")
	w.sql("CREATE STREAM s (d DOUBLE, t STRING) WITH (kafka_topic = 't', value_format = 'JSON'); CREATE STREAM c AS SELECT * FROM s; SELECT * FROM c; PAUSE c")
	for _, args := range [][]string{
		{"sql", "-e", "SELECT d, d * 1e300 AS huge, t, CAST(1.50 AS DECIMAL(5, 2)) AS exact FROM s; SHOW STREAMS"},
		{"sql", "-e", "SELECT nothing FROM s"},
		{"read", "t", "--keys", "--from", "1"}, {"read", "t", "--from", "2020-01-01"}, {"read", "missing"},
		{"status", "--format", "json"}, {"reset", "c", "--to", "earliest"}, {"reset", "c", "--to", "latest"},
	} {
		if got, want := through("", args...), w.try("", args...); got != want {
			t.Errorf("%q gives %+v through the server, and %+v beside it", args, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(w.dir, "elsewhere")); err == nil {
		t.Error("a data directory was made")
	}
	for _, c := range []struct{ auth, command, want string }{
		{"root:wrong", "status", "needs a valid user and password"},
		{"guest:other", "append t", "needs the role write"},
		{"guest:other", "run --once", "cannot be done through a server"},
	} {
		w.env = append(w.env, "HEADWATER_AUTH="+c.auth)
		if o := through("{}", strings.Fields(c.command)...); o.code != 1 || !strings.Contains(o.stderr, c.want) {
			t.Errorf("%s as %s gives %+v", c.command, c.auth, o)
		}
	}
}
