//go:build unix

package headwater_test

import (
	"context"
	"fmt"

	"github.com/headwater-stream/headwater"
)

func ExampleConsumeCommand() {
	ctx := context.Background()
	bus, done := openTemporary()
	defer done()
	recordSales(bus, `[{"item": "tea", "price": 3}, {"item": "cake", "price": 5}]`)

	// The least that a processor can do: checkpoint after each batch, and answer each action.
	const processor = `
		while IFS='"' read -r _ _ _ action _; do
			if [ "$action" = processRecords ]; then echo '{"action": "checkpoint"}'; read -r reply; fi
			echo '{"action": "status", "responseFor": "'$action'"}'
		done`
	check(headwater.ConsumeCommand(ctx, bus, "report", "sales", headwater.Command{Args: []string{"sh", "-c", processor}, Once: true}))

	tasks, err := bus.Status(ctx)
	check(err)
	fmt.Println(tasks[0].Name, "has read", tasks[0].Read, "and has a lag of", tasks[0].Lag)
	// Output: report has read 2 and has a lag of 0
}
