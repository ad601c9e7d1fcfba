package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/multilang"
	"github.com/headwater-stream/headwater/internal/shard/shardtest"
	"github.com/headwater-stream/headwater/kinesis"
)

// awsWorkspace is a workspace whose commands reach Kinesis at an endpoint on loopback.
func awsWorkspace(t *testing.T, endpoint string) *workspace {
	w := newWorkspace(t)
	w.env = append(w.env, "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy-secret",
		"AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_REGION=us-east-1", "AWS_ENDPOINT_URL="+endpoint)
	return w
}

func fakeKinesis(t *testing.T, script string) (*workspace, *shardtest.Server) {
	server := shardtest.Start()
	t.Cleanup(server.Close)
	w := awsWorkspace(t, server.URL)
	w.write("p.sql", script)
	return w, server
}

// numbered writes events in rounds: one for each key, with the number of the round.
type numbered struct {
	keys, rounds int
	put          func(key string, data []byte)
}

func (n *numbered) write(rounds int) {
	for range rounds {
		for k := range n.keys {
			n.put(fmt.Sprint("key", k), fmt.Appendf(nil, `{"k":%d,"n":%d}`, k, n.rounds))
		}
		n.rounds++
	}
}

// check requires every event among lines, with each key's in order. If repeats are
// allowed, that goes for the first time that each came.
func (n *numbered) check(t *testing.T, lines string, repeats bool) {
	t.Helper()
	next := make([]int, n.keys)
	for line := range strings.Lines(lines) {
		var k, round int
		if _, err := fmt.Sscanf(line, `{"k":%d,"n":%d}`, &k, &round); err != nil || round > next[k] || round < next[k] && !repeats {
			t.Fatalf("got %q where key %d was at %d (%v)", line, k, next[k], err)
		}
		next[k] = max(next[k], round+1)
	}
	for k, got := range next {
		if got != n.rounds {
			t.Fatalf("key %d has %d events, want %d", k, got, n.rounds)
		}
	}
}

const ordersFromKinesis = "CREATE SOURCE STREAM orders (k INT, n INT) WITH (uri = 'kinesis://orders', poll = '20ms');"

func TestKinesisSourceThroughKillsAndResharding(t *testing.T) {
	w, server := fakeKinesis(t, ordersFromKinesis)
	events := &numbered{keys: 20, put: func(key string, data []byte) { server.Put(key, data) }}
	for _, reshard := range []func(){func() { server.Split(0) }, func() { server.Split(1) }, func() { server.Merge(4, 2) }, func() { server.Merge(3, 5) }} {
		events.write(600)
		reads := server.Reads()
		running := w.background("run.log", "run", "p.sql")
		for deadline := time.Now().Add(time.Minute); server.Reads() < reads+2 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		reshard()
		events.write(1)
		_ = running.Process.Kill() // It fails only if the process has ended.
		_ = running.Wait()
	}
	w.run("run", "p.sql", "--once")
	events.check(t, w.run("read", "orders"), false)
	if status := w.run("status", "--format", "json"); !strings.Contains(strings.ToLower(status), `"duplicates":0`) {
		t.Errorf("some records were read twice: %s", status)
	}

	w.run("reset", "orders", "--to", "earliest")
	events.write(1)
	w.run("run", "p.sql", "--once")
	events.check(t, w.run("read", "orders"), false)
}

func TestKinesisSourceWaitsForChildrenToBeListed(t *testing.T) {
	w, server := fakeKinesis(t, ordersFromKinesis)
	events := &numbered{keys: 4, put: func(key string, data []byte) { server.Put(key, data) }}
	events.write(1)
	server.Split(0)
	events.write(1)
	server.HideChildren(3)
	w.run("run", "p.sql", "--once")
	events.check(t, w.run("read", "orders"), false)
}

func TestKinesisPayloads(t *testing.T) {
	w, server := fakeKinesis(t, `CREATE SOURCE STREAM orders (n INT) WITH (uri = 'kinesis://orders');
		CREATE SOURCE TABLE latest (n INT PRIMARY KEY) WITH (uri = 'kinesis://orders');
		CREATE SOURCE STREAM lines (line STRING) WITH (uri = 'kinesis://orders', input_format = 'TEXT');`)
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = z.Write([]byte(`{"n":9}`)) // A buffer takes everything.
	_ = z.Close()
	for i, data := range []string{
		`{"n":1}`, "{\"n\":2}\n", `{"n":3}{"n":4}`, `{"n":`, "{\n  \"n\": 5, \"items\": [{\"n\": 0}]\n}", `[{"n":6},{"n":6}]`, "",
		string(shardtest.Aggregate("x", `{"n":7}`, "y", `{"n":8}`)), packed.String(), "\x1f\x8bdamaged",
	} {
		server.Put(fmt.Sprint("key", i), []byte(data))
	}
	w.run("run", "p.sql", "--once")
	w.expect("the stream", w.sql("SELECT n FROM orders;"), "N\n1\n2\n3\n4\n5\n6\n6\n7\n8\n9\n")
	w.sql("CREATE STREAM keyed (k STRING KEY, n INT) WITH (kafka_topic = 'ORDERS', key_format = 'KAFKA', value_format = 'JSON');")
	w.expect("a partition key", w.sql("SELECT k FROM keyed WHERE n = 8;"), "K\ny\n")
	w.expect("the table", w.sql("SELECT COUNT(*) AS c FROM latest;"), "C\n9\n")
	w.expect("the text", w.sql(`SELECT COUNT(*) AS c FROM lines WHERE line = '{"n":';`), "C\n1\n")
	w.expect("the source", w.sql("SELECT DISTINCT ROWSOURCE AS s FROM orders;"), "S\nkinesis://orders/shardId-000000000000\n")
	w.expect("the rejects", w.sql("SELECT COUNT(*) AS c FROM rejects WHERE task = 'ORDERS' AND position LIKE '%sequence number%';"), "C\n3\n")
	if got := w.run("read", "orders", "--keys"); !strings.HasPrefix(got, "key0\t{\"n\":1}\n") || !strings.Contains(got, "\ny\t{\"n\":8}\n") {
		t.Errorf("the keys are not the partition keys:\n%s", got)
	}
}

