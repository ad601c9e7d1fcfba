//go:build integration

package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/headwater-stream/headwater/internal/shard/shardtest"
)

// kinesisProcessor appends the data of each batch to one file, and then checkpoints.
const kinesisProcessor = `
const say = message => console.log(JSON.stringify(message));
let action;
require('readline').createInterface({input: process.stdin}).on('line', line => {
  const message = JSON.parse(line);
  if (message.action !== 'checkpoint') action = message.action;
  if (message.records) require('fs').appendFileSync('events.txt', message.records.map(r => Buffer.from(r.data, 'base64') + '\n').join(''));
  say(message.records || message.action === 'shardEnded' ? {action: 'checkpoint'} : {action: 'status', responseFor: action});
});
`

// liteStream is a stream of kinesalite, with a workspace that reaches it and dynalite.
type liteStream struct {
	*workspace
	name   string
	client *kinesis.Client
	events *numbered
}

func newLiteStream(t *testing.T, shards int32) *liteStream {
	endpoint, tables := os.Getenv("TEST_KINESIS_ENDPOINT"), os.Getenv("TEST_DYNAMODB_ENDPOINT")
	if endpoint == "" || tables == "" {
		t.Fatal("TEST_KINESIS_ENDPOINT or TEST_DYNAMODB_ENDPOINT is not set: use .ci/services")
	}
	s := &liteStream{workspace: awsWorkspace(t, endpoint), name: "orders-" + rand.Text()}
	s.env = append(s.env, "AWS_ENDPOINT_URL_DYNAMODB="+tables)
	s.client = kinesis.New(kinesis.Options{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
	s.events = &numbered{keys: 16, put: func(key string, data []byte) {
		if _, err := s.client.PutRecord(t.Context(), &kinesis.PutRecordInput{StreamName: &s.name, PartitionKey: &key, Data: data}); err != nil {
			t.Fatal(err)
		}
	}}
	s.settle(s.client.CreateStream(t.Context(), &kinesis.CreateStreamInput{StreamName: &s.name, ShardCount: &shards}))
	s.write("processor.js", kinesisProcessor)
	return s
}

func (s *liteStream) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("still waiting until %s:\n%s\n%s", what, s.file("one.log"), s.file("two.log"))
		}
	}
}

func (s *liteStream) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name)) // It may not be there yet.
	return string(text)
}

// settle waits for a change of the stream to take effect.
func (s *liteStream) settle(_ any, err error) {
	s.until("the stream is active", func() bool {
		out, failed := s.client.DescribeStreamSummary(s.Context(), &kinesis.DescribeStreamSummaryInput{StreamName: &s.name})
		if err := cmp.Or(err, failed); err != nil {
			s.Fatal(err)
		}
		return out.StreamDescriptionSummary.StreamStatus == types.StreamStatusActive
	})
}

// split divides shard 0 at a quarter of all hash keys.
func (s *liteStream) split() {
	s.settle(s.client.SplitShard(s.Context(), &kinesis.SplitShardInput{
		StreamName: &s.name, ShardToSplit: aws.String(shardtest.ID(0)), NewStartingHashKey: aws.String("85070591730234615865843651857942052864"),
	}))
}

func (s *liteStream) merge(low, high int) {
	s.settle(s.client.MergeShards(s.Context(), &kinesis.MergeShardsInput{
		StreamName: &s.name, ShardToMerge: aws.String(shardtest.ID(low)), AdjacentShardToMerge: aws.String(shardtest.ID(high)),
	}))
}

// processed counts the events that have reached a processor.
func (s *liteStream) processed() int {
	distinct := map[string]bool{}
	for line := range strings.Lines(s.file("events.txt")) {
		distinct[line] = true
	}
	return len(distinct)
}

func TestKinesisWorkersShareAStream(t *testing.T) {
	s := newLiteStream(t, 2)
	for _, worker := range []string{"one", "two"} {
		s.write(worker+".properties", fmt.Sprintf(`executableName = node processor.js
			streamName = %s
			applicationName = %[1]s
			workerId = %s
			AWSCredentialsProvider = DefaultAWSCredentialsProviderChain
			initialPositionInStream = TRIM_HORIZON
			regionName = us-east-1
			kinesisEndpoint = %s
			dynamoDBEndpoint = %s
			failoverTimeMillis = 2000
			idleTimeBetweenReadsInMillis = 50
			maxRecords = 40`, s.name, worker, os.Getenv("TEST_KINESIS_ENDPOINT"), os.Getenv("TEST_DYNAMODB_ENDPOINT")))
	}
	leases := func() string { return s.try("", "leases", "--properties", "one.properties", "--format", "csv").stdout }
	// Events keep coming while the workers settle.
	shared := func(ended int) {
		s.until("both workers have a shard", func() bool {
			s.events.write(1)
			l := leases()
			return strings.Count(l, "SHARD_END") == ended && strings.Contains(l, ",one,") && strings.Contains(l, ",two,")
		})
	}
	one := s.background("one.log", "consume", "--properties", "one.properties")
	two := s.background("two.log", "consume", "--properties", "two.properties")
	shared(0)
	s.events.write(10)
	s.split()
	shared(1)
	s.events.write(10)
	s.merge(3, 1)
	s.events.write(5)
	shared(3)
	s.events.write(10)
	_ = one.Process.Kill() // It fails only if the process has ended.
	s.events.write(5)
	s.until("every event is processed", func() bool { return s.processed() == s.events.keys*s.events.rounds })
	s.events.check(t, s.file("events.txt"), true)

	if err := cmp.Or(two.Process.Signal(syscall.SIGTERM), two.Wait()); err != nil {
		t.Fatalf("%v:\n%s", err, s.file("two.log"))
	}
	if l := leases(); strings.Contains(l, ",two,") || strings.Count(l, ",0,0\n") != 5 {
		t.Errorf("after a clean stop, the leases are\n%s", l)
	}
	if _, err := os.Stat(filepath.Join(s.dir, "headwater-data")); err == nil {
		t.Error("the consumers made a data directory")
	}
}

func TestKinesisOnceAndReset(t *testing.T) {
	s := newLiteStream(t, 2)
	uri := "kinesis://" + s.name
	s.write("p.sql", fmt.Sprintf("CREATE SOURCE STREAM orders WITH (uri = '%s');", uri))
	consume := func() { s.run("consume", uri, "--name", s.name, "--once", "--", "node", "processor.js") }
	for _, reshard := range []func(){s.split, func() { s.merge(3, 1) }} {
		s.events.write(2)
		reshard()
		s.events.write(2)
		consume()
		s.events.check(t, s.file("events.txt"), false)
		s.run("run", "p.sql", "--once")
		s.events.check(t, s.run("read", "orders"), false)
	}
	s.write("events.txt", "")
	s.run("leases", uri, "--name", s.name, "--reset", "earliest")
	consume()
	s.events.check(t, s.file("events.txt"), false)

	s.run("leases", uri, "--name", s.name, "--reset", "latest")
	consume()
	s.events.write(1)
	consume()
	s.events.check(t, s.file("events.txt"), false)
}
