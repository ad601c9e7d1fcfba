package output

import (
	"io"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
)

// Format makes files of rows of one STRUCT type. It is safe for concurrent use.
type Format interface {
	// Encode does the work that needs no order. If the format cannot hold some of the
	// rows, it returns only a fault for each of those.
	Encode(rows *column.Vector) (Piece, []column.Fault)
	// Create begins a file.
	Create(w io.Writer) File
}

// Piece is rows that a Format has encoded.
type Piece struct {
	text   []byte
	leaves []leafValues
	bytes  int // Of the leaves' values.
}

// File is a file that is being written.
type File interface {
	Add(Piece) error
	// Size estimates the bytes of the file, were it to end now.
	Size() int64
	// End writes whatever is left.
	End() error
}

// textFile has a header, which may be empty, and then lines.
type textFile struct {
	w      io.Writer
	header []byte
	size   int64
}

func (f *textFile) Add(p Piece) error {
	if f.size == 0 {
		p.text = append(f.header[:len(f.header):len(f.header)], p.text...)
	}
	n, err := f.w.Write(p.text)
	f.size += int64(n)
	return err
}

func (f *textFile) Size() int64 { return f.size }
func (*textFile) End() error    { return nil }

// lines encodes each row with line.
func lines(rows *column.Vector, line func(dst []byte, row int) []byte) Piece {
	const sample = 16
	var text []byte
	for row := range rows.Len {
		if row == sample {
			// A few long rows at the start must not reserve more than the values can need.
			room := min(len(text)/sample*rows.Len*9/8, 8*rows.Size())
			text = append(make([]byte, 0, room), text...)
		}
		text = line(text, row)
	}
	return Piece{text: text}
}

// JSONLines is the Format with an object on each line.
type JSONLines struct{ names [][]byte }

// NewJSONLines returns the format for rows with at least one column.
func NewJSONLines(row *column.Type) JSONLines {
	var f JSONLines
	for _, field := range row.Fields {
		f.names = append(f.names, append(json.AppendString([]byte{','}, []byte(field.Name)), ':'))
	}
	f.names[0][0] = '{'
	return f
}

// AppendRow appends a row's object.
func (f JSONLines) AppendRow(dst []byte, rows *column.Vector, row int) []byte {
	for i, v := range rows.Children {
		dst = AppendJSON(append(dst, f.names[i]...), v, row)
	}
	return append(dst, '}')
}

// Encode implements Format.
func (f JSONLines) Encode(rows *column.Vector) (Piece, []column.Fault) {
	return lines(rows, func(dst []byte, row int) []byte { return append(f.AppendRow(dst, rows, row), '\n') }), nil
}

// Create implements Format.
func (JSONLines) Create(w io.Writer) File { return &textFile{w: w} }

type csvFormat struct{ header []byte }

// NewCSV returns CSV with a header. NULL is an empty cell, and empty text is "".
func NewCSV(row *column.Type) Format {
	var header []byte
	for _, f := range row.Fields {
		header = AppendCell(header, []byte(f.Name), true)
	}
	return csvFormat{EndCells(header, 0)}
}

func (csvFormat) Encode(rows *column.Vector) (Piece, []column.Fault) {
	var cell []byte
	return lines(rows, func(dst []byte, row int) []byte {
		start := len(dst)
		for _, v := range rows.Children {
			switch layout := v.Type.Layout(); {
			case layout == column.LayoutData && !v.IsNull(row) && len(v.Bytes(row)) == 0:
				dst = append(dst, `"",`...)
			case v.Type.Kind == column.KindString:
				dst = AppendCell(dst, v.Bytes(row), true)
			case layout == column.LayoutData || len(v.Children) > 0:
				cell = AppendText(cell[:0], v, row)
				dst = AppendCell(dst, cell, true)
			default:
				dst = append(AppendText(dst, v, row), ',')
			}
		}
		return EndCells(dst, start)
	}), nil
}

func (f csvFormat) Create(w io.Writer) File { return &textFile{w: w, header: f.header} }
