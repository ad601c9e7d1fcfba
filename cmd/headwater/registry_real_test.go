//go:build integration && unix

package main

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
)

// mockRegistry is franz-go's imitation of Confluent's Schema Registry, which can fail.
type mockRegistry struct {
	http.Handler
	failure atomic.Int64 // A status to answer with, or 0.
}

func (d deployment) useRegistry() *mockRegistry {
	d.env = append(d.env, "HEADWATER_SCHEMA_REGISTRY_AUTH=user:pass:word")
	return &mockRegistry{Handler: srfake.NewRegistry(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("user:pass:word")))).Handler()}
}

// ServeHTTP adds format=serialized, which gives a Protobuf schema as its descriptor in Base64.
func (m *mockRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status := m.failure.Load(); status != 0 {
		http.Error(w, "<html>a proxy's page</html>", int(status))
		return
	} else if r.URL.Query().Get("format") != "serialized" {
		m.Handler.ServeHTTP(w, r)
		return
	}
	plain, reply := httptest.NewRecorder(), map[string]any{}
	m.Handler.ServeHTTP(plain, r)
	_ = json.Unmarshal(plain.Body.Bytes(), &reply)
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"default": fmt.Sprint(reply["schema"])})}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}).Compile(r.Context(), "default")
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	descriptor, _ := proto.Marshal(protodesc.ToFileDescriptorProto(files[0]))
	reply["schema"] = descriptor
	_ = json.NewEncoder(w).Encode(reply)
}

func TestClusterExchangesSchemasWithConfluentsClient(t *testing.T) {
	brokers := fromServices(t, "TEST_KAFKA_BROKERS")
	d := newDeployment(newWorkspace(t), brokers)
	server := httptest.NewServer(d.useRegistry())
	t.Cleanup(server.Close)
	d.env = append(d.env, "HEADWATER_SCHEMA_REGISTRY="+server.URL)
	client := func(action string) string {
		cmd := exec.CommandContext(t.Context(), "python3", "testdata/confluent.py", action, brokers, server.URL, d.named("@"))
		cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONUTF8=1", "PYTHONPATH="+fromServices(t, "TEST_CONFLUENT_PYTHONPATH")), t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", action, err)
		}
		return string(out)
	}
	client("produce")
	var script string
	for _, format := range []string{"AVRO", "JSON_SR", "PROTOBUF"} {
		name := map[string]string{"PROTOBUF": ", value_schema_full_name = 'Order'"}[format]
		script += fmt.Sprintf(`CREATE STREAM in_%[1]s WITH (kafka_topic = '@%[1]s', key_format = 'NONE', value_format = '%[1]s'%s);
			CREATE STREAM @%[1]s_out AS SELECT *, id + 1 AS next FROM in_%[1]s; SELECT * FROM @%[1]s_out;`, format, name)
	}
	d.expect("what Headwater read", d.run("sql", "--format", "json", "-e", d.named(script)),
		`{"ID":7,"SHOP":"é😀","TAGS":["a","b"],"AT":"2024-02-29T12:30:00.000","PRICE":-12.50,"NEXT":8}
{"ID":7,"SHOP":"é😀","TAGS":["a","b"],"NEXT":8}
{"ID":7,"SHOP":"é😀","TAGS":["a","b"],"AT":"2024-02-29T12:30:00.000","NEXT":8}
`)
	d.expect("what the client read", client("consume"),
		`{"AT": "2024-02-29 12:30:00+00:00", "ID": 7, "NEXT": 8, "PRICE": "-12.50", "SHOP": "é😀", "TAGS": ["a", "b"]}
{"ID": 7, "NEXT": 8, "SHOP": "é😀", "TAGS": ["a", "b"]}
{"AT": "2024-02-29T12:30:00Z", "ID": 7, "NEXT": 8, "SHOP": "é😀", "TAGS": ["a", "b"]}
`)
	// A subject that is deleted with its topic can take any schema next.
	d.sql(d.named(`DROP STREAM @avro_out DELETE TOPIC; CREATE STREAM @avro_out AS SELECT shop AS id FROM in_avro`))
	d.expect("the new stream", d.sql(d.named("SELECT * FROM @avro_out")), "ID\né😀\n")
}

