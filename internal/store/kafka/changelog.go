package kafka

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/headwater-stream/headwater/internal/store"
)

// formatVersion starts the key of every record in our logs.
const formatVersion = 1

// The kinds of record in a changelog, which follow the version.
const (
	entryKind  = 'k' // key → whole and the value, or split and a count of pieces.
	pieceKind  = 'p' // the key's hash, index → part of a value. They come just before their entry.
	commitKind = 'c' // → a summary. It ends each transaction.
)

// What starts an entry's value.
const (
	whole = iota
	split
)

const (
	// logBatchLimit is the max.message.bytes of our logs. It fits the longest key with a whole piece.
	logBatchLimit = 4 << 20
	pieceBytes    = 1 << 20

	compactionLag      = 5 * time.Minute
	tombstoneRetention = 7 * 24 * time.Hour
)

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// taskPrefix starts the names of a task's changelogs. The hash keeps them apart, and the rest is for people.
func (s *Store) taskPrefix(task string) string {
	label := unfitForName.ReplaceAllString(task, "_")
	return fmt.Sprintf("%sstate-%.80s-%016x-", s.prefix, label, xxh3.HashString(s.prefix+"/"+task))
}

// changelogOf names both an owner's changelog and its transactional id.
func (s *Store) changelogOf(o store.Owner) string {
	return s.taskPrefix(o.Task) + strconv.Itoa(o.Partition)
}

func (s *Store) ensureChangelog(ctx context.Context, name string) (*topic, error) {
	required := configs{
		"cleanup.policy": "compact", "max.message.bytes": strconv.Itoa(logBatchLimit), "message.timestamp.type": "LogAppendTime",
		"min.compaction.lag.ms": millis(compactionLag), "delete.retention.ms": millis(tombstoneRetention),
	}
	// Compaction spares the newest segment, all of which a new owner must replay.
	return s.ensure(ctx, name, required, configs{"segment.bytes": strconv.Itoa(64 << 20)})
}

func unknownFormat(offset store.Offset) error {
	return fmt.Errorf("%w: the record at offset %d is not in format %d: it is from a newer Headwater, or from another program", store.ErrCorrupt, offset, formatVersion)
}

// hashOf stands for a key where the key itself might be too long.
func hashOf(key []byte) string {
	id := store.NewID(key)
	return hex.EncodeToString(id[:])
}

// changelogWriter encodes the changes of one commit.
type changelogWriter struct {
	*output
	pieces     map[string]int // As progress.Pieces, after the changes so far.
	time       int64
	key, value []byte
}

func (w *changelogWriter) record(kind byte, key, value []byte) {
	w.key = append(append(w.key[:0], formatVersion, kind), key...)
	w.add(w.key, value, w.time, headerList{})
}

func (w *changelogWriter) set(key, value []byte) {
	if len(value) <= pieceBytes {
		w.splitInto(key, nil)
		w.value = append(append(w.value[:0], whole), value...)
	} else {
		pieces := slices.Collect(slices.Chunk(value, pieceBytes))
		w.splitInto(key, pieces)
		w.value = be.AppendUint32(append(w.value[:0], split), uint32(len(pieces)))
	}
	w.record(entryKind, key, w.value)
}

func (w *changelogWriter) delete(key []byte) {
	w.splitInto(key, nil)
	w.record(entryKind, key, nil)
}

// splitInto writes a key's pieces, and tombstones for any more that it had.
func (w *changelogWriter) splitInto(key []byte, pieces [][]byte) {
	if len(pieces) == 0 && len(w.pieces) == 0 {
		return
	}
	hash := hashOf(key)
	for i := len(pieces); i < w.pieces[hash]; i++ {
		w.record(pieceKind, be.AppendUint32([]byte(hash), uint32(i)), nil)
	}
	for i, piece := range pieces {
		w.record(pieceKind, be.AppendUint32([]byte(hash), uint32(i)), piece)
	}
	if w.pieces[hash] = len(pieces); len(pieces) == 0 {
		delete(w.pieces, hash)
	}
}

// assembler puts a split value together during a replay.
type assembler struct {
	hash  string
	count int
	value []byte
}

func (a *assembler) idle() bool { return a.count == 0 }

// replay turns a changelog's records into changes, and keeps the counts of pieces.
func (a *assembler) replay(changes *store.Changes, pieces map[string]int, records store.Records) error {
	for i := range records.Len() {
		key, value := fieldOf(records.Keys, i), fieldOf(records.Values, i)
		if len(key) < 2 || key[0] != formatVersion {
			return unknownFormat(records.Offsets[i])
		}
		switch kind, key := key[1], key[2:]; {
		case kind == commitKind:
			*a = assembler{}
		case kind == pieceKind && len(key) > 4:
			a.piece(string(key[:len(key)-4]), int(be.Uint32(key[len(key)-4:])), value)
		case kind != entryKind:
			return unknownFormat(records.Offsets[i])
		case value == nil || len(value) > 0 && value[0] == whole:
			if len(pieces) > 0 {
				delete(pieces, hashOf(key))
			}
			if value == nil {
				changes.Delete(key)
			} else {
				changes.Set(key, value[1:])
			}
		case len(value) == 5 && value[0] == split:
			// If compaction has taken some of the pieces, the key changes again further on.
			hash, count := hashOf(key), int(be.Uint32(value[1:]))
			if pieces[hash] = count; a.hash == hash && a.count == count {
				changes.Set(key, a.value)
			}
			*a = assembler{}
		default:
			return unknownFormat(records.Offsets[i])
		}
	}
	return nil
}

func (a *assembler) piece(hash string, index int, value []byte) {
	if index == 0 {
		*a = assembler{hash: hash}
	}
	if value != nil && hash == a.hash && index == a.count {
		a.value, a.count = append(a.value, value...), a.count+1
	}
}
