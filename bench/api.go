package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"

	"github.com/headwater-stream/headwater/internal/workload"
)

const pageEvents = 100

// api serves events on loopback, in pages that Link headers join. It shares the
// cores with the program under test, so the pages are made beforehand, in a file
// that the kernel sends.
type api struct {
	*httptest.Server
	path   string
	starts []int64 // Where each page starts in the file, and then where the last ends.
}

func serveEvents(dir string, events iter.Seq[workload.Event], pretty bool) (*api, error) {
	dir, err := scratch(dir)
	if err != nil {
		return nil, err
	}
	a := &api{path: filepath.Join(dir, "pages"), starts: []int64{0}}
	if err := writeSynced(a.path, func(w io.Writer) error { return a.writePages(w, events, pretty) }); err != nil {
		return nil, err
	}
	a.Server = httptest.NewServer(a)
	return a, nil
}

// pages yields JSON arrays. Each repeats the last event of the one before, so a
// program that does not remove duplicates gives a wrong answer.
func pages(events iter.Seq[workload.Event]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		page, n, last := []byte{'['}, 0, 0
		for e := range events {
			if n == pageEvents {
				if page[len(page)-1] = ']'; !yield(page) {
					return
				}
				page, n = append(append(page[:1], page[last:len(page)-1]...), ','), 1
			}
			last = len(page)
			page, n = append(append(page, e.JSON...), ','), n+1
		}
		yield(append(bytes.TrimSuffix(page, []byte(",")), ']'))
	}
}

func (a *api) writePages(w io.Writer, events iter.Seq[workload.Event], pretty bool) error {
	var indented bytes.Buffer
	for page := range pages(events) {
		if pretty {
			indented.Reset()
			if err := json.Indent(&indented, page, "", "  "); err != nil {
				return err
			}
			page = indented.Bytes()
		}
		if _, err := w.Write(page); err != nil {
			return err
		}
		a.starts = append(a.starts, a.bytes()+int64(len(page)))
	}
	return nil
}

func (a *api) bytes() int64 { return a.starts[len(a.starts)-1] }

func (a *api) pageURL(page int) string { return a.URL + "/events?page=" + strconv.Itoa(page) }

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, err := strconv.Atoi(r.URL.Query().Get("page"))
	if err != nil || page < 1 || page >= len(a.starts) {
		http.NotFound(w, r)
		return
	}
	f, err := os.Open(a.path)
	if err == nil {
		defer f.Close()
		_, err = f.Seek(a.starts[page-1], io.SeekStart)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	size := a.starts[page] - a.starts[page-1]
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if page+1 < len(a.starts) {
		w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="next"`, a.pageURL(page+1)))
	}
	_, _ = io.CopyN(w, f, size) // The client sees a page that is cut short.
}
