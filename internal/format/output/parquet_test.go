package output_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/apd/v3"
	"github.com/parquet-go/parquet-go"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/output"
)

func rowsOf(v *column.Vector) *column.Vector {
	return column.Rows(column.Struct(column.Field{Name: "v", Type: v.Type}), v.Len, v)
}

func TestParquetRefusesWhatItCannotHold(t *testing.T) {
	decimals := column.New(column.Decimal(3, 1), 0)
	for _, d := range []*apd.Decimal{apd.New(5, 1), apd.New(1000, -1), apd.New(150, -2), apd.New(155, -2)} {
		decimals.AppendDecimal(d)
	}
	maps := column.New(column.Map(column.String, column.Int), 0)
	maps.Children[0].AppendNull()
	maps.Children[1].AppendInt(1)
	maps.EndList()
	for want, v := range map[string]*column.Vector{"[1 3]": decimals, "[0]": maps, "[1]": column.OfInts(column.Date, []int64{-1, 1 << 40})} {
		rows := rowsOf(v)
		_, faults := output.NewParquet(rows.Type).Encode(rows)
		var got []int
		for _, f := range faults {
			got = append(got, f.Row)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s has faults in the rows %v, want %s", v.Type, got, want)
		}
	}
}

func TestParquetIsWrittenARowGroupAtATime(t *testing.T) {
	texts := column.New(column.String, 0)
	texts.AppendText(strings.Repeat("a", 1<<20))
	texts.AppendText("\xff")
	rows := rowsOf(texts)
	format := output.NewParquet(rows.Type)
	var out bytes.Buffer
	file := format.Create(&out)
	for range 40 {
		piece, _ := format.Encode(rows)
		if err := file.Add(piece); err != nil {
			t.Fatal(err)
		}
	}
	if out.Len() == 0 {
		t.Error("all is still in memory")
	}
	if err := file.End(); err != nil {
		t.Fatal(err)
	}
	got, err := parquet.Read[struct {
		V string `parquet:"v,optional"`
	}](bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil || len(got) != 80 || got[78].V != texts.Text(0) || got[79].V != "\uFFFD" {
		t.Errorf("got %d rows, and %v", len(got), err)
	}
}
