package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"

	"github.com/headwater-stream/headwater/internal/format/input"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// follow reads the rest of a log, whose text is in f.
func (s *sweep) follow(ctx context.Context, f *file, l *logState, text io.Reader) error {
	if err := s.attach(ctx, f, l); err != nil {
		return err
	}
	o := origin{name: s.cfg.secrets.redact(f.name), scope: l.Family, log: true}
	if len(s.cfg.eventID) == 0 {
		// Without ids, the lines of a new log are new, even if they look the same.
		binary.BigEndian.PutUint64(o.scope[:], l.ID)
	}
	if l.Ignored {
		text = bytes.NewReader(nil)
	}
	isText, decode := s.cfg.format == input.Text || s.cfg.format == "" && l.Text, s.decoder.lines
	if isText {
		decode = s.decoder.textLines
	}
	for c, err := range chunks(text, &l.Place, &s.buffers) {
		if err != nil {
			return err
		}
		if c.kind == lastLine && isText && s.mayGoOn(f) {
			return write(ctx, s.q, s.setFile(f.id, fileState{Stamp: f.stamp, Log: l.ID})...)
		}
		if last := bytes.TrimSpace(c.text); c.kind == lastLine && !isText && (len(last) == 0 || last[0] != '{' || json.Valid(last) != nil) {
			if waiting, err := s.unfinished(ctx, f, l, c, o); waiting || err != nil {
				return err
			}
			break
		}
		l.advance(c.text)
		changes := []store.Change{l.change()}
		err := s.q.Go(ctx, c.weight(), func() (task.Step, error) {
			return changing(s.emit(decode(c, o), c.buffer), changes), nil
		})
		if err != nil {
			return err
		}
	}
	return write(ctx, s.q, s.setFile(f.id, s.finished(f, fileState{Log: l.ID}))...)
}

// attach records that f holds l. A file that has been replaced no longer does,
// even if its successor starts with the same lines.
func (s *sweep) attach(ctx context.Context, f *file, l *logState) error {
	s.loose = slices.DeleteFunc(s.loose, func(loose *logState) bool { return loose == l })
	old := s.files[f.id]
	if old.Log == l.ID && l.Inode == f.stamp.Inode && l.Retired == 0 {
		return nil
	}
	var changes []store.Change
	if old.Log != l.ID && l.Offset > 0 {
		for id, state := range s.files {
			if other := s.listed[id]; state.Log == l.ID && (other == nil || other.stamp.Inode != state.Stamp.Inode) {
				changes = append(changes, s.dropFile(id))
			}
		}
	}
	if l.Inode, l.Retired = f.stamp.Inode, 0; f.kinship != neighbour {
		l.Family = nameID(f.family)
	}
	changes = append(changes, s.setFile(f.id, fileState{Stamp: f.stamp, Log: l.ID})...)
	return write(ctx, s.q, append(changes, l.change())...)
}

// unfinished deals with a last line that is not whole. The log's place stays
// before it, so that it is read if it is ever completed.
func (s *sweep) unfinished(ctx context.Context, f *file, l *logState, c chunk, o origin) (waiting bool, err error) {
	r := noRecords()
	r.reject(o, c.line, 0, c.text, "the file ends within this line: it will be read if it is completed")
	if len(bytes.TrimSpace(c.text)) == 0 || r.rejects[0].ID == l.Unfinished {
		return false, nil
	}
	if s.mayGoOn(f) {
		return true, write(ctx, s.q, s.setFile(f.id, fileState{Stamp: f.stamp, Log: l.ID})...)
	}
	l.Unfinished = r.rejects[0].ID
	return false, s.q.Do(ctx, len(c.text), changing(s.emit(r, nil), []store.Change{l.change()}))
}

// mayGoOn reports whether a log's writer may still complete its last line.
func (s *sweep) mayGoOn(f *file) bool {
	if s.polled {
		return !s.quiet(f, linePatience)
	}
	if s.quiet(f, settleTime) {
		return false
	}
	s.await(f)
	return true
}

// document reads a file whole. What an earlier attempt read of this version is
// passed over, and the store drops the records that other versions had.
func (s *sweep) document(ctx context.Context, f *file, raw *io.SectionReader) error {
	if !s.quiet(f, settleTime) && (s.polled || !s.whole(ctx, f, raw)) {
		return s.postpone(f)
	}
	state, doc := fileState{Stamp: f.stamp}, s.documentOf(f)
	if old := s.files[f.id]; old.Stamp == f.stamp && !old.Done && old.Reading == s.reading {
		state.Records, doc.resume = old.Records, old.Records
	}
	doc.progress = func(mark int) []store.Change {
		state.Records = mark
		return s.setFile(f.id, state)
	}
	_, err := s.readDocument(ctx, s.q, io.NewSectionReader(raw, 0, raw.Size()), doc)
	if err != nil {
		return err
	}
	if state.Sum, _, err = sumOf(io.NewSectionReader(raw, 0, raw.Size()), raw.Size()); err != nil {
		return err
	}
	return write(ctx, s.q, s.setFile(f.id, s.finished(f, state))...)
}

// whole reports whether a file is a complete and valid document. Nothing marks the
// end of CSV, and a large file is quicker waited for than checked.
func (s *sweep) whole(ctx context.Context, f *file, raw *io.SectionReader) bool {
	if format := s.formatOf(f); format == input.CSV || format == input.TSV || raw.Size() > maxCheckedBytes {
		return false
	}
	for p, err := range s.parts(io.NewSectionReader(raw, 0, raw.Size()), s.documentOf(f)) {
		if err != nil || ctx.Err() != nil {
			return false
		}
		s.buffers.put(p.buffer)
	}
	return true
}

const maxCheckedBytes = 256 << 20
