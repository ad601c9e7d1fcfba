package headwater_test

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/headwater-stream/headwater"
)

func ExampleConnect() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	bus, done := openTemporary()
	defer done()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() { _ = bus.Serve(ctx, l, headwater.ServeOptions{}) }()

	remote, err := headwater.Connect("http://" + l.Addr().String())
	check(err)
	defer remote.Close()
	for row, err := range remote.Query(ctx, "SELECT ? AS n, ? AS at, ? AS bytes, ? IS NULL AS absent", 1<<62+1, time.Unix(0, 0), []byte{0xFF}, nil) {
		check(err)
		fmt.Println(row)
	}
	// Output: {"N":4611686018427387905,"AT":"1970-01-01T00:00:00.000","BYTES":"/w==","ABSENT":true}
}

func ExampleSession() {
	bus, done := openTemporary()
	defer done()

	session := bus.NewSession()
	for _, sql := range []string{"DEFINE name = 'orders'", "CREATE STREAM ${name} (n INT) WITH (kafka_topic = '${name}', value_format = 'JSON', partitions = 1)"} {
		check(session.Execute(context.Background(), headwater.Script{SQL: sql}, nil))
	}
	for row, err := range bus.Query(context.Background(), "SHOW STREAMS") {
		check(err)
		fmt.Println(row.Get("name"))
	}
	// Output:
	// ORDERS
	// REJECTS
}
