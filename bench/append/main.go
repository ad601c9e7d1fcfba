// Command append is Headwater's side of the benchmark's job of that name. It appends a file
// whose lines are an id, a tab and an event to the topic "events" of ./data.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"log"
	"os"

	"github.com/headwater-stream/headwater"
)

func main() {
	window := flag.Int("window", 1, "events in each call")
	flag.Parse()
	bus, err := headwater.Open("data")
	if err == nil {
		err = errors.Join(appendFile(context.Background(), bus, flag.Arg(0), *window), bus.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func appendFile(ctx context.Context, bus *headwater.Bus, path string, window int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	var batch []headwater.Event
	var values []byte
	for {
		for batch, values = batch[:0], values[:0]; len(batch) < window && lines.Scan(); {
			id, event, _ := bytes.Cut(lines.Bytes(), []byte{'\t'})
			values = append(values, event...)
			batch = append(batch, headwater.Event{ID: string(id), Value: values[len(values)-len(event):]})
		}
		if len(batch) == 0 {
			return lines.Err()
		}
		if _, err := bus.Append(ctx, "events", batch...); err != nil {
			return err
		}
	}
}
