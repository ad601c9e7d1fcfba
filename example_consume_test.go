package headwater_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/headwater-stream/headwater"
)

type sale struct {
	Item  string
	Price int
}

func recordSales(bus *headwater.Bus, lines string) {
	_, err := bus.AppendJSON(context.Background(), "sales", strings.NewReader(lines), headwater.JSONOptions{Key: "$.item"})
	check(err)
}

func ExampleConsume() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()

	printer := headwater.Consumer[sale]{
		Once: true,
		Process: func(_ context.Context, _ *headwater.Shard, batch []headwater.Delivery[sale]) error {
			for _, d := range batch {
				fmt.Println(d.SequenceNumber, d.PartitionKey, d.Value.Price)
			}
			return nil
		},
	}
	recordSales(bus, `[{"item": "tea", "price": 3}, {"item": "cake", "price": 5}]`)
	check(headwater.Consume(ctx, bus, "printer", "sales", printer))

	// The next run starts after the checkpoint.
	recordSales(bus, `{"item": "jam", "price": 4}`)
	check(headwater.Consume(ctx, bus, "printer", "sales", printer))
	// Output:
	// 0 tea 3
	// 1 cake 5
	// 2 jam 4
}

// This consumer keeps a sum in memory. An updater reports it, and only then makes a checkpoint.
func ExampleConsumer() {
	ctx, stop := context.WithCancel(context.Background())
	bus, done := openTemporary()
	defer done()
	recordSales(bus, `[{"item": "tea", "price": 3}, {"item": "cake", "price": 5}]`)

	sum := 0
	err := headwater.Consume(ctx, bus, "takings", "sales", headwater.Consumer[sale]{
		Initialize: func(_ context.Context, shard *headwater.Shard) error {
			fmt.Println("reading", shard.ID())
			return nil
		},
		Process: func(_ context.Context, _ *headwater.Shard, batch []headwater.Delivery[sale]) error {
			for _, d := range batch {
				sum += d.Value.Price
			}
			return nil
		},
		Checkpoint: headwater.ByHand(),
		Updaters: []headwater.Updater{{Every: 10 * time.Millisecond, Update: func(_ context.Context, shard *headwater.Shard) error {
			defer stop()
			fmt.Println("takings:", sum)
			return shard.Checkpoint()
		}}},
		Shutdown: func(_ context.Context, _ *headwater.Shard, why headwater.ShutdownReason) error {
			fmt.Println(why)
			return nil
		},
	})
	fmt.Println(err)
	// Output:
	// reading shardId-000000000000
	// takings: 8
	// stopped
	// context canceled
}

func ExampleBus_Remove() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	recordSales(bus, `{"item": "tea", "price": 3}`)
	ignore := func(context.Context, *headwater.Shard, []headwater.Delivery[sale]) error { return nil }
	check(headwater.Consume(ctx, bus, "trial", "sales", headwater.Consumer[sale]{Process: ignore, Once: true}))

	check(bus.Remove(ctx, "trial"))
	tasks, err := bus.Status(ctx)
	check(err)
	fmt.Println(len(tasks), "tasks")
	// Output: 0 tasks
}
