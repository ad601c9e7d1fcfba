package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
)

const (
	orderValues  = "partner BIGINT, customer BIGINT, name STRING, qty INT, price DECIMAL(12, 2), weight DOUBLE, placed TIMESTAMP, note STRING"
	orderColumns = "id BIGINT, " + orderValues
	orderHeader  = "id,partner,customer,name,qty,price,weight,placed,note"
	orderJSON    = `{"id":%d,"partner":%d,"customer":%d,"name":"%s","qty":%d,"price":%.2f,"weight":%g,"placed":"%s","note":"%s"}`
	orderXML     = "<order><id>%d</id><partner>%d</partner><customer>%d</customer><name>%s</name><qty>%d</qty><price>%.2f</price><weight>%g</weight><placed>%s</placed><note>%s</note></order>"
)

// order is a record of the job wide. Partner is the id of another, and no two have the same.
type order struct {
	ID       int64   `parquet:"id"`
	Partner  int64   `parquet:"partner"`
	Customer int64   `parquet:"customer"`
	Name     string  `parquet:"name"`
	Qty      int32   `parquet:"qty"`
	Cents    int64   `parquet:"price,decimal(2:12)"`
	Weight   float64 `parquet:"weight"`
	Placed   int64   `parquet:"placed,timestamp(millisecond)"`
	Note     string  `parquet:"note"`
}

func (o order) cells() []any {
	placed := time.UnixMilli(o.Placed).UTC().Format("2006-01-02T15:04:05.000")
	return []any{o.ID, o.Partner, o.Customer, o.Name, o.Qty, float64(o.Cents) / 100, o.Weight, placed, o.Note}
}

type orders []order

func makeOrders(n int, seed uint64) orders {
	random, all := rand.New(rand.NewPCG(seed, 0)), make(orders, n)
	start := time.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC).UnixMilli()
	for i, partner := range random.Perm(n) {
		all[i] = order{
			int64(i), int64(partner), random.Int64N(int64(n/20 + 1)), fmt.Sprint("Zoë ", random.IntN(5000)), 1 + random.Int32N(20),
			random.Int64N(100_000), float64(random.IntN(80_000)) / 8, start + int64(i), fmt.Sprintf("leave box %d at gate %d", random.IntN(1000), random.IntN(50)),
		}
	}
	return all
}

// text writes each order by a pattern, with some text before, between and after them.
func (all orders) text(before, pattern, between, after string) func(io.Writer) error {
	return func(w io.Writer) error {
		out, lead := bufio.NewWriter(w), before
		for _, o := range all {
			fmt.Fprintf(out, lead+pattern, o.cells()...)
			lead = between
		}
		fmt.Fprint(out, after)
		return out.Flush()
	}
}

func (all orders) workbook(w io.Writer) error {
	book := excelize.NewFile()
	defer book.Close()
	sheet, err := book.NewStreamWriter("Sheet1")
	if err != nil {
		return err
	}
	var header []any
	for name := range strings.SplitSeq(orderHeader, ",") {
		header = append(header, name)
	}
	err = sheet.SetRow("A1", header)
	for i := 0; i < len(all) && err == nil; i++ {
		err = sheet.SetRow(fmt.Sprint("A", i+2), all[i].cells())
	}
	return errors.Join(err, sheet.Flush(), book.Write(w))
}

// prepare writes the orders as JSON lines or in every format, and stores them as two topics. Each has a stream and a table.
func (s survey) prepare(ctx context.Context, seed uint64, everyFormat bool) error {
	if err := os.Mkdir(s.dir, 0o777); err != nil {
		return err
	}
	all := makeOrders(s.n, seed)
	lines := all.text("", orderJSON, "\n", "\n")
	for name, write := range map[string]func(io.Writer) error{
		"orders.jsonl":   lines,
		"orders.json":    all.text("[", orderJSON, ",", "]"),
		"orders.csv":     all.text(orderHeader+"\n", "%d,%d,%d,%s,%d,%.2f,%g,%s,%s", "\n", "\n"),
		"orders.xml":     all.text("<orders>", orderXML, "\n", "</orders>"),
		"orders.xlsx":    all.workbook,
		"orders.parquet": func(w io.Writer) error { return parquet.Write(w, all, parquet.Compression(&parquet.Snappy)) },
		"orders.jsonl.gz": func(w io.Writer) error {
			packed := gzip.NewWriter(w)
			return errors.Join(lines(packed), packed.Close())
		},
	} {
		if !everyFormat && name != "orders.jsonl" {
			continue
		}
		if err := writeSynced(filepath.Join(s.dir, name), write); err != nil {
			return err
		}
	}
	for _, name := range []string{"order", "payment"} {
		with := fmt.Sprintf("WITH (kafka_topic = '%ss', value_format = 'JSON', partitions = 1, timestamp = 'placed');", name)
		create := fmt.Sprintf("CREATE STREAM %ss (id BIGINT KEY, %s) %s CREATE TABLE %[1]s_table (id BIGINT PRIMARY KEY, %[2]s) %[3]s", name, orderValues, with)
		for _, args := range [][]string{{"sql", "-e", create}, {"append", name + "s", filepath.Join(s.dir, "orders.jsonl"), "--key", "$.id"}} {
			if err := s.command(dataDir(s.dir), args...).run(ctx, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
