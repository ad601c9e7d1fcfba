// Package output writes rows for people and other tools to read: as text, CSV, JSON
// lines and Parquet.
package output

import (
	"bytes"
	"unicode/utf8"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
)

// AppendJSON appends value i of v, with times as ISO 8601 text.
func AppendJSON(dst []byte, v *column.Vector, i int) []byte {
	return json.Encoder{TimesAsText: true}.Append(dst, v, i)
}

// AppendText appends value i of v as it stands in JSON, but a string without its quotes
// and escapes, and NULL as nothing.
func AppendText(dst []byte, v *column.Vector, i int) []byte {
	switch {
	case v.IsNull(i):
		return dst
	case v.Type.Kind == column.KindString:
		return append(dst, v.Bytes(i)...)
	}
	start := len(dst)
	if dst = AppendJSON(dst, v, i); dst[start] == '"' {
		// No other type's text needs escaping.
		return append(dst[:start], dst[start+1:len(dst)-1]...)
	}
	return dst
}

// validText replaces what is not UTF-8, for which readers refuse a whole file.
func validText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}
