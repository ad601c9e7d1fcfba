//go:build integration

package kinesis_test

// These tests use dynalite for the lease table, and the fake for the stream.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/consume"
	"github.com/headwater-stream/headwater/internal/shard/shardtest"
	"github.com/headwater-stream/headwater/kinesis"
)

type (
	row     = map[string]types.AttributeValue
	textual = types.AttributeValueMemberS
	numeric = types.AttributeValueMemberN
)

// app is a consumer of a fake stream.
type app struct {
	*rig
	name string
	feed kinesis.Feed
	db   *dynamodb.Client
}

func newApp(t *testing.T) *app {
	endpoint := os.Getenv("TEST_DYNAMODB_ENDPOINT")
	if endpoint == "" {
		t.Fatal("TEST_DYNAMODB_ENDPOINT is not set: use .ci/services")
	}
	a := &app{rig: newRig(t), name: "app-" + rand.Text()}
	a.feed = kinesis.Feed{Endpoint: a.URL, TableEndpoint: endpoint, Failover: 1500 * time.Millisecond, Idle: 10 * time.Millisecond}
	a.db = dynamodb.New(dynamodb.Options{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
	return a
}

func (a *app) until(what string, holds func() bool) {
	a.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.Fatalf("still waiting until %s", what)
		}
	}
}

// once returns what a consumer gets until it has caught up.
func (a *app) once() (string, error) {
	var got []string
	err := headwater.Consume(a.Context(), nil, a.name, shardtest.Stream, headwater.Consumer[string]{
		From: a.feed, Once: true, LogLevel: headwater.LogOff,
		Process: func(_ context.Context, _ *headwater.Shard, records []headwater.Delivery[string]) error {
			for _, r := range records {
				got = append(got, r.Value)
			}
			return nil
		},
	})
	return strings.Join(got, " "), err
}

func (a *app) gets(want string) {
	a.Helper()
	if got, err := a.once(); got != want || err != nil {
		a.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

// share runs a worker until the returned function is called.
func (a *app) share(feed kinesis.Feed, serve func(context.Context, consume.Shard) error) (stop func()) {
	ctx, cancel := context.WithCancel(a.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		if err := feed.Share(ctx, consume.Subscription{Consumer: a.name, Stream: shardtest.Stream, Logger: slog.New(slog.DiscardHandler)}, serve); err != nil {
			a.Error(err)
		}
	})
	stop = func() {
		cancel()
		worker.Wait()
	}
	a.Cleanup(stop)
	return stop
}

func (a *app) rows() map[string]row {
	out, err := a.db.Scan(a.Context(), &dynamodb.ScanInput{TableName: &a.name})
	rows := map[string]row{}
	if _, missing := errors.AsType[*types.ResourceNotFoundException](err); missing {
		return rows
	}
	must(a.T, err)
	for _, r := range out.Items {
		rows[r["leaseKey"].(*textual).Value] = r
	}
	return rows
}

func (a *app) putRows(rows ...row) {
	for _, r := range rows {
		_, err := a.db.PutItem(a.Context(), &dynamodb.PutItemInput{TableName: &a.name, Item: r})
		must(a.T, err)
	}
}

// javaTable creates the table with the given rows.
func (a *app) javaTable(rows ...row) {
	key := aws.String("leaseKey")
	_, err := a.db.CreateTable(a.Context(), &dynamodb.CreateTableInput{
		TableName: &a.name, BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: key, KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: key, AttributeType: types.ScalarAttributeTypeS}},
	})
	must(a.T, err)
	a.until("the table is active", func() bool {
		out, err := a.db.DescribeTable(a.Context(), &dynamodb.DescribeTableInput{TableName: &a.name})
		return err == nil && out.Table.TableStatus == types.TableStatusActive
	})
	a.putRows(rows...)
}

func javaLease(shard int, checkpoint string, sub int) row {
	return row{
		"leaseKey": &textual{Value: shardtest.ID(shard)}, "leaseOwner": &textual{Value: "java-1"}, "leaseCounter": &numeric{Value: "8123"},
		"checkpoint": &textual{Value: checkpoint}, "checkpointSubSequenceNumber": &numeric{Value: fmt.Sprint(sub)},
		"ownerSwitchesSinceCheckpoint": &numeric{Value: "0"},
	}
}

