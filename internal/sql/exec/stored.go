package exec

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/record"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// keptRows is the present rows of the table that a query makes, which it keeps in
// state beside the topic that has every change. A row is stored under its record's
// key, as Records.AppendRow writes it.
type keptRows struct {
	*space
	// expiry, if the table's windows have a retention, has an empty entry for each
	// row, under its window's mark and then its key.
	expiry *timeline
	window *catalog.Window
	// changed gathers a commit's rows, so that each is written once. It is nil after
	// an aggregate, which sends each once.
	changed *cache
}

func (r *run) newKeptRows(ctx context.Context, table *catalog.Relation) (k *keptRows, err error) {
	if r.spaces[spaceGroups] == 0 {
		changed, err := r.newCache(ctx, spaceRows, 0)
		return &keptRows{space: changed.space, changed: changed}, err
	}
	if k = (&keptRows{space: r.space(spaceRows), window: table.Window}); r.firstRetained != nil {
		k.expiry, err = newTimeline(ctx, r.space(spaceExpiry))
	}
	return k, err
}

func (k *keptRows) keep(records store.Records) {
	var value []byte
	for i := range records.Len() {
		key, present := records.Keys.Bytes(i), !records.Values.IsNull(i)
		if k.expiry != nil {
			mark := record.WindowMark(key, k.window)
			if value = append(appendIntKey(value[:0], mark), key...); present && mark >= k.run.firstRetained() {
				k.expiry.set(value, nil)
			} else {
				k.expiry.delete(value)
				present = false
			}
		}
		if value = value[:0]; present {
			value = records.AppendRow(value, i)
		}
		switch {
		case k.changed != nil:
			k.changed.put(k.changed.entry(key, hashKey(key)), value)
		case present:
			k.set(key, value)
		default:
			k.delete(key)
		}
	}
}

// KeepRows applies changes to the present rows in a task's state, for Stored to read.
func KeepRows(tx *task.Tx, changes store.Records) {
	(&keptRows{space: (&run{tx: tx}).space(spaceRows)}).keep(changes)
}

// expire removes the rows whose retention is over. It belongs at the start of a pass.
func (k *keptRows) expire(ctx context.Context) error {
	if k == nil || k.expiry == nil || !k.run.following {
		return nil
	}
	return k.expiry.take(ctx, k.run.firstRetained(), func(e store.Entry) (int, error) {
		k.delete(e.Key[intKeyBytes:])
		return len(e.Key), nil
	})
}

// save belongs at the end of the pass before a commit.
func (k *keptRows) save(ctx context.Context) error {
	switch {
	case k == nil:
	case k.expiry != nil:
		k.expiry.followUpIfDue(k.run.firstRetained())
	case k.changed != nil:
		return errors.Join(k.changed.save(ctx), k.changed.trim(ctx))
	}
	return nil
}

// Stored reads the present rows of a table that a query or a source makes, as of
// that task's last commit. Its rows are those of a Scan.
type Stored struct {
	Scan
	// Owners share the rows, as catalog.Query.Keepers says.
	Owners []store.Owner
	// Keys, if not nil, are rows with the table's declared columns, of which only
	// the key columns are set. Rows with other keys need not be read.
	Keys *column.Vector
}

// Explain implements Node.
func (n *Stored) Explain() (string, []Node) {
	if n.Keys != nil {
		return "look up keys in " + n.Relation.Name, nil
	}
	return "read the rows of " + n.Relation.Name, nil
}

func (n *Stored) open(ctx context.Context, r *run, d Demand) (operator, error) {
	s, err := r.newScanner(ctx, n.Relation, d.Columns)
	if err != nil {
		return nil, err
	}
	ranges, err := n.ranges(ctx, r)
	if err != nil {
		return nil, err
	}
	s.history = func(ctx context.Context, handle task.Handler) error {
		return task.Drain(ctx, func(ctx context.Context, q *task.Queue) error {
			for i, owner := range n.Owners {
				err := readStored(ctx, r.Store, owner, ranges[i], func(records store.Records) error {
					return q.Go(ctx, records.Size(), func() (task.Step, error) { return handle([]task.Batch{s.input.Decode(records)}) })
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return s, nil
}

func readStored(ctx context.Context, s store.Store, owner store.Owner, ranges []store.Range, use func(store.Records) error) error {
	if ranges == nil {
		return nil
	}
	view, err := s.View(ctx, owner)
	if err != nil {
		return err
	}
	defer view.Close()
	for records, err := range storedRecords(ctx, (&run{state: view}).space(spaceRows), ranges) {
		if err == nil {
			err = use(records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ranges returns the parts of each owner's state that may hold the wanted rows.
// They do not overlap.
func (n *Stored) ranges(ctx context.Context, r *run) ([][]store.Range, error) {
	all := slices.Repeat([][]store.Range{{{}}}, len(n.Owners))
	if n.Keys == nil {
		return all, nil
	}
	codec, err := plainKeyCodec(ctx, r, n.Relation)
	if err != nil {
		return nil, err
	}
	keys, faults := codec.EncodeKeys(n.Keys)
	if faults != nil {
		return all, nil
	}
	for owner := range all {
		own := column.Where(keys.Len, func(i int) bool { return store.PartitionOf(keys.Bytes(i), len(all)) == owner })
		all[owner] = keyRanges(keys.Gather(own), n.Relation.Window)
	}
	return all, nil
}

// plainKeyCodec encodes a relation's keys without their windows.
func plainKeyCodec(ctx context.Context, r *run, relation *catalog.Relation) (*record.Codec, error) {
	plain := *relation
	plain.Window = nil
	return record.NewCodec(ctx, r.Formats, &plain)
}

func keyRanges(keys *column.Vector, window *catalog.Window) (ranges []store.Range) {
	sorted := make([][]byte, keys.Len)
	for i := range sorted {
		sorted[i] = keys.Bytes(i)
	}
	slices.SortFunc(sorted, bytes.Compare)
	for _, key := range slices.CompactFunc(sorted, bytes.Equal) {
		switch {
		case window == nil:
			ranges = append(ranges, store.Range{From: key, To: append(key, 0)})
		case ranges == nil || !bytes.HasPrefix(key, ranges[len(ranges)-1].From):
			ranges = append(ranges, store.Prefix(key))
		}
	}
	return ranges
}

func storedRecords(ctx context.Context, rows *space, ranges []store.Range) iter.Seq2[store.Records, error] {
	return func(yield func(store.Records, error) bool) {
		fresh := func() store.Records {
			return store.Records{Keys: column.New(column.Bytes, 0), Values: column.New(column.Bytes, 0)}
		}
		records := fresh()
		for _, r := range ranges {
			for e, err := range rows.scan(ctx, r) {
				if err == nil && !records.AddRow(e.Key, e.Value) {
					err = damaged("a table's row", errors.New("it is cut short"))
				}
				if err != nil {
					yield(records, err)
					return
				}
				if records.Len() == batchRows || len(records.Values.Data) >= 1<<20 {
					if !yield(records, nil) {
						return
					}
					records = fresh()
				}
			}
		}
		if records.Len() > 0 {
			yield(records, nil)
		}
	}
}