func TestClusterWaitsForItsRegistry(t *testing.T) {
	d := newDeployment(newWorkspace(t), fromServices(t, "TEST_KAFKA_BROKERS"))
	registry := d.useRegistry()
	server := httptest.NewTLSServer(registry)
	t.Cleanup(server.Close)
	d.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	d.env = append(d.env, "HEADWATER_SCHEMA_REGISTRY="+server.URL, "HEADWATER_SCHEMA_REGISTRY_TLS_CA=ca.pem")
	f := newFeed(t, false, 5, 5)
	f.publish([]string{`{"k":"a"}`, `{"k":"b"}`})
	d.sql(d.named(`CREATE STREAM @in (k STRING KEY, n INT) WITH (kafka_topic = '@in', partitions = 2, format = 'AVRO');
		INSERT INTO @in VALUES ('a', 1); INSERT INTO @in VALUES ('b', 2); INSERT INTO @in VALUES ('a', 3);
		CREATE STREAM @plain (k STRING, n INT) WITH (kafka_topic = '@plain', partitions = 2, format = 'JSON'); INSERT INTO @plain VALUES ('a', 5);
		CREATE TABLE @reads WITH (format = 'JSON') AS SELECT k, SUM(n) AS n FROM @in GROUP BY k;
		CREATE TABLE @writes WITH (format = 'AVRO') AS SELECT k, SUM(n) AS n FROM @plain GROUP BY k;
		CREATE SOURCE TABLE @keyed (k STRING PRIMARY KEY) WITH (uri = '` + f.url + `/events', key_format = 'AVRO');
		CREATE SINK @out FROM @in WITH (uri = 'sqlite:out.db', table_name = 'sunk')`))

	// A 404 that is not the registry's own must not count as a schema that is missing.
	registry.failure.Store(http.StatusNotFound)
	worker := d.background("run.log", "run")
	for _, name := range []string{"@READS", "@WRITES", "@KEYED", "@OUT"} {
		d.until(name+" has met the outage", func() bool {
			for line := range strings.Lines(d.await("run.log", "")) {
				if strings.Contains(line, d.named(name)) && strings.Contains(line, "schema registry at "+server.URL+" answered 404") {
					return true
				}
			}
			return false
		})
	}
	registry.failure.Store(0)
	d.until("the sink has gone on", func() bool { return d.task("@OUT").Written == 3 })
	d.until("the source has gone on", func() bool { return d.task("@KEYED").Written == 2 })
	d.expect("the results", d.sql(d.named("SELECT * FROM @reads ORDER BY k; SELECT * FROM @writes WHERE k = 'a'; SELECT * FROM REJECTS")),
		"K,N\na,4\nb,2\n\nK,N\na,5\n\n"+d.alone().run("sql", "--schema-registry=", "--format", "csv", "-e", "SELECT * FROM REJECTS"))
	d.terminate(worker)

	query := func(flags ...string) outcome {
		return d.try("", append([]string{"sql", "-e", d.named("SELECT n FROM @in")}, flags...)...)
	}
	d.expectFailure(query("--schema-registry="), "set --schema-registry")
	d.expectFailure(query("--schema-registry-tls-ca="), "certificate")
	d.expectFailure(query("--schema-registry", strings.Replace(server.URL, "://", "://user:hunter2@", 1)), "without credentials")
	d.expectFailure(query("--kafka="), "needs --kafka")
	d.env = append(d.env, "HEADWATER_SCHEMA_REGISTRY_AUTH=user:wrong")
	d.expectFailure(query(), "check the credentials")

	d.env = append(d.env, "HEADWATER_SERVICE_ID="+d.id+"other")
	d.run("sql", "--schema-registry=", "-e", d.named("CREATE STREAM @in (n INT) WITH (kafka_topic = '@own', partitions = 1, value_format = 'AVRO'); INSERT INTO @in VALUES (1)"))
	d.expectFailure(query(), "built-in registry")
}