func TestResumeFromJava(t *testing.T) {
	a := newApp(t)
	a.Put("a", []byte("old"))
	a.Split(0) // The key a goes to shard 1, and b to shard 2.
	inside := a.Put("a", shardtest.Aggregate("a", "done", "a", "a1", "a", "a2"))
	a.Put("b", []byte("b1"))
	a.Merge(1, 2)
	a.Put("a", []byte("last"))
	// The lease of shard 0 is deleted already, and that of the merged shard made ahead.
	first, extras := javaLease(1, inside, 0), row{
		"parentShardId": &types.AttributeValueMemberSS{Value: []string{shardtest.ID(0)}}, "throughputKBps": &numeric{Value: "1.5"},
		"entityType": &textual{Value: "LEASE"}, "ofLaterVersions": &types.AttributeValueMemberB{Value: []byte{1}},
	}
	maps.Copy(first, extras)
	others := []row{
		{"leaseKey": &textual{Value: "Leader"}, "entityType": &textual{Value: "LEADER_LOCK"}},
		{"leaseKey": &textual{Value: "java-1"}, "entityType": &textual{Value: "WORKER_METRIC_STATS"}, "lut": &numeric{Value: "5"}},
	}
	a.javaTable(append(others, first, javaLease(2, "TRIM_HORIZON", 0), javaLease(3, "TRIM_HORIZON", 0))...)

	if got, err := a.once(); err != nil || got != "a1 a2 b1 last" && got != "b1 a1 a2 last" {
		t.Fatalf("got %q, %v", got, err)
	}
	rows := a.rows()
	extras["checkpoint"] = &textual{Value: "SHARD_END"}
	for name, want := range extras {
		if got := rows[shardtest.ID(1)][name]; !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if !reflect.DeepEqual([]row{rows["Leader"], rows["java-1"]}, others) || len(rows) != 5 {
		t.Errorf("the table has %v", rows)
	}
	a.gets("")
}

func TestTablesThatAreRefused(t *testing.T) {
	for want, r := range map[string]row{
		"neither a sequence number nor a sentinel": javaLease(0, "somewhere", 0),
		"do not fit the stream's shards":           javaLease(0, "SHARD_END", 0),
		"needs whole numbers":                      {"leaseKey": &textual{Value: shardtest.ID(0)}},
		"multi-stream":                             {"leaseKey": &textual{Value: "123456789012:orders:1700000000:" + shardtest.ID(0)}},
	} {
		t.Run(want, func(t *testing.T) {
			a := newApp(t)
			a.feed.Failover = 200 * time.Millisecond
			a.javaTable(r)
			if _, err := a.once(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnOwnerThatLostItsLeaseCannotCheckpoint(t *testing.T) {
	a := newApp(t)
	sequence := a.put("a")
	outcome := make(chan error, 1)
	stop := a.share(a.feed, func(ctx context.Context, s consume.Shard) error {
		// An empty poll may be followed by a checkpoint.
		err := s.Checkpoint(ctx, s.Start())
		if err == nil {
			a.putRows(javaLease(0, "TRIM_HORIZON", 0))
			err = s.Checkpoint(context.WithoutCancel(ctx), consume.Position{Sequence: sequence})
			<-ctx.Done()
		}
		outcome <- fmt.Errorf("%w; %w", err, context.Cause(ctx))
		return nil
	})
	if got, want := (<-outcome).Error(), consume.ErrLost.Error(); got != want+"; "+want {
		t.Errorf("got %s", got)
	}
	stop()
	if got := a.rows()[shardtest.ID(0)]; !reflect.DeepEqual(got, javaLease(0, "TRIM_HORIZON", 0)) {
		t.Errorf("the lease is now %v", got)
	}
}

func TestLostAnswersAndOutages(t *testing.T) {
	a := newApp(t)
	target, err := url.Parse(a.feed.TableEndpoint)
	must(t, err)
	var unanswered atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), "UpdateItem") && unanswered.Add(-1) >= 0 {
			defer w.WriteHeader(http.StatusInternalServerError)
			w = httptest.NewRecorder()
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	a.feed.TableEndpoint, a.feed.Failover = proxy.URL, 3*time.Second
	sequence, outcomes := a.put("a"), make(chan error, 2)
	unanswered.Store(1)
	stop := a.share(a.feed, func(ctx context.Context, s consume.Shard) error {
		unanswered.Store(1)
		outcomes <- s.Checkpoint(ctx, consume.Position{Sequence: sequence})
		unanswered.Store(1 << 30)
		<-ctx.Done()
		unanswered.Store(0)
		outcomes <- context.Cause(ctx)
		return nil
	})
	must(t, <-outcomes)
	if err := <-outcomes; !errors.Is(err, consume.ErrLost) {
		t.Errorf("without renewals, serving ended with %v", err)
	}
	stop()
}

func TestWorkersBalance(t *testing.T) {
	a := newApp(t)
	for n := range 5 {
		a.Split(n)
	}
	a.feed.Start.Latest = true
	var stops []func()
	expect := func(want ...int) {
		a.until(fmt.Sprint("the workers have ", want), func() bool {
			counts := map[string]int{}
			for _, r := range a.rows() {
				if owner, ok := r["leaseOwner"].(*textual); ok {
					counts[owner.Value]++
				}
			}
			return slices.Equal(slices.Sorted(maps.Values(counts)), want)
		})
	}
	for _, want := range [][]int{{6}, {3, 3}, {2, 2, 2}} {
		stops = append(stops, a.share(a.feed, func(ctx context.Context, _ consume.Shard) error {
			<-ctx.Done()
			return nil
		}))
		expect(want...)
	}
	stops[0]()
	expect(3, 3)
}

func TestLatestSkipsNothingAfterARestart(t *testing.T) {
	a := newApp(t)
	a.feed.Start.Latest = true
	a.put("before")
	a.Advance(time.Minute)
	a.gets("")
	a.put("a")
	a.Split(0)
	a.put("b")
	a.gets("a b")
}

func TestExpiredCheckpoints(t *testing.T) {
	a := newApp(t)
	a.put("a")
	a.gets("a")
	for range 2 {
		a.Advance(20 * time.Hour)
		a.gets("")
	}
	for _, reshard := range []func(){func() {}, func() { a.Split(0) }} {
		a.put("lost")
		reshard()
		a.Advance(25 * time.Hour)
		a.put("b")
		if got, err := a.once(); got != "" || err == nil || !strings.Contains(err.Error(), "--reset retained") {
			t.Fatalf("got %q, %v", got, err)
		}
		must(t, a.feed.Reset(t.Context(), a.name, shardtest.Stream, "retained"))
		a.gets("b")
	}
}

func TestLagAndReset(t *testing.T) {
	a := newApp(t)
	lag := func() (total time.Duration) {
		leases, err := a.feed.Leases(t.Context(), a.name, shardtest.Stream)
		must(t, err)
		for _, l := range leases {
			must(t, l.Err)
			total += l.Lag
		}
		return total
	}
	a.put("a")
	a.Split(0)
	a.Advance(time.Hour)
	a.put("b")
	a.gets("a b")
	if got := lag(); got != 0 {
		t.Errorf("caught up, the lag is %s", got)
	}
	a.put("c")
	a.Advance(time.Hour)
	if got := lag(); got.Round(time.Hour) != time.Hour {
		t.Errorf("the lag is %s, want an hour", got)
	}
	for _, c := range [][2]string{{"latest", ""}, {"earliest", "a b c"}, {time.Now().Add(30 * time.Minute).Format(time.RFC3339), "b c"}} {
		must(t, a.feed.Reset(t.Context(), a.name, shardtest.Stream, c[0]))
		a.gets(c[1])
	}
}

// The stream is read under a role, and the table with a profile's key.
func TestIdentities(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "credentials")
	must(t, os.WriteFile(keys, []byte("[shop]\naws_access_key_id = of-profile\naws_secret_access_key = dummy\n"), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", keys)
	stream := shardtest.Start()
	defer stream.Close()
	tables, err := url.Parse(os.Getenv("TEST_DYNAMODB_ENDPOINT"))
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch signed := regexp.MustCompile(`Credential=(.*?)/\d+/us-east-1/(\w+)`).FindStringSubmatch(r.Header.Get("Authorization")); strings.Join(signed[1:], " ") {
		case "dummy sts":
			fmt.Fprint(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>of-role</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>`+
				`<SessionToken>dummy</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`)
		case "of-role kinesis":
			stream.ServeHTTP(w, r)
		case "of-profile dynamodb":
			httputil.NewSingleHostReverseProxy(tables).ServeHTTP(w, r)
		default:
			t.Errorf("a request has %s", signed[0])
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	stream.Put("k", []byte("a"))
	a := &app{rig: &rig{T: t}, name: "app-" + rand.Text(), feed: kinesis.Feed{
		Identity: kinesis.Identity{Role: "arn:aws:iam::123456789012:role/reader"}, TableIdentity: kinesis.Identity{Profile: "shop"},
	}}
	a.gets("a")
}
