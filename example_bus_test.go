package headwater_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/headwater-stream/headwater"
)

func ExampleBus_Append() {
	bus, done := openTemporary()
	defer done()
	event := headwater.Event{ID: "order-1", Key: []byte("north"), Value: []byte(`{"cents": 1250}`)}
	for range 2 {
		appended, err := bus.Append(context.Background(), "sales", event)
		check(err)
		fmt.Printf("%+v\n", appended)
	}
	// Output:
	// {Stored:1 Duplicates:0 Changed:0 Rejected:0}
	// {Stored:0 Duplicates:1 Changed:0 Rejected:0}
}

func ExampleBus_Read() {
	bus, done := openTemporary()
	defer done()
	appendThreeSales(bus)
	for r, err := range bus.Read(context.Background(), "sales", headwater.ReadOptions{FromOffset: 1}) {
		check(err)
		fmt.Printf("%d %s %s\n", r.Offset, r.Key, r.Value)
	}
	// Output:
	// 1 south {"shop": "south", "cents": -1}
	// 2 north {"shop": "north", "cents": 725}
}

func ExampleBus_Query() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	appendThreeSales(bus)
	check(bus.Exec(ctx, "CREATE STREAM sales (shop STRING, cents INT) WITH (kafka_topic = 'sales', value_format = 'JSON')"))
	for row, err := range bus.Query(ctx, "SELECT shop, SUM(cents) AS cents FROM sales WHERE cents > ? GROUP BY shop", 0) {
		check(err)
		fmt.Println(row.Get("shop"), row.Get("cents"))
	}
	// Output: north 1975
}

func ExampleBus_Exec() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	check(bus.Exec(ctx, `CREATE STREAM notes (text STRING) WITH (kafka_topic = 'notes', value_format = 'JSON', partitions = 1);
		INSERT INTO notes VALUES (?)`, "it's only ever a value"))
	printRecords(bus, "notes")
	// Output: {"TEXT":"it's only ever a value"}
}

// answerPrinter is a headwater.Results.
type answerPrinter struct{}

func (answerPrinter) End() error { return nil }

func (answerPrinter) Begin(columns []headwater.Column, _ bool) error {
	_, err := fmt.Println(columns)
	return err
}

func (answerPrinter) Rows(rows []headwater.Row) error {
	_, err := fmt.Println(rows)
	return err
}

func ExampleBus_Execute() {
	bus, done := openTemporary()
	defer done()
	script, err := headwater.ScriptFrom(strings.NewReader("SELECT 1 AS one; SELECT ? AS two;"))
	check(err)
	check(bus.Execute(context.Background(), script, answerPrinter{}, "2"))
	// Output:
	// [{ONE INTEGER}]
	// [{"ONE":1}]
	// [{TWO STRING}]
	// [{"TWO":"2"}]
}

func ExampleBus_Status() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	check(headwater.Load(ctx, bus, "count", upTo(1000, 100), "numbers"))
	tasks, err := bus.Status(ctx)
	check(err)
	for _, t := range tasks {
		fmt.Println(t.Kind, t.Name, t.Written)
	}
	// Output: load count 1000
}
