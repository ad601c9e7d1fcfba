package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
)

// receiver acts once on each Idempotency-Key, and refuses a body with a negative amount.
type receiver struct {
	*workspace
	mu     sync.Mutex
	bodies map[string]string
	rows   map[string][]map[string]string // By path.
}

func (r *receiver) ServeHTTP(out http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return // The sender was killed.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := req.Header.Get("Idempotency-Key")
	earlier, repeated := r.bodies[key]
	r.bodies[key] = string(body)
	switch rows, err := parseFile("jsonl", body); {
	case err != nil || repeated && earlier != string(body):
		r.Errorf("the key %q came with %.200s after %.200s: %v", key, body, earlier, err)
	case bytes.Contains(body, []byte(`"amount":-`)):
		http.Error(out, "the amount is negative", http.StatusUnprocessableEntity)
	case !repeated:
		r.rows[req.URL.Path] = append(r.rows[req.URL.Path], rows...)
	}
}

func (r *receiver) got(path string) []map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rows[path]
}

func (w *workspace) receive() (r *receiver, url string) {
	r = &receiver{workspace: w, bodies: map[string]string{}, rows: map[string][]map[string]string{}}
	server := httptest.NewServer(r)
	w.Cleanup(server.Close)
	return r, server.URL
}

func httpSinks() (kinds []sinkKind) {
	for _, c := range []struct {
		name, more string
		round      int
	}{
		{"requests", "max_in_flight = 4", 200},
		{"batches", "batch_size = 50, max_in_flight = 3, 'header.Content-Type' = 'application/x-ndjson'", 1000},
	} {
		kinds = append(kinds, sinkKind{c.name, func(w *workspace) sinkTarget {
			r, url := w.receive()
			return sinkTarget{
				properties: func(input string) string { return fmt.Sprintf("uri = '%s/%s', %s", url, input, c.more) },
				events:     func() []string { return idsOf(r.got("/events")) },
				totals:     func() []string { return totalsOf(r.got("/totals")) },
				refuses:    true,
				round:      c.round,
			}
		}})
	}
	return kinds
}

func TestExampleOfAnAlert(t *testing.T) {
	w := newWorkspace(t)
	r, url := w.receive()
	w.env = append(w.env, "WEBHOOK_URL="+url+"/hook", "LOG="+w.dir+"/log.jsonl")
	log, err := os.ReadFile(example(t, "alert/requests.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	// The window passes the threshold in the first run, and changes in the next.
	for _, lines := range []int{9, 11, 12, 12} {
		w.write("log.jsonl", string(bytes.Join(bytes.SplitAfter(log, []byte("\n"))[:lines], nil)))
		w.run("run", example(t, "alert/pipeline.sql"), "--once")
	}
	w.expect("the alerts", fmt.Sprint(r.got("/hook")), "[map[text:checkout: 3 of 6 requests failed in the minute from 09:30 UTC]]")
}
