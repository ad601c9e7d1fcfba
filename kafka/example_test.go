package kafka_test

import (
	"context"
	"log"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/kafka"
)

// Each copy of this program is a worker, and runs its share of the deployment's tasks.
func ExampleOn() {
	bus, err := headwater.Open("cache", kafka.On(kafka.Config{Brokers: []string{"localhost:9092"}, ServiceID: "orders", Partitions: 6}))
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close()
	log.Print(bus.Run(context.Background(), headwater.RunOptions{}))
}
