//go:build ignore

// This program runs a NATS server on ./data, with one client. It is built in a module
// of its own. With -window it publishes a file whose lines are an id, a tab and an event,
// and prints the nanoseconds until the last acknowledgement. Otherwise it prints the stream.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const name = "events"

var (
	window = flag.Int("window", 0, "the most messages that may await acknowledgement")
	synced = flag.Bool("sync", false, "sync every write")
	batch  = flag.Bool("batch", false, "publish a fast-ingest batch")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: "data", SyncAlways: *synced,
	})
	if err != nil {
		return err
	}
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		return errors.New("the server did not start")
	}
	conn, err := nats.Connect(s.ClientURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(max(1, *window)),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { log.Fatal(err) }))
	if err != nil {
		return err
	}
	if *window == 0 {
		return dump(ctx, js)
	}
	return publish(ctx, js)
}

func publish(ctx context.Context, js jetstream.JetStream) error {
	config := jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage, Duplicates: time.Hour, AllowBatchPublish: *batch}
	if !*synced {
		config.PersistMode = jetstream.AsyncPersistMode
	}
	if _, err := js.CreateStream(ctx, config); err != nil {
		return err
	}
	f, err := os.Open(flag.Arg(0))
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	send := sendAsync
	if *batch {
		send = sendBatch
	}
	start := time.Now()
	if err := send(ctx, js, lines); err != nil {
		return err
	}
	fmt.Println(time.Since(start).Nanoseconds())
	return lines.Err()
}

func message(line []byte) *nats.Msg {
	id, event, _ := bytes.Cut(line, []byte{'\t'})
	return &nats.Msg{Subject: name, Data: event, Header: nats.Header{jetstream.MsgIDHeader: {string(id)}}}
}

func sendAsync(_ context.Context, js jetstream.JetStream, lines *bufio.Scanner) error {
	for lines.Scan() {
		// Without retries the client is done with the bytes when the call returns.
		if _, err := js.PublishMsgAsync(message(lines.Bytes()), jetstream.WithRetryAttempts(0), jetstream.WithStallWait(time.Minute)); err != nil {
			return err
		}
	}
	<-js.PublishAsyncComplete()
	return nil
}

func sendBatch(ctx context.Context, js jetstream.JetStream, lines *bufio.Scanner) error {
	const acks = 4
	p, err := jetstreamext.NewFastPublisher(js, jetstreamext.FastPublishFlowControl{Flow: uint16(*window / acks), MaxOutstandingAcks: acks, AckTimeout: time.Minute})
	for err == nil && lines.Scan() {
		_, err = p.AddMsg(message(lines.Bytes()))
	}
	if err == nil {
		_, err = p.Close(ctx)
	}
	return err
}

func dump(ctx context.Context, js jetstream.JetStream) error {
	consumer, err := js.CreateConsumer(ctx, name, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(4000))
	if err != nil {
		return err
	}
	defer messages.Stop()
	out := bufio.NewWriterSize(os.Stdout, 1<<20)
	for range consumer.CachedInfo().NumPending {
		m, err := messages.Next()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n", m.Data())
	}
	return out.Flush()
}
