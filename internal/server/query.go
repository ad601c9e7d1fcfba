package server

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

// framing is how a result is laid out. Its value is its media type.
type framing string

const (
	framingLines framing = "application/vnd.ksqlapi.delimited.v1" // A header, then each row as an array, one a line.
	framingArray framing = jsonType                               // The same in one array.
	framingV1    framing = "application/vnd.ksql.v1+json"         // An array of objects that each say what they are.
)

// accepted returns the first framing that the Accept header names, or else that for anything.
func accepted(c *call) framing {
	for entry := range strings.SplitSeq(c.Header.Get("Accept"), ",") {
		mediaType, _, _ := strings.Cut(entry, ";")
		if f := framing(strings.ToLower(strings.TrimSpace(mediaType))); f == framingLines || f == framingArray || f == framingV1 {
			return f
		}
	}
	return framingLines
}

func (s *server) queryStream(c *call) error { return s.answer(c, accepted(c)) }

func (s *server) query(c *call) error {
	if f := accepted(c); f == framingLines && c.Header.Get("Accept") != "" {
		return s.answer(c, f)
	}
	return s.answer(c, framingV1)
}

// errQueryClosed ends a push query at a client's wish.
var errQueryClosed = problemf(codeMalformed, "the query was closed")

func (s *server) answer(c *call, f framing) error {
	req, err := s.readKSQL(c, engine.ExpectOneQuery)
	if err != nil {
		return err
	}
	req.Latest = true
	ctx := c.Context()
	r := &result{frames: s.newFrames(c, f)}
	defer func() {
		if r.endless {
			s.pushes.Delete(r.id)
		}
	}()
	err = s.execute(c, req, func(e engine.Event) error {
		switch {
		case e.Statement != nil:
			r.from = e.Statement.Name
		case e.Begin != nil && e.Endless:
			// Whoever knows the id may close the query, so it cannot be guessed.
			r.id, r.endless, r.eager = "transient_"+rand.Text(), true, f == framingV1
			s.pushes.Store(r.id, c.cancel)
			return r.begin(ctx, e.Begin)
		case e.Begin != nil:
			r.id = "query_" + strconv.FormatInt(s.pulls.Add(1), 10)
			return r.begin(ctx, e.Begin)
		case e.Rows != nil:
			return r.rows(e.Rows, e.Deleted)
		case e.Warning != "" && !r.begun:
			// No framing has a place for it.
			c.w.Header().Add("Headwater-Warning", strconv.QuoteToASCII(e.Warning))
		}
		return nil
	})
	return r.finish(err)
}

func (s *server) closeQuery(c *call) error {
	var body struct {
		QueryID string `json:"queryId"`
	}
	if err := s.readJSON(c, &body); err != nil {
		return err
	}
	closeQuery, found := s.pushes.LoadAndDelete(body.QueryID)
	if !found {
		return problemf(codeMalformed, "there is no push query with the id %.100q", body.QueryID)
	}
	closeQuery.(context.CancelCauseFunc)(errQueryClosed)
	return nil
}

// frames is a stream of items in a framing.
type frames struct {
	*stream
	framing framing
	// single sends each item in a frame of its own, for a client that parses each HTTP/2 frame as one.
	single bool
	// eager writes the comma after an item at once, for clients that read by line. The last must then say so.
	eager bool
	items int
}

func (s *server) newFrames(c *call, f framing) frames {
	contentType := string(f)
	if f == framingV1 && accepted(c) != framingV1 {
		contentType = jsonType
	}
	return frames{stream: s.newStream(c, contentType), framing: f, single: f == framingLines && c.ProtoMajor == 2}
}

// open starts an item, which the caller then appends to buf.
func (f *frames) open() {
	switch f.items++; {
	case f.framing == framingLines:
	case f.items == 1:
		f.buf = append(f.buf, '[')
	case !f.eager:
		f.buf = append(f.buf, ",\n"...)
	}
}

func (f *frames) close() error {
	if f.framing == framingLines {
		f.buf = append(f.buf, '\n')
	} else if f.eager {
		f.buf = append(f.buf, ",\n"...)
	}
	if f.single {
		return f.flush()
	}
	return f.flushIfFull()
}

