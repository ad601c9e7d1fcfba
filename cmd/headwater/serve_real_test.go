//go:build integration && unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestWorkersOnKafkaServeEachOthersData(t *testing.T) {
	d := newDeployment(newWorkspace(t), fromServices(t, "TEST_KAFKA_BROKERS"))
	for _, name := range []string{"a", "b"} {
		d.background(name+".log", "run", "--listen", "127.0.0.1:0", "--data", name)
	}
	a, b := d.servedAt("a.log"), d.servedAt("b.log")
	call := func(url, body, want string) {
		t.Helper()
		if status, text := d.post(http.DefaultClient, d.named(url), d.named(body)); status != http.StatusOK || !strings.Contains(text, want) {
			t.Fatalf("%s %s: %d %s, want %s", url, body, status, text, want)
		}
	}
	call(a+"/ksql", `{"ksql":"CREATE STREAM @e (k STRING, n INT) WITH (kafka_topic = '@e', format = 'JSON', partitions = 2);`+
		`CREATE TABLE @t AS SELECT k, SUM(n) AS n FROM @e GROUP BY k;"}`, "SUCCESS")
	push, err := http.Post(b+"/query-stream", "", strings.NewReader(d.named(`{"sql":"SELECT n FROM @e EMIT CHANGES LIMIT 3;"}`)))
	if err != nil {
		t.Fatal(err)
	}
	defer push.Body.Close()
	for i, write := range [][3]string{
		{a + "/topics/@e?event_id=$.n", `{"k":"x","n":1}`, `"stored":1`},
		{a + "/inserts-stream", `{"target":"@e"}` + "\n" + `{"k":"x","n":2}`, `"ok"`},
		{b + "/ksql", `{"ksql":"INSERT INTO @e VALUES ('x', 4);"}`, "[]"},
	} {
		call(write[0], write[1], write[2])
		for _, url := range []string{b, a, b} {
			call(url+"/query-stream", `{"sql":"SELECT * FROM @t WHERE k = 'x';"}`, fmt.Sprintf(`["x",%d]`, 2<<i-1))
		}
	}
	call(b+"/topics/@e?event_id=$.n", `{"k":"x","n":1}`, `"duplicates":1`)
	if text, err := io.ReadAll(push.Body); err != nil || !strings.HasSuffix(string(text), "}\n[1]\n[2]\n[4]\n") {
		t.Errorf("the push query gave %s, %v", text, err)
	}
	link, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.TrimSpace(d.run("console", "--data", "c")), nil)
	resp, err := http.DefaultTransport.RoundTrip(link)
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); len(resp.Cookies()) != 1 {
		t.Errorf("the link gave %s", resp.Status)
	}
}
