package table

// A table keeps these in its source's state. Numbers are big-endian.
//
//	\x00table the summary, as JSON, whose version covers all of these
//	Ti key   serial number (8) | fingerprint (8) | whether the key repeats (1)
//	Th key   a held row: what Ti is to become (17) | the row, as store.Records.AppendRow writes it
//	Tm n (8) the serial numbers that a commit of the present read met, as a Roaring bitmap

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

const version = 1

var (
	summaryKey  = []byte("\x00table")
	indexPrefix = []byte("Ti")
	heldPrefix  = []byte("Th")
	metPrefix   = []byte("Tm")
)

func withPrefix(prefix, key []byte) []byte { return slices.Concat(prefix, key) }

// indexKeys is withPrefix for a batch, in one allocation.
func indexKeys(keys *column.Vector) [][]byte {
	data, full := make([]byte, 0, keys.Size()+keys.Len*len(indexPrefix)), make([][]byte, keys.Len)
	for i := range full {
		start := len(data)
		data = append(append(data, indexPrefix...), keys.Bytes(i)...)
		full[i] = data[start:]
	}
	return full
}

// Description is what others may know of a table.
type Description struct {
	Key    string `json:"key"`             // As in Config. Empty if the state is no table's.
	Loaded bool   `json:"loaded,omitzero"` // A first read is complete.
}

// Describe reads a source's state, or a peek at it.
func Describe(ctx context.Context, state store.State) (Description, error) {
	s, err := loadSummary(ctx, state)
	return s.Description, err
}

type summary struct {
	Version int `json:"version"`
	Description
	Rows    uint64 `json:"rows"`
	Serials uint64 `json:"serials"` // How many were ever given out.

	Reading  bool   `json:"reading,omitzero"`   // A full read has begun, and not ended.
	MetParts uint64 `json:"met_parts,omitzero"` // How many entries list what it met.
	Holding  bool   `json:"holding,omitzero"`   // State may have held rows.
	// Keyless sums the fingerprints of the read's rows that have no key, and Harmless
	// those of the last read that lacked no row.
	Keyless  uint64 `json:"keyless,omitzero"`
	Harmless uint64 `json:"harmless,omitzero"`

	Settling  bool   `json:"settling,omitzero"` // Follow-ups have work.
	Sweeping  bool   `json:"sweeping,omitzero"` // That includes deletions.
	SweepFrom []byte `json:"sweep_from,omitzero"`
}

func (s summary) encode() []byte {
	text, _ := json.Marshal(s) // It holds nothing that JSON cannot.
	return text
}

func loadSummary(ctx context.Context, state store.State) (summary, error) {
	s := summary{Version: version}
	values, err := state.Get(ctx, summaryKey)
	if err == nil && values[0] != nil && (json.Unmarshal(values[0], &s) != nil || s.Version != version) {
		err = fmt.Errorf("%w: a source table's state is not of version %d: was it written by a newer Headwater?", store.ErrCorrupt, version)
	}
	return s, err
}

func writeMet(state *store.Changes, part uint64, met *roaring64.Bitmap) error {
	met.RunOptimize()
	value, err := met.MarshalBinary()
	state.Set(binary.BigEndian.AppendUint64(slices.Clip(metPrefix), part), value)
	return err
}

func loadMet(ctx context.Context, state store.State) (*roaring64.Bitmap, error) {
	met := roaring64.New()
	for e, err := range state.Scan(ctx, store.Prefix(metPrefix)) {
		if err != nil {
			return nil, err
		}
		part := roaring64.New()
		if err := part.UnmarshalBinary(e.Value); err != nil {
			return nil, fmt.Errorf("%w: the rows that a read has met: %w", store.ErrCorrupt, err)
		}
		met.Or(part)
	}
	return met, nil
}

// entry is what a table knows of a key.
type entry struct {
	serial, fingerprint uint64
	repeats             bool // A read has had different rows with it.
}

const entryBytes = 17

var errShort = fmt.Errorf("%w: a source table's entry is cut short", store.ErrCorrupt)

func (e entry) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, e.serial), e.fingerprint)
	if e.repeats {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func decodeEntry(b []byte) (entry, error) {
	if len(b) < entryBytes {
		return entry{}, errShort
	}
	return entry{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:]), b[16] != 0}, nil
}
