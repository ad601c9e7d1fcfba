package server_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/headwater-stream/headwater/internal/server"
)

var queryID = regexp.MustCompile(`(query|transient)_\w+`)

func withoutID(text string) string { return queryID.ReplaceAllString(text, "ID") }

func TestStatementsGiveEntities(t *testing.T) {
	everyWay(t, func(s *site) {
		s.do("GET /info", "").has(200, `{"KsqlServerInfo":{"version":"0.`, `"serverStatus":"RUNNING"`)
		s.do("GET /healthcheck", "").has(200, `"commandRunner":{"isHealthy":true}`)
		s.do("POST /ksql", `{"ksql":`+quote(pipeline)+`,"other":1,"sessionVariables":null,"commandSequenceNumber":3,
			"streamsProperties":{"auto.offset.rest":"x","ksql.streams.num.stream.threads":4,"a":null,"b":[true]}}`, "Content-Type", "text/plain").
			has(200, `"@type":"currentStatus","commandId":"stream/ORDERS/create","commandSequenceNumber":1`, `"queryId":null,"status":"SUCCESS"`,
				`"queryId":"CTAS_TOTALS_`, `"statementText":"CREATE TABLE totals AS`, `"warnings":[]`)
		s.do("GET /status", "").has(200, `"table/TOTALS/create":"SUCCESS"`)
		s.do("GET /status/table/%60TOTALS%60/create", "").has(200, `"status":"SUCCESS"`, `"queryId":"CTAS_TOTALS_`)
		s.do("GET /status/table/NOTHING/create", "").has(404)
		s.equal(s.ksql("SET 'auto.offset.reset' = 'earliest'; INSERT INTO orders (n) VALUES (1);").has(200), "[]")
		s.ksql(`CREATE TYPE money AS DECIMAL(9, 2);
			CREATE TABLE hourly AS SELECT item, COLLECT_LIST(STRUCT(n := n)) AS ns FROM orders WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY item;`).has(200)
		for sql, parts := range map[string][]string{
			"LIST STREAMS;":                    {`"@type":"streams"`, `{"isWindowed":false,"keyFormat":"KAFKA","name":"ORDERS","topic":"orders","type":"STREAM","valueFormat":"JSON"}`},
			"SHOW TABLES;":                     {`"@type":"tables"`, `"isWindowed":true`, `"type":"TABLE"`},
			"SHOW TABLES EXTENDED;":            {`"@type":"source_descriptions"`, `"name":"HOURLY"`},
			"SHOW QUERIES;":                    {`"@type":"queries"`, `"queryType":"PERSISTENT","sinkKafkaTopics":["TOTALS"],"sinks":["TOTALS"],"state":"RUNNING","statusCount":{"RUNNING":1}`},
			"SHOW QUERIES EXTENDED;":           {`"@type":"query_descriptions"`, `"sources":["ORDERS"]`},
			"SHOW TOPICS;":                     {`"@type":"kafka_topics"`, `{"name":"orders","replicaInfo":[1]}`},
			"SHOW PROPERTIES;":                 {`{"name":"auto.offset.reset","scope":"KSQL","value":"earliest"}`},
			"DEFINE a = 'b'; SHOW VARIABLES;":  {`"@type":"variables"`, `"variables":[{"name":"A","value":"b"}]`},
			"SHOW TYPES;":                      {`"MONEY":{`, `"parameters":{"precision":9,"scale":2}`},
			"SHOW FUNCTIONS; SHOW CONNECTORS;": {`"name":"ABS","type":"SCALAR"`, `"connectors":[]`},
			"SHOW SOURCES; SHOW SINKS;":        {`"sources":[]`, `"sinks":[]`},
			"DESCRIBE FUNCTION abs;":           {`"signature":"ABS(`},
			"DESCRIBE orders;":                 {`"@type":"sourceDescription"`, `{"name":"ID","schema":{"fields":null,"memberSchema":null,"type":"STRING"},"type":"KEY"}`, `"partitions":1`, `"readQueries":[{"id":"CTAS_TOTALS_`, `"windowType":null`},
			"DESCRIBE hourly EXTENDED;":        {`"windowType":"TUMBLING"`, `"memberSchema":{"fields":[{"name":"N"`},
			"EXPLAIN totals;":                  {`"@type":"queryDescription"`, `"sinks":["TOTALS"],"sources":["ORDERS"]`, `read ORDERS`},
			"EXPLAIN SELECT n FROM orders;":    {`"fields":[{"name":"N"`, `"sources":["ORDERS"],"statementText":"SELECT n FROM orders;"`},
		} {
			s.ksql(sql).has(200, parts...)
		}
		s.ksql("PAUSE totals; SHOW QUERIES; TERMINATE ALL;").has(200, `"state":"PAUSED"`, `"commandId":"terminate/ALL/execute"`)

		body := s.ksql("DROP TABLE hourly; DROP TABLE nothing; DROP TABLE totals;").has(400, `{"@type":"statement_error","error_code":40001`,
			`"statementText":"DROP TABLE nothing;","entities":[{"@type":"currentStatus","commandId":"table/HOURLY/drop"`)
		if strings.Contains(body, "\n") {
			s.Errorf("an error has several lines: %s", body)
		}
		s.ksql("DROP TABLE totals; SELECT * FROM orders;").has(400, `"error_code":40002`)
		s.stream("DROP TABLE totals;", "").has(400, `"error_code":40001`)
		s.stream("SELECT 1; DROP TABLE totals;", "").has(400, `"error_code":40001`)
		s.ksql("CREATE STRAEM x;").has(400, `"error_code":40001`, `"entities":[]`)
		s.do("POST /ksql", `{"ksql":"SHOW TABLES;","streamsProperties":{"auto.offset.reset":"never"}}`).has(400, "earliest, latest")
		for _, broken := range []string{``, `{"ksql":"DROP TABLE totals;"`, `[]`, `{}`, `{"ksql":1}`, `{"ksql":"DROP TABLE totals;"} {}`} {
			for _, path := range []string{"/ksql", "/query", "/query-stream", "/close-query", "/inserts-stream"} {
				s.do("POST "+path, broken).has(400, `{"@type":"generic_error","error_code":40000`)
			}
		}
		s.ksql("SHOW TABLES;").has(200, "TOTALS")
	})
}

