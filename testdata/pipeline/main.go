// Pipeline is a user's program, which a test builds as a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/headwater-stream/headwater"
)

type number struct{ N, Square int }

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// run loads the next 100 numbers, and prints the sum of the squares of all the odd ones.
func run(ctx context.Context, dir string) error {
	bus, err := headwater.Open(dir)
	if err != nil {
		return err
	}
	defer bus.Close()

	numbers := headwater.NewSource(0, func(_ context.Context, n *int) ([]number, error) {
		*n++
		return []number{{N: *n}}, nil
	})
	if err := headwater.Load(ctx, bus, "count", numbers, "numbers", headwater.Limit{Records: 100}); err != nil {
		return err
	}
	square := func(_ context.Context, v number) ([]number, error) { return []number{{v.N, v.N * v.N}}, nil }
	if err := headwater.Enrich(ctx, bus, "square", "numbers", "squares", square, headwater.Once); err != nil {
		return err
	}
	sums := headwater.Fold[number, int]{
		Name: "sum", From: "squares",
		Key: func(v number) string { return strconv.Itoa(v.N % 2) },
		Apply: func(_ context.Context, sum *int, v number) error {
			*sum += v.Square
			return nil
		},
	}
	if err := sums.Run(ctx, bus, headwater.Once); err != nil {
		return err
	}
	odd, _, err := sums.State(ctx, bus, "1")
	fmt.Println(odd)
	return err
}
