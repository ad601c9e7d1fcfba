//go:build unix

package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func (w *workspace) servedAt(log string) string {
	return regexp.MustCompile(`http://[0-9.:]+`).FindString(w.await(log, "caught up"))
}

func (w *workspace) post(client *http.Client, url, body string) (int, string) {
	w.Helper()
	resp, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		w.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func TestRunServesUntilSIGTERM(t *testing.T) {
	w := newWorkspace(t)
	w.write("p.sql", "CREATE STREAM hooks (n INT) WITH (kafka_topic = 'hooks', value_format = 'JSON', partitions = 1);")
	w.write("f.jsonl", `{"n":1}`+"\n")
	cmd := w.background("log", "run", "p.sql", "--listen", "127.0.0.1:0", "--log-format", "json")
	url := w.servedAt("log")

	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	const create = `{"ksql":"CREATE SOURCE STREAM f WITH (uri = 'f.jsonl');"}`
	if status, text := w.post(browser, url+"/ksql", create); status != http.StatusForbidden {
		t.Fatalf("before signing in: %d %s", status, text)
	}
	resp, err := browser.Get(strings.TrimSpace(w.run("console")))
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if status, text := w.post(browser, url+"/ksql", create); status != http.StatusOK {
		t.Fatalf("after signing in: %d %s", status, text)
	}

	push, err := http.Post(url+"/query", "", strings.NewReader(`{"ksql":"SELECT * FROM hooks EMIT CHANGES;"}`))
	if err != nil {
		t.Fatal(err)
	}
	defer push.Body.Close()
	_ = cmd.Process.Signal(syscall.SIGTERM)
	text, err := io.ReadAll(push.Body)
	if err != nil || !json.Valid(text) || !strings.Contains(string(text), "50303") || cmd.Wait() != nil {
		t.Errorf("the query ended in %s, %v, and the command with %v", text, err, cmd.ProcessState)
	}
	for line := range strings.Lines(w.await("log", "serving on")) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
	if o := w.try("", "console"); o.code != 1 || !strings.Contains(o.stderr, "headwater run") {
		t.Errorf("console without a server: %+v", o)
	}
}

func TestAnAcknowledgedWebhookSurvivesAKill(t *testing.T) {
	w := newWorkspace(t)
	w.write("users", "# Who may call.\r\nwrite\thook:a b:c\r\n")
	w.env = append(w.env, "HEADWATER_READ_AUTH=view:secret")
	cmd := w.background("log", "run", "--listen", "127.0.0.1:0", "--credentials", "users")
	address := strings.TrimPrefix(w.servedAt("log"), "http://")
	for user, want := range map[string]int{"": 401, "view:secret@": 403, "hook:a%20b:c@": 200} {
		if status, text := w.post(http.DefaultClient, "http://"+user+address+"/topics/t", `{"n": 1}`); status != want {
			t.Errorf("as %q: %d %s", user, status, text)
		}
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	w.expect("the topic", w.run("read", "t"), `{"n": 1}`+"\n")
}

func TestRunRefusesAServerThatCannotStart(t *testing.T) {
	w := newWorkspace(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	w.write("p.sql", "CREATE TYPE t AS INT;")
	w.write("no-role", "root:hunter2\n")
	w.write("bad-role", "boss root:hunter2\n")
	for want, args := range map[string][]string{
		"in use":               {"--listen", taken.Addr().String()},
		"HOST:PORT":            {"--listen", "8088"},
		"line 1":               {"--listen", "127.0.0.1:0", "--credentials", "no-role"},
		"read, write or admin": {"--listen", "127.0.0.1:0", "--credentials", "bad-role"},
		"--tls-cert":           {"--listen", "127.0.0.1:0", "--tls-cert", "p.sql", "--tls-key", "p.sql"},
	} {
		if o := w.try("", append([]string{"run", "p.sql"}, args...)...); o.code != 1 || !strings.Contains(o.stderr, want) || strings.Contains(o.stderr, "hunter2") {
			t.Errorf("%q: %+v", args, o)
		}
	}
	w.expect("the types", w.sql("SHOW TYPES"), "NAME,TYPE\n")
	w.run("run", "p.sql", "--once", "--listen", taken.Addr().String())
}

func TestRunGoesOnWithoutItsDefaultPort(t *testing.T) {
	w := newWorkspace(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	w.env = append(w.env, "HEADWATER_LISTEN=", "TEST_DEFAULT_LISTEN="+taken.Addr().String())
	w.write("p.sql", "CREATE TYPE t AS INT;")
	w.background("log", "run", "p.sql")
	if log := w.await("log", "caught up"); !strings.Contains(log, "serving no HTTP") || !strings.Contains(log, "--listen") {
		t.Errorf("the log has no warning:\n%s", log)
	}
	w.expect("the types", w.sql("SHOW TYPES"), "NAME,TYPE\nT,INTEGER\n")
}

func TestAppendFitsKeysToATable(t *testing.T) {
	w := newWorkspace(t)
	w.background("log", "run", "--listen", "127.0.0.1:0")
	for table, flags := range map[string][]string{"near": nil, "far": {"--server", w.servedAt("log")}} {
		w.sql("CREATE TABLE " + table + " (id INT PRIMARY KEY, v STRING) WITH (kafka_topic = '" + table + "', value_format = 'JSON', partitions = 3);" +
			"INSERT INTO " + table + " VALUES (1234, 'old')")
		const lines = `{"id":"x","v":"a"}` + "\n" + `{"id":1234,"v":"b"}` + "\n" + `{"v":"c"}` + "\n" + `{"id":7,"v":"d"}`
		o := w.try(lines, append([]string{"append", table, "--key", "$.id", "--event-id", "$.v"}, flags...)...)
		if o.code != 1 || !strings.Contains(o.stderr, "appended 2 events") || !strings.Contains(o.stderr, "rejected 2 records") {
			t.Errorf("%s: %+v", table, o)
		}
		if o := w.try(`{"id":"y"}`, append([]string{"append", table, "--key", "$.id"}, flags...)...); o.code != 1 || !strings.Contains(o.stderr, "rejected 1 record") {
			t.Errorf("%s, with no key that fits: %+v", table, o)
		}
		w.expect(table, w.sql("SELECT * FROM "+table+" ORDER BY id"), "ID,V\n7,d\n1234,b\n")
		w.expect("the rejects", w.sql("SELECT COUNT(record) AS n FROM rejects WHERE task = 'append "+table+"'"), "N\n3\n")
	}
}