func TestFramings(t *testing.T) {
	everyWay(t, func(s *site) {
		s.ksql(pipeline + "INSERT INTO orders VALUES ('a', 'jam', 1), ('b', 'tea', 2);").has(200)
		const header = `{"queryId":"ID","columnNames":["ITEM","N"],"columnTypes":["STRING","INTEGER"]}`
		asLines, asArray := header+"\n[\"jam\",1]\n[\"tea\",2]\n", "["+header+",\n[\"jam\",1],\n[\"tea\",2]]"
		asV1 := "[{\"header\":{\"queryId\":\"ID\",\"schema\":\"`ITEM` STRING KEY, `N` INTEGER\"}},\n" + `{"row":{"columns":["jam",1]}},` + "\n" + `{"row":{"columns":["tea",2]}}]`
		for _, test := range [][3]string{
			{"/query-stream", "", asLines}, {"/query-stream", "*/*", asLines}, {"/query-stream", lines, asLines},
			{"/query-stream", array + "; charset=utf-8", asArray}, {"/query-stream", v1, asV1},
			{"/query", "", asV1}, {"/query", array, asV1}, {"/query", v1 + ";charset=UTF-8", asV1}, {"/query", lines, asLines}, {"/query", "*/*", asLines},
		} {
			s.equal(withoutID(s.do("POST "+test[0], `{"ksql":"SELECT * FROM totals ORDER BY n;"}`, "Accept", test[1]).has(200)), test[2])
		}
		s.equal(withoutID(s.stream("SELECT * FROM totals WHERE item = 'none';", array).has(200)), "["+header+"]")
		s.stream("SELECT 1.50 AS d, CAST('2027-01-31T09:30:00' AS TIMESTAMP) AS t, CAST('2027-01-31' AS DATE) AS e, STRUCT(a := MAP('k' := ARRAY[1])) AS s;", "").
			has(200, "\"DECIMAL(3, 2)\",\"TIMESTAMP\",\"DATE\",\"STRUCT<`A` MAP<STRING, ARRAY<INTEGER>>>\"]", `[1.50,"2027-01-31T09:30:00.000","2027-01-31",{"A":{"k":[1]}}]`)
		s.stream("PRINT orders FROM BEGINNING LIMIT 1;", "").has(200, `"a","{\"ITEM\":\"jam\",\"N\":1}"]`)

		pushes := map[string]*reply{}
		for _, accept := range []string{lines, array, v1} {
			pushes[accept] = s.stream("SELECT * FROM totals EMIT CHANGES LIMIT 1;", accept)
		}
		s.ksql("INSERT INTO orders VALUES ('c', 'tea', 3);").has(200)
		s.equal(withoutID(pushes[lines].has(200)), header+"\n[\"tea\",5]\n")
		s.equal(withoutID(pushes[array].has(200)), "["+header+",\n[\"tea\",5]]")
		pushes[v1].has(200, "`ITEM` STRING, `N` INTEGER\"}},\n"+`{"row":{"columns":["tea",5]}},`+"\n"+`{"finalMessage":"Limit Reached"}]`)
	})
}

