//go:build integration

package kinesis_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/shard/shardtest"
	"github.com/headwater-stream/headwater/kinesis"
)

// A consumer of Kinesis needs no Bus. The endpoints are set only since these are emulators.
func ExampleFeed() {
	tables, ok := os.LookupEnv("TEST_DYNAMODB_ENDPOINT")
	if !ok {
		log.Fatal("TEST_DYNAMODB_ENDPOINT is not set")
	}
	stream := shardtest.Start()
	defer stream.Close()
	stream.Put("ada", []byte(`{"total": 12}`))
	stream.Put("alan", []byte(`{"total": 30}`))

	type Order struct {
		Total int `json:"total"`
	}
	err := headwater.Consume(context.Background(), nil, "report", "orders", headwater.Consumer[Order]{
		From: kinesis.Feed{Region: "eu-west-1", Table: "report-" + rand.Text(), Endpoint: stream.URL, TableEndpoint: tables},
		Once: true,
		Process: func(_ context.Context, _ *headwater.Shard, orders []headwater.Delivery[Order]) error {
			for _, order := range orders {
				fmt.Println(order.PartitionKey, order.Value.Total)
			}
			return nil
		},
	})
	if err != nil {
		log.Print(err)
	}
	// Output:
	// ada 12
	// alan 30
}
