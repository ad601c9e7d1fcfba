package main

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/headwater-stream/headwater"
)

const (
	// sampleRows is how many rows settle the widths of the columns. Later rows are
	// printed as they come, so a result of any size takes little memory.
	sampleRows = 1000
	// A longer value is printed whole, but does not widen its column.
	maxColumnWidth = 80
	// longCellBytes is what that many characters take at most.
	longCellBytes = utf8.UTFMax * maxColumnWidth
	// endlessWidth is the least width of a column whose rows cannot be waited for.
	endlessWidth = 12
)

// tableLayout aligns columns for people to read.
type tableLayout struct {
	out     *bytes.Buffer
	numeric []bool
	widths  []int
	held    [][]string // The header and the sample, until they are written.
	sample  int
	rows    int64
	cell    []byte // Reused for each value.
}

func newTableLayout(out *bytes.Buffer, columns []headwater.Column, endless bool) *tableLayout {
	l := &tableLayout{out: out, widths: make([]int, len(columns)), sample: sampleRows}
	header := make([]string, len(columns))
	for i, c := range columns {
		header[i] = printable(c.Name)
		l.numeric = append(l.numeric, c.Type == "INTEGER" || c.Type == "BIGINT" || c.Type == "DOUBLE" || strings.HasPrefix(c.Type, "DECIMAL"))
		if endless {
			l.widths[i], l.sample = endlessWidth, 1
		}
	}
	l.held = [][]string{header}
	return l
}

func (l *tableLayout) row(r row) {
	l.rows++
	var cells []string
	for i := range l.widths {
		switch {
		case !r.IsNull(i):
			l.cell = r.AppendText(l.cell[:0], i)
		case r.Deleted():
			l.cell = append(l.cell[:0], "(deleted)"...)
		default:
			l.cell = append(l.cell[:0], "NULL"...)
		}
		switch {
		case l.held != nil:
			cells = append(cells, printable(string(l.cell)))
		case isPlain(l.cell):
			l.writeCell(i, l.cell, len(l.cell))
		default:
			l.writeText(i, printable(string(l.cell)))
		}
	}
	if l.held == nil {
		return
	}
	if l.held = append(l.held, cells); len(l.held) > l.sample {
		l.release()
	}
}

// isPlain reports whether each byte prints as itself, one column wide.
func isPlain(cell []byte) bool {
	return !slices.ContainsFunc(cell, func(b byte) bool { return b < ' ' || b > '~' })
}

func (l *tableLayout) end() {
	if l.held != nil {
		l.release()
	}
	l.out.WriteString("(" + count(l.rows, "row") + ")\n")
}

func (l *tableLayout) release() {
	rule := make([]string, len(l.widths))
	for i := range l.widths {
		for _, cells := range l.held {
			l.widths[i] = max(l.widths[i], min(widthOf(cells[i]), maxColumnWidth))
		}
		rule[i] = strings.Repeat("-", l.widths[i])
	}
	l.write(l.held[0])
	l.write(rule)
	for _, cells := range l.held[1:] {
		l.write(cells)
	}
	l.held = nil
}

func (l *tableLayout) write(cells []string) {
	for i, cell := range cells {
		l.writeText(i, cell)
	}
}

func (l *tableLayout) writeText(i int, cell string) {
	// Measuring is slow, and no column is widened or padded for so long a value.
	width := maxColumnWidth
	if len(cell) < longCellBytes {
		width = widthOf(cell)
	}
	l.writeCell(i, []byte(cell), width)
}

// widthOf returns the columns that s takes on a terminal. Finding the characters that join
// into one is slow, so it is left to text that may have some.
func widthOf(s string) (width int) {
	const firstCombining = '\u0300'
	for _, r := range s {
		if r >= firstCombining && (!unicode.IsLetter(r) || !unicode.In(r, unjoinedScripts...)) {
			return text.StringWidth(s)
		}
		width += text.RuneWidth(r)
	}
	return width
}

var unjoinedScripts = []*unicode.RangeTable{unicode.Latin, unicode.Cyrillic, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Greek}

// writeCell writes a value of column i, with what follows it.
func (l *tableLayout) writeCell(i int, cell []byte, width int) {
	padding := spaces[:max(0, l.widths[i]-width)]
	if l.numeric[i] {
		l.out.WriteString(padding)
		padding = ""
	}
	if l.out.Write(cell); i == len(l.widths)-1 {
		l.out.WriteByte('\n')
		return
	}
	l.out.WriteString(padding)
	l.out.WriteString("  ")
}

var spaces = strings.Repeat(" ", maxColumnWidth)

// printable escapes the control characters that would break a line or command a terminal.
func printable(s string) string {
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// grouped writes a number with commas between its thousands.
func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