func TestTombstonesAndClosing(t *testing.T) {
	everyWay(t, func(s *site) {
		s.ksql("CREATE TABLE t (k STRING PRIMARY KEY, n INT) WITH (kafka_topic = 't', value_format = 'JSON', partitions = 2); INSERT INTO t VALUES ('a', 0);").has(200)
		all, plain := s.stream("SELECT * FROM t EMIT CHANGES;", v1), s.stream("SELECT * FROM t EMIT CHANGES;", lines)
		byKey, byValue := s.stream("SELECT * FROM t WHERE k = 'a' EMIT CHANGES;", v1), s.stream("SELECT * FROM t WHERE n = 1 EMIT CHANGES;", v1)
		var ids []string
		for _, r := range []*reply{all, plain, byKey, byValue} {
			ids = append(ids, queryID.FindString(r.line()))
		}
		row := func(values string) string { return `{"row":{"columns":[` + values + `]}},` }
		const tombstone = `{"row":{"columns":["a",null],"tombstone":true}},`
		s.ksql("INSERT INTO t VALUES ('b', 5);").has(200)
		s.equal(all.line()+plain.line(), row(`"b",5`)+`["b",5]`)
		s.ksql("INSERT INTO t VALUES ('a', 1);").has(200)
		s.equal(all.line()+byKey.line()+byValue.line()+plain.line(), strings.Repeat(row(`"a",1`), 3)+`["a",1]`)
		s.remove("t", "a")
		s.equal(all.line()+byKey.line()+byValue.line(), strings.Repeat(tombstone, 3))
		s.ksql("INSERT INTO t VALUES ('a', 2);").has(200)
		s.equal(all.line()+byKey.line()+plain.line(), strings.Repeat(row(`"a",2`), 2)+`["a",2]`)

		for _, id := range ids[:2] {
			s.equal(s.do("POST /close-query", `{"queryId":"`+id+`"}`).has(200), "")
			s.do("POST /close-query", `{"queryId":"`+id+`"}`).has(400, `"error_code":40000`)
		}
		s.equal(all.has(200)+plain.has(200), `{"finalMessage":"Query Completed"}]`)
		byValue.Body.Close()
		s.awaitMetric("headwater_http_push_queries 1")
		s.ksql("DROP TABLE t DELETE TOPIC;").has(200)
		byKey.has(200, `{"errorMessage":{"@type":"statement_error","error_code":40400`, "}}]")
	})
}

