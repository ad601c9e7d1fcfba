package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/headwater-stream/headwater/internal/workload"
)

const (
	shapeRising   = "rising"
	shapeUUID     = "uuid"
	shapeShuffled = "shuffled"
	shapePretty   = "pretty"
	shapeReal     = "real"
)

var (
	allShapes  = []string{shapeRising, shapeUUID, shapeShuffled, shapePretty, shapeReal}
	lineShapes = []string{shapeRising, shapeUUID, shapeShuffled, shapeReal} // A line cannot be pretty-printed.
)

// input is what a job works on.
type input struct {
	title   string
	dir     string // For the job's files. It is removed afterwards.
	shape   string
	records int
	bytes   int64 // Of the records, once a job has written them.
	events  iter.Seq[workload.Event]
	pretty  bool
	// peerless is set if Headwater is compared with itself.
	peerless bool
}

func (s settings) input(shape string, records int) (input, error) {
	if shape != shapeReal {
		o := workload.Options{Seed: s.seed, UUIDs: shape == shapeUUID, ShuffleKeys: shape == shapeShuffled}
		return input{shape: shape, records: records, events: workload.Events(records, o), pretty: shape == shapePretty}, nil
	}
	recording, err := readRecording(s.real)
	if err != nil {
		return input{}, fmt.Errorf("%s: %w", s.real, err)
	}
	const generatedBytes = 1024
	records = max(1, records*generatedBytes/recording.MeanBytes())
	return input{shape: shape, records: records, events: recording.Events(records)}, nil
}

func readRecording(path string) (*workload.Recording, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var r io.Reader = f
	if filepath.Ext(path) == ".gz" {
		if r, err = gzip.NewReader(f); err != nil {
			return nil, err
		}
	}
	lines, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return workload.ParseRecording(lines)
}

// writeSynced makes a file, and leaves none of its writing to slow a timed run.
func writeSynced(path string, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Sync(), f.Close())
}
