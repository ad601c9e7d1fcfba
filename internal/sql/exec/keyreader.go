package exec

import (
	"context"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/record"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// KeyReader is a Stored table without windows, kept open to read one key at a time.
// It is safe for concurrent use.
type KeyReader struct {
	store  store.Store
	owners []store.Owner
	codec  *record.Codec
	input  task.Input
	prefix []byte
}

// KeyReader returns a reader of the wanted columns.
func (n *Stored) KeyReader(ctx context.Context, env Env, want *column.Projection) (*KeyReader, error) {
	codec, err := record.NewCodec(ctx, env.Formats, n.Relation)
	if err != nil {
		return nil, err
	}
	return &KeyReader{env.Store, n.Owners, codec, codec.Input(want), (&run{}).space(spaceRows).prefix}, nil
}

// Read takes one row like those of Stored.Keys, and returns the table's row for it,
// or nil. If the key or the row has a fault it is not sound, and a plan must deal with it.
func (k *KeyReader) Read(ctx context.Context, keyRow *column.Vector) (row *column.Vector, sound bool, err error) {
	keys, faults := k.codec.EncodeKeys(keyRow)
	if faults != nil {
		return nil, false, nil
	}
	key := keys.Bytes(0)
	view, err := k.store.View(ctx, k.owners[store.PartitionOf(key, len(k.owners))])
	if err != nil {
		return nil, false, err
	}
	defer view.Close()
	values, err := view.Get(ctx, append(k.prefix[:len(k.prefix):len(k.prefix)], key...))
	if err != nil || values[0] == nil {
		return nil, true, err
	}
	records := store.Records{Keys: column.New(column.Bytes, 1), Values: column.New(column.Bytes, 1)}
	if !records.AddRow(key, values[0]) {
		return nil, false, nil
	}
	decoded := k.input.Decode(records)
	return decoded.Rows, len(decoded.Faults) == 0, nil
}