func TestInsertsStream(t *testing.T) {
	everyWay(t, func(s *site) {
		s.ksql("CREATE TABLE t (k STRING PRIMARY KEY, `lower` DECIMAL(4, 2), at TIMESTAMP, tags ARRAY<STRING>) WITH (kafka_topic = 't', value_format = 'AVRO', partitions = 1);").has(200)
		body, send := io.Pipe()
		go fmt.Fprintln(send, `{"target":"t"}`)
		acks := s.open("POST /inserts-stream", body)
		for i, row := range []string{`{"k":"a","lower":1.5,"AT":"2027-01-31T09:30:00.000","tags":["x"]}`, `{"K":"b"}`} {
			fmt.Fprintln(send, row)
			s.equal(acks.line(), fmt.Sprintf(`{"status":"ok","seq":%d}`, i))
			s.equal(s.rows("SELECT COUNT(*) FROM t"), fmt.Sprintf("[%d]", i+1))
		}
		fmt.Fprintln(send, `{"k":`)
		acks.has(200, `"error_code":40000`, `"seq":2,"status":"error"`)
		send.Close()
		s.equal(s.rows("SELECT * FROM t WHERE k = 'a'"), `["a",1.50,"2027-01-31T09:30:00.000",["x"]]`)

		var many strings.Builder
		for i := range 10_000 {
			fmt.Fprintf(&many, "{\"k\":\"%d\"}\r\n", i)
		}
		var all []struct {
			Status, Message string
			Seq             int
		}
		reply := s.do("POST /inserts-stream", "{\"target\":\"`T`\"}\n"+many.String()+"{\"tags\":[]}\n{\"k\":\"late\"}", "Accept", array).has(200)
		if err := json.Unmarshal([]byte(reply), &all); err != nil || len(all) != 10_001 || all[9_999].Status != "ok" || all[10_000].Seq != 10_000 ||
			!strings.HasPrefix(all[10_000].Message, "a row of a table needs") {
			s.Fatalf("%d acknowledgements, %v: …%s", len(all), err, reply[max(0, len(reply)-300):])
		}
		s.equal(s.do("POST /inserts-stream", "{\"target\":\"t\"}\n{\"k\":\"last\"}", "Accept", array).has(200), `[{"status":"ok","seq":0}]`)
		s.equal(s.do("POST /inserts-stream", `{"target":"t"}`, "Accept", array).has(200), `[]`)
		for _, wrong := range []string{"null", "[1]", `{"k":"c","lower":"x"}`} {
			s.do("POST /inserts-stream", "{\"target\":\"t\"}\n"+wrong).has(200, `"seq":0,"status":"error"`)
		}
		s.do("POST /inserts-stream", "{\"target\":\"rejects\"}\n{}").has(400, "read-only")
		s.do("POST /inserts-stream", "{\"target\":\"u\"}\n{}").has(400, "there is no stream or table u")
		s.equal(s.rows("SELECT COUNT(*) FROM t"), "[10003]")
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	s := serve(t, t.TempDir(), listen(t), server.Config{TLS: &tls.Config{Certificates: donor.TLS.Certificates}})
	for _, major := range []int{1, 2} {
		s.use(&http.Transport{TLSClientConfig: donor.Client().Transport.(*http.Transport).TLSClientConfig.Clone(), ForceAttemptHTTP2: major == 2})
		r := s.stream("SELECT 1;", "")
		if r.has(200, "[1]"); r.ProtoMajor != major || r.TLS == nil {
			t.Errorf("spoke %s, want HTTP/%d over TLS", r.Proto, major)
		}
	}
}

// A lookup of a key takes a short cut, which OR FALSE rules out.
func TestKeyLookupsAgreeWithThePlan(t *testing.T) {
	s := newSite(t, server.Config{})
	s.ksql(`CREATE STREAM e (a STRING, b INT, n DOUBLE) WITH (kafka_topic = 'e', value_format = 'JSON', key_format = 'JSON', partitions = 3);
		CREATE TABLE one AS SELECT a, SUM(n) AS n, COLLECT_LIST(b) AS bs FROM e GROUP BY a;
		CREATE TABLE two AS SELECT SUM(n) AS n, b, a FROM e GROUP BY a, b HAVING SUM(n) > 0;
		CREATE TABLE three AS SELECT b, COUNT(*) AS n FROM two GROUP BY b;
		CREATE TABLE hourly AS SELECT a, COUNT(*) AS n FROM e WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY a;`).has(200)
	found := 0
	for _, values := range []string{"('x', 1, 1.5), ('', 2, 2), ('é''', 1, 3)", "('x', 1, -1.5), ('1', -7, 1)"} {
		s.ksql("INSERT INTO e VALUES " + values + ";").has(200)
		for _, sql := range []string{
			"* FROM one WHERE a = 'x'", "* FROM one WHERE a = ''", "* FROM one WHERE a = 'é'''", "* FROM one WHERE a = 'X'", "* FROM one WHERE a = NULL",
			"n AS a, a AS n, * FROM one WHERE a = 'x'", "bs, bs FROM one WHERE a = 'x'", "n, ROWTIME FROM one WHERE a = 'x'", "* FROM one WHERE a = 1",
			"* FROM one WHERE a = 'x' AND a = ''", "* FROM one WHERE a = 'x' AND n = 0", "nothing FROM one WHERE a = 'x'", "* FROM hourly WHERE a = 'x'",
			"* FROM two WHERE a = 'x' AND b = 1", "* FROM two WHERE b = -7 AND a = '1'", "* FROM two WHERE b = 2", "* FROM two WHERE a = '1' AND b = 4294967289",
			"* FROM three WHERE b = 1", "* FROM three WHERE b = 1.5", "* FROM three WHERE b = '1'",
		} {
			short, planned := s.stream("SELECT "+sql, v1), s.stream("SELECT "+sql+" OR FALSE", v1)
			got, want := short.has(planned.StatusCode), planned.has(planned.StatusCode)
			if found += strings.Count(got, `"row"`); planned.StatusCode == 200 {
				s.equal(withoutID(got), withoutID(want))
			}
		}
	}
	if found < 20 {
		t.Errorf("only %d rows were compared", found)
	}
	s.ksql("DROP TABLE one DELETE TOPIC; CREATE TABLE one AS SELECT a, COUNT(*) AS n FROM e GROUP BY a;").has(200)
	s.equal(s.rows("SELECT * FROM one WHERE a = 'x'"), `["x",2]`)
	s.do("POST /api/v1/sql", `{"sql":"SELECT 1 WHERE ?; SELECT * FROM one WHERE a = ?","parameters":[true,"x"]}`).has(200, `{"row":["x",2]}`)
}

func TestKeyLookupsSeeAllThatWasAcknowledged(t *testing.T) {
	s := newSite(t, server.Config{})
	s.ksql(pipeline).has(200)
	var clients sync.WaitGroup
	for client := range 4 {
		clients.Go(func() {
			for n := 1; n <= 15; n++ {
				s.ksql(fmt.Sprintf("INSERT INTO orders (item, n) VALUES ('%d', 1);", client)).has(200)
				s.equal(s.rows(fmt.Sprintf("SELECT n FROM totals WHERE item = '%d'", client)), fmt.Sprintf("[%d]", n))
			}
		})
	}
	clients.Wait()
	s.ksql("PAUSE totals; INSERT INTO orders (item, n) VALUES ('0', 1);").has(200)
	for range 2 {
		if r := s.stream("SELECT n FROM totals WHERE item = '0'", ""); !strings.Contains(r.Header.Get("Headwater-Warning"), "1 record behind") {
			t.Errorf("a stale answer has no warning: %v", r.Header)
		}
	}
}
