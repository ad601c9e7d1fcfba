package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const streamsVersion = "4.1.0"

// broker is a Kafka whose topic "events" has the input.
type broker struct {
	address string
	client  *kgo.Client
	pushes  map[string]int // The right answer.
	runs    int
}

// kafkaCount counts pushes from one topic to another, exactly once.
func kafkaCount(ctx context.Context, b *bench, in input) error {
	home, err := b.installJava(ctx, "kafka-streams-"+streamsVersion, "StreamsCount.java",
		"org.apache.kafka:kafka-streams:"+streamsVersion, "com.fasterxml.jackson.core:jackson-core:2.19.0", slf4j)
	if err != nil {
		return err
	}
	data, err := eventData(b, in)
	if err != nil {
		return err
	}
	// The tests' broker runs without the optimizing compiler, and this variable overrides that.
	values, stop, err := startService(ctx, "kafka", "_JAVA_OPTIONS=-XX:TieredStopAtLevel=4")
	if err != nil {
		return err
	}
	defer stop()
	k := &broker{address: values["TEST_KAFKA_BROKERS"], pushes: data.pushes}
	k.client, err = kgo.NewClient(kgo.SeedBrokers(k.address), kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		return err
	}
	defer k.client.Close()
	if err := k.load(ctx, data.path); err != nil {
		return err
	}

	warm, err := startJava(ctx, home, in.dir, "StreamsCount", k.address)
	if err != nil {
		return err
	}
	defer warm.stop()
	warmed := entrant{"kafka streams " + streamsVersion + ", warm, from first record", func(ctx context.Context, _ string) (usage, error) {
		_, working, err := k.streams(ctx, func() (*resident, error) { return warm, nil })
		return working, err
	}, checkedAlready}
	cold := entrant{"kafka streams " + streamsVersion + ", from start", func(ctx context.Context, dir string) (usage, error) {
		var r *resident
		whole, _, err := k.streams(ctx, func() (_ *resident, err error) {
			r, err = startJava(ctx, home, dir, "StreamsCount", k.address)
			return r, err
		})
		if r != nil {
			r.stop()
		}
		return whole, err
	}, checkedAlready}
	// This warms the broker too.
	if _, err := warmed.once(ctx, in.dir); err != nil {
		return err
	}
	in.bytes = data.bytes
	return b.compare(ctx, in, b.runs, k.ours(b.headwater), cold, warmed)
}

// createTopic makes a topic with a partition for each core.
func (k *broker) createTopic(ctx context.Context, name string) error {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(runtime.NumCPU()), 1
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply, err := request.RequestWith(ctx, k.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

func (k *broker) load(ctx context.Context, path string) error {
	if err := k.createTopic(ctx, "events"); err != nil {
		return err
	}
	produced := kgo.AbortingFirstErrPromise(k.client)
	err := eachLine(path, func(line []byte) {
		k.client.Produce(ctx, &kgo.Record{Topic: "events", Value: bytes.Clone(line)}, produced.Promise())
	})
	return errors.Join(err, produced.Err())
}

// watch makes a topic, and has count fill it. It notes when count began, and when a reader
// of committed records had the whole answer, at which it closes answered.
func (k *broker) watch(ctx context.Context, count func(ctx context.Context, topic string, answered <-chan struct{}) error) (start, end time.Time, err error) {
	k.runs++
	topic := fmt.Sprint("pushes", k.runs)
	if err := k.createTopic(ctx, topic); err != nil {
		return start, end, err
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(k.address), kgo.DisableClientMetrics(), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return start, end, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	answered := make(chan struct{})
	group.Go(func() (err error) {
		defer close(answered)
		end, err = awaitCounts(ctx, reader, k.pushes)
		return err
	})
	start = time.Now()
	group.Go(func() error { return count(ctx, topic, answered) })
	err = group.Wait()
	return start, end, err
}

// awaitCounts reads until the latest counts add up, and fails unless each is then right.
func awaitCounts(ctx context.Context, reader *kgo.Client, want map[string]int) (end time.Time, err error) {
	got, missing := make(map[string]int, len(want)), 0
	for _, n := range want {
		missing += n
	}
	for missing > 0 {
		fetches := reader.PollFetches(ctx)
		if end, err = time.Now(), fetches.Err(); err != nil {
			return end, fmt.Errorf("%d pushes are not counted: %w", missing, err)
		}
		for r := range fetches.RecordsAll() {
			n, err := strconv.Atoi(string(bytes.TrimSuffix(bytes.TrimPrefix(r.Value, []byte(`{"N":`)), []byte("}"))))
			if err != nil {
				return end, fmt.Errorf("the result %q: %w", r.Value, err)
			}
			missing -= n - got[string(r.Key)]
			got[string(r.Key)] = n
		}
	}
	if !maps.Equal(got, want) {
		return end, errors.New("the counts are wrong")
	}
	return end, nil
}

func (k *broker) ours(h headwater) entrant {
	return entrant{"headwater", func(ctx context.Context, dir string) (u usage, err error) {
		start, end, err := k.watch(ctx, func(ctx context.Context, topic string, _ <-chan struct{}) (err error) {
			script := fmt.Sprintf("%sCREATE TABLE results WITH (kafka_topic = '%s') AS %s", eventsFromTopic, topic, countQuery)
			u, err = h.runOnce(ctx, dir, dataDir(dir), script, "--kafka", k.address, "--service-id", topic)
			return err
		})
		u.Wall = end.Sub(start)
		return u, err
	}, checkedAlready}
}

// streams runs a new application in a JVM. It returns the cost from the JVM's start, if
// that is now, and the cost from the application's first record.
func (k *broker) streams(ctx context.Context, jvm func() (*resident, error)) (whole, working usage, err error) {
	var reply struct {
		FirstMillis   int64
		FirstCPU, CPU time.Duration
	}
	var peak int64
	start, end, err := k.watch(ctx, func(_ context.Context, topic string, answered <-chan struct{}) error {
		r, err := jvm()
		if err != nil {
			return err
		}
		r.tell(topic)
		go func() { // The watch ends it.
			<-answered
			r.tell("stop")
		}()
		err = r.reply(&reply)
		peak = peakOf(r.cmd.Process.Pid)
		return err
	})
	return usage{end.Sub(start), reply.CPU, peak}, usage{end.Sub(time.UnixMilli(reply.FirstMillis)), reply.CPU - reply.FirstCPU, peak}, err
}
