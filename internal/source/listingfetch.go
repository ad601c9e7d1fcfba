package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/headwater-stream/headwater/internal/task"
)

// fetch gives a cutter the records of its page, and completes its info.
func (r *lister) fetch(ctx context.Context, name string, c *cutter) error {
	switch uri := c.info.URI; {
	case r.walker != nil:
		return r.fetchHTTP(ctx, name, c)
	case r.bucket != nil:
		return r.fetchObject(ctx, document{name: name, path: strings.TrimPrefix(uri, r.bucket.uri(""))}, c)
	default:
		f, err := os.Open(r.cfg.locate(uri))
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return task.Permanent(failure.Err) // The path may hold a secret.
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return task.Permanent(errors.New("it is not a file"))
		}
		return r.cut(ctx, io.NewSectionReader(f, 0, info.Size()), info.Size(), document{name: name, path: uri}, c)
	}
}

func (r *lister) fetchHTTP(ctx context.Context, name string, c *cutter) error {
	w := r.walker
	resp, err := w.client.do(ctx, r.Waiter, request{uri: c.info.URI, body: r.cfg.body})
	if err != nil {
		return err
	}
	c.url, c.info.Header = resp.url, resp.header
	if link := nextLink(resp.header.Values("Link")); link != "" {
		if c.info.Link, err = (reply{url: resp.url}).resolve(link); err != nil {
			return task.Permanent(err)
		}
	}
	if d := resp.download; d != nil {
		defer d.file.Close()
		if resp.status == http.StatusNoContent {
			return nil
		}
		if err := r.cut(ctx, d.reader(), d.file.Size(), document{name: name, format: d.format, envelope: &d.envelope}, c); err != nil || d.envelope == nil {
			return err
		}
		return w.client.checkFailIf(resp.header, d.envelope)
	}
	// Decoding moves the records within the reply's memory.
	c.info.Body = append([]byte{}, resp.body...)
	p := &page{name: name, from: cursor{Layout: r.place.Layout}, next: cursor{Layout: r.place.Layout}}
	found, _, err := w.decode(p, resp)
	if err != nil {
		return err
	}
	r.place.Layout = p.next.Layout
	return c.add(found, resp.body)
}

func (r *lister) fetchObject(ctx context.Context, doc document, c *cutter) error {
	o, err := r.bucket.stat(ctx, doc.path)
	if errors.Is(err, ErrNoObject) {
		return task.Permanent(errors.New("there is no such object"))
	}
	if err != nil {
		return r.bucket.explain(doc.path, err)
	}
	for _, in := range r.bucket.fetch(ctx, []Object{o}) {
		if doc.contentType = in.contentType; in.err == nil {
			err = r.cut(ctx, in, o.Size, doc, c)
		}
		if in.err != nil {
			return r.bucket.explain(doc.path, in.err)
		}
	}
	return err
}

// cut gives a cutter the records of a document with a known size.
func (r *lister) cut(ctx context.Context, in io.Reader, size int64, doc document, c *cutter) error {
	if size <= wholePageBytes {
		c.info.Body = make([]byte, size)
		if _, err := io.ReadFull(in, c.info.Body); err != nil {
			return err
		}
		in = io.NewSectionReader(bytes.NewReader(c.info.Body), 0, size)
	}
	for p, err := range r.parts(in, doc) {
		if _, local := errors.AsType[*fs.PathError](err); local {
			return err
		} else if err != nil {
			return r.unreadable(err)
		}
		if err := cmp.Or(context.Cause(ctx), c.add(p.decode(), p.buffer)); err != nil {
			return err
		}
	}
	return nil
}