func TestKinesisPreviewAndStart(t *testing.T) {
	w, server := fakeKinesis(t, "CREATE SOURCE STREAM orders WITH (uri = 'kinesis://orders', start = 'latest');")
	server.Put("a", []byte(`{"id":1,"status":"new"}`))
	if got := w.run("preview", "kinesis://orders"); !strings.Contains(got, "CREATE SOURCE STREAM orders (\n  id BIGINT,\n  status STRING") || strings.Contains(got, "event_id") {
		t.Errorf("got %s", got)
	}
	w.refused("there is no stream order in us-east-1", "preview", "kinesis://order")
	w.refused("name or ARN of a stream", "preview", "kinesis://orders?region=x")

	w.run("run", "p.sql", "--once")
	server.Put("a", []byte(`{"id":1,"status":"paid"}`))
	w.run("run", "p.sql", "--once")
	server.Put("a", []byte(`{"id":1,"status":"skipped"}`))
	w.run("reset", "orders", "--to", "latest")
	server.Put("a", []byte(`{"id":1,"status":"sent"}`))
	w.run("run", "p.sql", "--once")
	w.expect("the events", w.sql("SELECT status FROM orders;"), "STATUS\npaid\nsent\n")
}

func TestKinesisSourceNeverJumps(t *testing.T) {
	w, server := fakeKinesis(t, ordersFromKinesis)
	put := func(n int) { server.Put("a", fmt.Appendf(nil, `{"n":%d}`, n)) }
	once := []string{"run", "p.sql", "--once"}
	put(1)
	// A quiet stream outlives its records.
	for range 3 {
		w.run(once...)
		server.Advance(20 * time.Hour)
	}
	for n, unread := range []func(){func() {}, func() { server.Split(0) }} {
		put(0)
		unread()
		server.Advance(25 * time.Hour)
		put(2 + n)
		w.refused("--to retained", once...)
		w.run("reset", "orders", "--to", "retained")
		w.run(once...)
	}
	server.Recreate()
	put(4)
	w.refused("another of the same name", once...)
	w.run("reset", "orders", "--to", "earliest")
	w.run(once...)
	w.expect("the events", w.sql("SELECT n FROM orders;"), "N\n1\n2\n3\n4\n")
}

func TestKinesisProperties(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/reader"
	read := func(text string) (kinesis.Feed, error) {
		path := filepath.Join(t.TempDir(), "app.properties")
		if err := os.WriteFile(path, []byte("streamName = orders\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		p, err := multilang.ReadProperties(path)
		if err != nil {
			t.Fatal(err)
		}
		feed, _, err := kinesisFeed(p, "")
		return feed, err
	}
	for text, want := range map[string]kinesis.Feed{
		"AwsCredentialsProvider = DefaultCredentialsProvider\ninitialPositionInStream = latest":                         {Start: kinesis.Start{Latest: true}},
		"initialPositionInStream = AT_TIMESTAMP\ninitialPositionInStreamExtended = 1700000000":                          {Start: kinesis.Start{Time: time.Unix(1700000000, 0)}},
		"kinesisEndpoint = localhost:4567\ntableName = leases\nfailoverTimeMillis = 30000":                              {Endpoint: "https://localhost:4567", Table: "leases", Failover: 30 * time.Second},
		"AWSCredentialsProvider = com.amazonaws.auth.profile.ProfileCredentialsProvider|shop":                           {Identity: kinesis.Identity{Profile: "shop"}},
		"AWSCredentialsProviderDynamoDB = InstanceProfileCredentialsProvider, ProfileCredentialsProvider|profileName=x": {TableIdentity: kinesis.Identity{Profile: "x"}},
		"AwsCredentialsProvider = KclStsAssumeRoleCredentialsProvider|" + role + "|s|externalId=e":                      {Identity: kinesis.Identity{Role: role, RoleSession: "s", ExternalID: "e"}},
	} {
		if got, err := read(text); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"streamName =":                                      "the name of a Kinesis stream",
		"initialPositionInStream = AT_TIMESTAMP":            "initialPositionInStreamExtended",
		"initialPositionInStreamExtended = 1700000000000":   "seconds",
		"AWSCredentialsProvider = com.shop.Keys|id|PLANTED": "works only in Java",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "PLANTED") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
