package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/headwater-stream/headwater/internal/format/input"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// document is an input that is read from its start to its end: a file, an object
// or a download.
type document struct {
	name        string       // Fit to show.
	path        string       // Its extension may name the format.
	contentType string       // If it is known. It names the format if nothing else does.
	format      input.Format // If it is settled already.
	scope       store.ID     // Sets its default ids apart from those of other documents.

	// progress, if set, is called before each batch is queued, and returns changes
	// to commit with it. Its mark rises from batch to batch.
	progress func(mark int) []store.Change
	// resume is a mark that was committed for these very bytes. The batches up to it
	// are passed over.
	resume int
	// inspect, if set, sees each batch in turn, before it is stored.
	inspect  func(*records) error
	envelope *[]byte // If set, it gets what XML has beside its records.
}

// tally counts what a document held, also in the batches that were passed over.
type tally struct{ records, rejects int }

// part is a batch of a document that may not be decoded yet.
type part struct {
	size   int
	mark   int
	buffer []byte // To give back to the pool, if anything.
	decode func() *records
}

// readDocument queues the records of a document in any format, plain or
// compressed. JSON lines and text count as documents here, so their records have
// default ids too. An error from r comes back wrapped; the caller decides whether
// any other, which is about the content, is permanent.
func (j *job) readDocument(ctx context.Context, q *task.Queue, r io.Reader, doc document) (tally, error) {
	return j.queueParts(ctx, q, j.parts(r, doc), doc)
}

func (j *job) parts(r io.Reader, doc document) iter.Seq2[part, error] {
	o := origin{name: doc.name, scope: doc.scope}
	format := cmp.Or(doc.format, j.cfg.formatOf(doc.path, doc.contentType))
	if converts(format) {
		o.unit = format.Unit()
		return j.convertedParts(j.convert(r, format, doc.name, doc.envelope), o)
	}
	return func(yield func(part, error) bool) {
		text, done, err := openEncoded(r, j.cfg.encoding)
		if err != nil {
			yield(part{}, err)
			return
		}
		defer done()
		head, err := readHead(text)
		switch text = replay(head, err, text); {
		case format == input.Text || format == "" && j.isText(head, doc.path, doc.contentType):
			j.lineParts(text, o, j.decoder.textLines)(yield)
		case isLog(head, j.cfg.records, namedAsLog(doc.path) || linesType.MatchString(doc.contentType)):
			j.lineParts(text, o, j.decoder.lines)(yield)
		default:
			j.streamParts(text, o, format == "" && !startsDocument(head))(yield)
		}
	}
}

func (j *job) lineParts(text io.Reader, o origin, decode func(chunk, origin) *records) iter.Seq2[part, error] {
	o.log = true
	return func(yield func(part, error) bool) {
		mark := 0
		for c, err := range chunks(text, new(linePlace), &j.buffers) {
			mark += len(c.text)
			if !yield(part{c.weight(), mark, c.buffer, func() *records { return decode(c, o) }}, err) {
				return
			}
		}
	}
}

func startsDocument(head []byte) bool {
	head = bytes.TrimLeft(head, space)
	return bytes.HasPrefix(head, []byte("{")) || bytes.HasPrefix(head, []byte("["))
}

// streamParts reads a JSON document. It is doubtful if neither its name nor its start says that it is one.
func (j *job) streamParts(text io.Reader, o origin, doubtful bool) iter.Seq2[part, error] {
	return func(yield func(part, error) bool) {
		for b, err := range j.decoder.Stream(text, j.cfg.records, j.buffers.get) {
			if _, invalid := errors.AsType[*json.SyntaxError](err); invalid && doubtful {
				err = fmt.Errorf("%w: if it is not JSON, set input_format, such as 'CSV', or 'TSV' for a spreadsheet saved as text", err)
			}
			if err != nil {
				yield(part{}, err)
				return
			}
			r := j.decoder.sift(b, o)
			o.first += r.met()
			if !yield(part{len(b.Values.Data), o.first, b.Values.Data, func() *records { return r }}, nil) {
				return
			}
		}
	}
}

// queueParts decodes parts in parallel. They take turns to be counted, since a
// default id depends on the records before it.
func (j *job) queueParts(ctx context.Context, q *task.Queue, parts iter.Seq2[part, error], doc document) (total tally, err error) {
	var seen occurrences
	counted := make(chan struct{})
	close(counted)
	defer func() {
		<-counted
		seen.close()
	}()
	count := func(p part, before <-chan struct{}, after chan<- struct{}) (*records, error) {
		defer func() {
			<-before
			close(after)
		}()
		r := p.decode()
		<-before
		total.records, total.rejects = total.records+r.Values.Len, total.rejects+len(r.rejects)
		if doc.inspect != nil {
			if err := doc.inspect(r); err != nil {
				return nil, err
			}
		}
		if len(j.cfg.eventID) > 0 || j.target.Table != nil {
			return r, nil
		}
		return r, r.identifyByContent(doc.scope, &seen)
	}
	for p, failure := range parts {
		if err = failure; err != nil {
			break
		}
		var changes []store.Change
		if doc.progress != nil && p.mark > doc.resume {
			changes = doc.progress(p.mark)
		}
		before, after := counted, make(chan struct{})
		err = q.Go(ctx, p.size, func() (task.Step, error) {
			r, err := count(p, before, after)
			if err != nil || p.mark <= doc.resume {
				return changing(nil, nil), err
			}
			return changing(j.emit(r, p.buffer), changes), nil
		})
		if err != nil {
			break
		}
		counted = after
	}
	<-counted
	return total, err
}
