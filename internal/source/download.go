package source

// A reply that is not JSON, or is too large for a page, is a download. It goes to a
// temporary file, so that a broken connection stores nothing of it. A small one
// then becomes a page like any other. A large one is stored batch by batch, ahead
// of an empty page that moves the cursor: its ids make that safe to repeat.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/zeebo/xxh3"

	"github.com/headwater-stream/headwater/internal/format/input"
	"github.com/headwater-stream/headwater/internal/task"
)

// maxConvertedPage is the most JSON that a download may give and still be one page.
const maxConvertedPage = 16 << 20

var errLargeReply = task.Permanent(fmt.Errorf("the reply is larger than the limit of %d MiB: ask for smaller pages, or save it and read the file", maxPageBytes>>20))

type download struct {
	file   *input.Spool
	format input.Format

	page *input.Batch // All of it, if it is small.
	read tally        // What was stored of it, if it is large.
	mark mark

	envelope []byte // Of XML: what stands beside the records, as JSON.
	blank    bool
}

var looksLikeJSON = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{\]])`)

// formatOfReply heeds neither name nor type if the reply is plainly JSON, since an
// API may well describe a file at a URL that ends with the file's name.
func (j *job) formatOfReply(in *bufio.Reader, asked string, r *response) input.Format {
	if j.cfg.format != "" {
		return j.cfg.format
	}
	contentType := r.header.Get("Content-Type")
	head, _ := in.Peek(in.Size()) // A read error comes again.
	switch {
	case looksLikeJSON.Match(head):
		return input.JSON
	case len(head) > 0 && head[0] != '<' && j.isText(head, asked, contentType) && (isPlain(head[0]) || len(j.target.Row.Fields) > 0):
		return input.Text
	}
	return cmp.Or(input.ByName(asked), j.cfg.formatOf(r.url.Path, contentType), input.JSON)
}

// receive reads the body of a reply to a request for the given path.
func (c *client) receive(r *response, asked string, body io.Reader, size int) (err error) {
	in, format := bufio.NewReaderSize(&stickyReader{Reader: body}, 512), input.JSON
	if c.downloads != nil {
		format = c.downloads.formatOfReply(in, asked, r)
	}
	var raw []byte
	if format == input.JSON {
		raw, err = c.readAll(in, size)
		r.body = raw
		packed := len(raw) > 0 && (!isPlain(raw[0]) || c.cfg.encoding != nil)
		if c.lastSize.Store(int64(len(raw))); packed && (err == nil || errors.Is(err, errLargeReply)) {
			var failure error
			if r.body, failure = c.unpack(raw); err == nil && failure == nil {
				c.buffers.put(raw)
			}
			err = cmp.Or(err, failure)
		}
		// An object may say where the next page is, which only a page's reader sees.
		head := bytes.TrimSpace(r.body[:min(len(r.body), headBytes)])
		if !errors.Is(err, errLargeReply) || c.downloads == nil || !bytes.HasPrefix(head, []byte("[")) && !isLog(head, c.cfg.records, false) {
			return err
		}
	}
	file, err := input.NewSpool(io.MultiReader(bytes.NewReader(raw), in))
	if r.body = nil; err == nil {
		r.download = &download{file: file, format: format}
	}
	return err
}

// stickyReader repeats its first error.
type stickyReader struct {
	io.Reader
	err error
}

func (r *stickyReader) Read(into []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(into)
	}
	return n, r.err
}

func (d *download) reader() *io.SectionReader { return io.NewSectionReader(d.file, 0, d.file.Size()) }

// unload converts a small download, or stores a large one, and deletes its file.
func (k *walk) unload(ctx context.Context, p *page, r *response) error {
	d := r.download
	defer d.file.Close()
	if err := k.settle(ctx, true); err != nil {
		return err
	}
	var err error
	d.blank = k.isBlank(d)
	switch layout := k.cursor.Layout; {
	case d.blank && r.status == http.StatusNoContent:
		d.page = new(input.Batch)
	case d.blank && (d.format == input.XML || d.format.IsBinary()):
		return p.failure(errors.New("the reply is empty: the server or a proxy may have broken it off"))
	case d.format != input.JSON && p.from.at.index > 0 && layout != "" && layout != string(d.format):
		return p.failure(fmt.Errorf("the reply is %s, unlike the pages before it", d.format))
	case d.format != input.JSON:
		d.page, err = k.convertWhole(d, p.name)
	}
	if err == nil && d.page == nil {
		err = k.stream(ctx, p, d)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return p.failure(k.unreadable(err))
}

// unreadable words a fault in a document, which is permanent unless a server or a
// proxy may be to blame.
func (j *job) unreadable(err error) error {
	shown := errors.New(j.cfg.secrets.redact(err.Error()))
	if errors.Is(err, input.ErrHTML) || errors.Is(err, input.ErrCutShort) || errors.Is(err, io.ErrUnexpectedEOF) {
		return shown
	}
	return task.Permanent(shown)
}

// isBlank reports whether a download holds only white space, once it is unpacked.
func (k *walk) isBlank(d *download) bool {
	in, done, err := openEncoded(d.reader(), k.cfg.encoding)
	if err != nil {
		return false // The error comes again.
	}
	defer done()
	head, err := io.ReadAll(io.LimitReader(in, headBytes))
	return err == nil && len(head) < headBytes && len(bytes.TrimSpace(head)) == 0
}

// convertWhole returns nil if the download is too large for a page.
func (k *walk) convertWhole(d *download, name string) (*input.Batch, error) {
	if d.format == input.Text {
		in, done, err := openEncoded(d.reader(), k.cfg.encoding)
		if err != nil {
			return nil, err
		}
		defer done()
		text, err := io.ReadAll(io.LimitReader(in, maxConvertedPage/4))
		if err != nil || len(text) == maxConvertedPage/4 {
			return nil, err
		}
		return input.Lines(nil, text, 1), nil
	}
	all, size := new(input.Batch), 0
	for b, err := range k.convert(d.reader(), d.format, name, &d.envelope) {
		if err != nil {
			return nil, err
		}
		size += len(b.JSON)
		for _, broken := range b.Broken {
			size += len(broken.Text) + len(broken.Reason)
		}
		if size > maxConvertedPage {
			return nil, nil
		}
		all.JSON, all.Places = append(all.JSON, b.JSON...), append(all.Places, b.Places...)
		all.Digests, all.Broken = append(all.Digests, b.Digests...), append(all.Broken, b.Broken...)
		k.buffers.put(b.JSON)
	}
	return all, nil
}

func (k *walk) stream(ctx context.Context, p *page, d *download) (err error) {
	if k.cfg.newestFirst {
		return errors.New("the reply is too large to be turned round for order = 'newest_first': remove that, or ask for smaller pages")
	}
	if p.from.at.index == 0 && k.readsAll() {
		if err := k.q.Do(ctx, 0, k.target.Table.Begin); err != nil {
			return err
		}
	}
	doc := document{name: p.name, format: d.format, scope: p.scope, envelope: &d.envelope}
	if d.mark = p.from.Mark; k.cfg.cursor != "" {
		doc.inspect = func(r *records) (err error) {
			if r.Values.Len == 0 {
				return nil
			}
			if d.mark, err = k.cfg.raiseMark(d.mark, r.keys); err != nil {
				return task.Permanent(errors.New(k.cfg.secrets.redact(err.Error())))
			}
			return nil
		}
	}
	sum := xxh3.New()
	if _, err := io.Copy(sum, d.reader()); err != nil {
		return err
	}
	p.digest, p.streamed = sum.Sum128().Bytes(), true
	d.read, err = k.readDocument(ctx, k.q, d.reader(), doc)
	return err
}

// decodeDownload returns the records that are still to be stored.
func (w *walker) decodeDownload(p *page, d *download) *records {
	found := noRecords()
	if p.blank = d.blank; p.streamed {
		found.passed, p.next.Mark = d.read, d.mark
	} else {
		found = w.pages.converted(d.page, origin{name: p.name, scope: p.scope, unit: d.format.Unit()})
	}
	if found.met() > 0 && d.format != input.JSON {
		p.next.Layout = string(d.format)
	}
	return found
}
