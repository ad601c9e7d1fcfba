package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/server"
)

const numbers = "CREATE STREAM numbers (k STRING KEY, n INT, text STRING) WITH (kafka_topic = 'numbers', value_format = 'JSON', partitions = %d);"

// Queries join while events keep coming. Each must get every event from its header on, once and in order.
func TestPushQueriesMissNothing(t *testing.T) {
	everyWay(t, func(s *site) {
		const events, keys = 90, 3
		s.ksql(fmt.Sprintf(numbers, 2)).has(200)
		var readers sync.WaitGroup
		for n := range events {
			if n%5 == 0 {
				from, first := "latest", n
				if n%10 == 0 {
					from, first = "earliest", 0
				}
				r := s.do("POST /query-stream", fmt.Sprintf(`{"sql":"SELECT n FROM numbers EMIT CHANGES LIMIT %d;","properties":{"auto.offset.reset":%q}}`, events-first, from))
				readers.Go(func() {
					r.line()
					last := map[int]int{}
					for range events - first {
						got, _ := strconv.Atoi(strings.Trim(r.line(), "[]"))
						if before, seen := last[got%keys]; got < first || seen && got != before+keys || !seen && got >= first+keys {
							s.Errorf("a query from %d got %d after %v", first, got, last)
						}
						last[got%keys] = got
					}
				})
			}
			s.ksql(fmt.Sprintf("INSERT INTO numbers (k, n) VALUES ('%d', %d);", n%keys, n)).has(200)
		}
		readers.Wait()
	})
}

func TestAFaultLeavesOutOnlyWhatReadsIt(t *testing.T) {
	s := newSite(t, server.Config{})
	s.ksql(fmt.Sprintf(numbers, 1)).has(200)
	text, n := s.stream("SELECT text FROM numbers EMIT CHANGES LIMIT 1;", ""), s.stream("SELECT n FROM numbers EMIT CHANGES LIMIT 1;", "")
	s.do("POST /topics/numbers", `[{"n":"one","text":"a"},{"n":2,"text":"b"}]`).has(200)
	text.has(200, "\n[\"a\"]\n")
	n.has(200, "\n[2]\n")
}

// flood appends more than a tail and the sockets hold, while a client reads it all.
func flood(s *site) (events int) {
	const batches, rows = 48, 16
	healthy := s.stream("SELECT n FROM numbers EMIT CHANGES;", "")
	defer healthy.Body.Close()
	healthy.line()
	for range batches {
		var body strings.Builder
		for i := range rows {
			fmt.Fprintf(&body, `{"n":%d,"text":"%s"}`+"\n", events+i, strings.Repeat("x", 40_000))
		}
		s.do("POST /topics/numbers", body.String()).has(200)
		for range rows {
			s.equal(healthy.line(), fmt.Sprintf("[%d]", events))
			events++
		}
	}
	return events
}

func TestASlowClientHoldsBackNobodyAndLosesNothing(t *testing.T) {
	s := newSite(t, server.Config{StallTimeout: time.Hour})
	s.ksql(fmt.Sprintf(numbers, 1) + "CREATE TABLE total AS SELECT COUNT(*) AS n FROM numbers;").has(200)
	slow := s.stream("SELECT n, text FROM numbers EMIT CHANGES;", "")
	events := flood(s)
	s.equal(s.rows("SELECT n FROM total"), fmt.Sprintf("[%d]", events))
	slow.line()
	for n := range events + 1 {
		if n == events {
			s.do("POST /topics/numbers", fmt.Sprintf(`{"n":%d}`, n)).has(200)
		}
		got, _, _ := strings.Cut(slow.line(), ",")
		s.equal(got, fmt.Sprintf("[%d", n))
	}
}

func TestAStalledClientIsDropped(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			s := newSite(t, server.Config{StallTimeout: 2 * time.Second})
			s.ksql(fmt.Sprintf(numbers, 1)).has(200)
			s.speak(http2)
			stalled := s.stream("SELECT REPLACE(text, 'x', text) FROM numbers EMIT CHANGES;", "")
			s.speak(false)
			s.do("POST /topics/numbers", strings.Repeat(`{"text":"`+strings.Repeat("x", 1000)+"\"}\n", 20)).has(200)
			s.awaitMetric("headwater_http_push_queries 0")
			if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
				t.Error("the reply ended as if it were whole")
			}
		})
	}
}

func TestThePushLimit(t *testing.T) {
	s := newSite(t, server.Config{MaxPushQueries: 2, MaxQueries: 1})
	s.ksql(pipeline).has(200)
	const sql = "SELECT * FROM orders EMIT CHANGES;"
	first := s.stream(sql, "")
	s.sql(sql)
	s.stream(sql, "").has(400, `"error_code":40003`)
	s.do("GET /api/v1/records/orders?follow=true", "").has(400, `"error_code":40003`)
	s.equal(s.rows("SELECT COUNT(*) FROM orders"), "[0]")
	first.Body.Close()
	s.awaitMetric("headwater_http_push_queries 1")
	s.stream("SELECT * FROM orders EMIT CHANGES LIMIT 0;", "").has(200)
}

func TestStoppingEndsOpenQueries(t *testing.T) {
	everyWay(t, func(s *site) {
		s.ksql(pipeline).has(200)
		body, send := io.Pipe()
		defer send.Close()
		go fmt.Fprintln(send, `{"target":"orders"}`)
		const sql = "SELECT * FROM totals EMIT CHANGES;"
		open := []*reply{
			s.stream(sql, v1), s.stream(sql, array), s.stream(sql, lines), s.sql(sql),
			s.do("GET /api/v1/records/orders?follow=true", ""), s.open("POST /inserts-stream", body),
		}
		s.stop()
		for _, r := range open {
			for values := json.NewDecoder(strings.NewReader(r.has(200, `"error_code":50303`))); values.More(); {
				if err := values.Decode(new(any)); err != nil {
					s.Fatalf("%s ended in broken JSON: %v", r.Request.URL.Path, err)
				}
			}
		}
	})
}
