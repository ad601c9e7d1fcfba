package main

import (
	"bytes"
	"io"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/format/output"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatCSV   = "csv"
)

// row is what a printer needs of a headwater.Row.
type row interface {
	Deleted() bool
	IsNull(i int) bool
	AppendText(dst []byte, i int) []byte
	AppendJSON(dst []byte) []byte
}

// layout writes one result in one format.
type layout interface {
	row(row)
	// end writes whatever is still held back.
	end()
}

// printer prints results as they come. It implements headwater.Results.
type printer struct {
	out     io.Writer
	format  string
	buffer  bytes.Buffer
	layout  layout
	endless bool
}

func (a *app) newPrinter() *printer { return &printer{out: a.screen, format: a.Format} }

func (p *printer) Begin(columns []headwater.Column, endless bool) error {
	if p.layout != nil && p.format != formatJSON {
		p.buffer.WriteByte('\n')
	}
	switch p.endless = endless; p.format {
	case formatJSON:
		p.layout = jsonLayout{&p.buffer}
	case formatCSV:
		p.layout = newCSVLayout(&p.buffer, columns)
	default:
		p.layout = newTableLayout(&p.buffer, columns, endless)
	}
	return nil
}

func (p *printer) Rows(rows []headwater.Row) error {
	for i := range rows {
		p.layout.row(&rows[i])
	}
	return p.flush()
}

func (p *printer) End() error {
	p.layout.end()
	return p.flush()
}

func (p *printer) printAll(columns []headwater.Column, rows []row) error {
	if err := p.Begin(columns, false); err != nil {
		return err
	}
	for _, r := range rows {
		p.layout.row(r)
	}
	return p.End()
}

func (p *printer) flush() error {
	_, err := p.buffer.WriteTo(p.out)
	return err
}

type jsonLayout struct{ out *bytes.Buffer }

func (l jsonLayout) row(r row) { l.out.Write(append(r.AppendJSON(l.out.AvailableBuffer()), '\n')) }
func (jsonLayout) end()        {}

type csvLayout struct {
	out     *bytes.Buffer
	columns []headwater.Column
	text    []byte
}

func newCSVLayout(out *bytes.Buffer, columns []headwater.Column) *csvLayout {
	var line []byte
	for _, c := range columns {
		line = output.AppendCell(line, []byte(c.Name), true)
	}
	out.Write(output.EndCells(line, 0))
	return &csvLayout{out: out, columns: columns}
}

func (l *csvLayout) row(r row) {
	line := l.out.AvailableBuffer()
	for i, c := range l.columns {
		l.text = r.AppendText(l.text[:0], i)
		line = output.AppendCell(line, l.text, c.Type == "STRING" || c.Type == "BYTES")
	}
	l.out.Write(output.EndCells(line, 0))
}

func (*csvLayout) end() {}