// endWith ends the reply, after a last item if that is not nil.
func (f *frames) endWith(last any) error {
	if last != nil {
		f.open()
		f.buf, f.eager = appendJSON(f.buf, last), false
		_ = f.close() // The reply ends either way.
	}
	if f.framing != framingLines {
		if f.items == 0 {
			f.buf = append(f.buf, '[')
		}
		f.buf = append(f.buf, ']')
	}
	return f.end()
}

// result writes a query's answer.
type result struct {
	frames
	id      string
	from    string
	endless bool
}

func (r *result) begin(ctx context.Context, row *column.Type) error {
	r.open()
	if r.framing == framingV1 {
		schema, err := r.schema(ctx, row)
		if err != nil {
			return err
		}
		r.buf = append(append(append(r.buf, `{"header":{"queryId":"`...), r.id...), `","schema":`...)
		r.buf = append(json.AppendString(r.buf, []byte(schema)), "}}"...)
	} else {
		list := func(name string, text func(column.Field) string) {
			r.buf = append(r.buf, name...)
			for i, f := range row.Fields {
				if i > 0 {
					r.buf = append(r.buf, ',')
				}
				r.buf = json.AppendString(r.buf, []byte(text(f)))
			}
		}
		r.buf = append(append(r.buf, `{"queryId":"`...), r.id...)
		list(`","columnNames":[`, func(f column.Field) string { return f.Name })
		list(`],"columnTypes":[`, func(f column.Field) string { return spell(f.Type) })
		r.buf = append(r.buf, "]}"...)
	}
	if err := r.close(); err != nil || !r.endless {
		return err
	}
	return r.flush()
}

// schema marks the keys of a pull query's one input.
func (r *result) schema(ctx context.Context, row *column.Type) (string, error) {
	var input *catalog.Relation
	if !r.endless && r.from != "" {
		cat, err := r.server.Dir.Definitions(ctx)
		if err != nil {
			return "", err
		}
		input = cat.Relations[r.from]
	}
	return strings.Join(each(row.Fields, func(f column.Field) string {
		if input != nil {
			i := input.ColumnIndex(f.Name)
			if i >= 0 && input.Columns[i].Role == catalog.RoleKey || input.Window != nil && (f.Name == catalog.WindowStart || f.Name == catalog.WindowEnd) {
				return spellField(f) + " KEY"
			}
		}
		return spellField(f)
	}), ", "), nil
}

// spell writes a type as ksqlDB does, with every name in backquotes.
func spell(t *column.Type) string {
	switch t.Kind {
	case column.KindArray:
		return "ARRAY<" + spell(t.Elem) + ">"
	case column.KindMap:
		return "MAP<" + spell(t.Key) + ", " + spell(t.Elem) + ">"
	case column.KindStruct:
		return "STRUCT<" + strings.Join(each(t.Fields, spellField), ", ") + ">"
	case column.KindNull:
		return column.String.String() // Clients know no such type.
	}
	return t.String()
}

func spellField(f column.Field) string {
	return "`" + strings.ReplaceAll(f.Name, "`", "``") + "` " + spell(f.Type)
}

func (r *result) rows(rows *column.Vector, deleted []bool) error {
	for i := range rows.Len {
		gone := deleted != nil && deleted[i]
		if gone && r.framing != framingV1 {
			continue
		}
		if r.open(); r.framing != framingV1 {
			r.buf = appendRow(r.buf, rows, i)
		} else if r.buf = appendRow(append(r.buf, `{"row":{"columns":`...), rows, i); gone {
			r.buf = append(r.buf, `,"tombstone":true}}`...)
		} else {
			r.buf = append(r.buf, "}}"...)
		}
		if err := r.close(); err != nil {
			return err
		}
	}
	if r.endless {
		return r.flush()
	}
	return nil
}

func (r *result) finish(err error) error {
	closed := errors.Is(err, errQueryClosed)
	failed := err != nil && !closed
	switch {
	case failed && !r.begun:
		return err
	case failed && r.framing == framingV1:
		return r.endWith(object{"errorMessage": err})
	case failed:
		return r.endWith(err)
	case r.framing != framingV1 || !r.endless:
		return r.endWith(nil)
	case closed:
		return r.endWith(object{"finalMessage": "Query Completed"})
	}
	return r.endWith(object{"finalMessage": "Limit Reached"})
}
