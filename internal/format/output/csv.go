package output

import (
	"bytes"
	"regexp"
	"strings"
)

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?$`)

// AppendCell appends a cell of CSV, and a comma. If it isText, such as a name, a STRING or
// BYTES, and a spreadsheet would run it as a formula, it gets an apostrophe first.
func AppendCell(dst, cell []byte, isText bool) []byte {
	if len(cell) == 0 {
		return append(dst, ',')
	}
	cell = validText(cell)
	quoted := cell[0] == ' '
	for _, b := range cell {
		if b <= ',' && (b == ',' || b == '"' || b == '\n' || b == '\r') {
			quoted = true
			break
		}
	}
	if quoted {
		dst = append(dst, '"')
	}
	if isText && strings.IndexByte("=+-@\t\r", cell[0]) >= 0 && !negativeNumber.Match(cell) {
		dst = append(dst, '\'')
	}
	if !quoted {
		return append(append(dst, cell...), ',')
	}
	for i := bytes.IndexByte(cell, '"'); i >= 0; i = bytes.IndexByte(cell, '"') {
		dst, cell = append(append(dst, cell[:i+1]...), '"'), cell[i+1:]
	}
	return append(append(dst, cell...), '"', ',')
}

// EndCells ends the line of cells that begins at start.
func EndCells(dst []byte, start int) []byte {
	if len(dst) <= start+1 {
		return append(dst[:start], "\"\"\n"...) // Readers pass over an empty line.
	}
	return append(dst[:len(dst)-1], '\n')
}
