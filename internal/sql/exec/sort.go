package exec

import (
	"bytes"
	"context"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/radix"
	"github.com/headwater-stream/headwater/internal/sql/record"
)

// Sort orders the rows of a one-off query. Rows that tie keep their order.
type Sort struct {
	Input Node
	By    []SortKey
	// Top, if positive, says that no more than that many rows will be read.
	Top  int64
	Ties Ties
}

// SortKey is a column to sort by.
type SortKey struct {
	Column          int
	Desc, NullsLast bool
}

// Ties says which of the rows that tie are kept.
type Ties uint8

// The rules for ties.
const (
	AllTies Ties = iota
	// FirstOfTies is for rows that are equal if they tie, as in DISTINCT.
	FirstOfTies
	// LastOfTies is for a Scan of a table, by its key. It gives the present rows,
	// so it also drops a last row that is a deletion.
	LastOfTies
)

// Type implements Node.
func (n *Sort) Type() *column.Type { return n.Input.Type() }

// Explain implements Node.
func (n *Sort) Explain() (string, []Node) {
	return [...]string{"sort", "drop repeated rows, and sort", "keep the latest row of each key"}[n.Ties], []Node{n.Input}
}

func (n *Sort) open(ctx context.Context, r *run, d Demand) (operator, error) {
	t := n.Type()
	out := shape{t, columnsOf(d.Columns, 0, len(t.Fields))}
	if n.Ties == LastOfTies {
		out.want.Add(len(t.Fields) - 1)
	}
	uses := columnsOf(out.want, 0, len(t.Fields))
	for _, by := range n.By {
		uses.Add(by.Column)
	}
	input, err := n.Input.open(ctx, r, Demand{Columns: uses})
	if err != nil {
		return nil, err
	}
	s := &sorter{Sort: n, run: r, out: out, keyed: out.with(column.Bytes), index: newKeyIndex()}
	s.input = r.then(input, func(b Batch, _ *rejects) Batch {
		return Batch{Rows: s.keyed.extend(b.Rows, sortKeys(b.Rows, n.By))}
	})
	if n.Ties == LastOfTies {
		return r.then(s, dropDeletions), nil
	}
	return s, nil
}

func dropDeletions(b Batch, _ *rejects) Batch {
	deleted := record.NoValue(b.Rows)
	return b.Keep(column.Where(b.Len(), func(i int) bool { return !deleted[i] }))
}

// sortKeys returns bytes for each row that order as the rows do.
func sortKeys(rows *column.Vector, keys []SortKey) *column.Vector {
	size := 0
	for _, by := range keys {
		size += rows.Children[by.Column].Size() + rows.Len
	}
	data, ends := make([]byte, 0, size), make([]uint32, rows.Len+1)
	for i := range rows.Len {
		for _, by := range keys {
			v, start := rows.Children[by.Column], len(data)
			switch null := v.IsNull(i); {
			case null && by.NullsLast:
				data = append(data, 2)
			case null:
				data = append(data, 0)
			default:
				if data = v.AppendKey(data, i); by.Desc {
					column.Invert(data[start+1:])
				}
			}
		}
		ends[i+1] = uint32(len(data))
	}
	return &column.Vector{Type: column.Bytes, Len: rows.Len, Offsets: ends, Data: data}
}

// sorter gathers rows in memory. Whenever they fill it, it spills them as a sorted
// pile, and in the end it merges those.
type sorter struct {
	*Sort
	run        *run
	input      operator
	out, keyed shape

	// index has the keys of the rows that count, and refs has their places in held.
	// The index is searched only if ties are dropped.
	index  keyIndex
	refs   []column.Ref
	held   chunks
	cutoff []byte // With Top, a key that no later row need reach.
	piles  []*pile
}

func (s *sorter) pass(ctx context.Context, yield func(Batch) error) error {
	defer s.clear()
	err := s.input.pass(ctx, func(b Batch) error {
		s.add(b.Rows)
		return s.makeRoom(ctx)
	})
	if err != nil {
		return err
	}
	if s.piles == nil {
		return s.emit(ctx, false, yield)
	}
	if err := s.spill(ctx); err != nil {
		return err
	}
	s.clear()
	return merger{s.run, s.Ties != AllTies, s.keyed}.merge(ctx, s.piles, s.out, yield)
}

func (s *sorter) clear() { s.index, s.refs, s.held = newKeyIndex(), nil, chunks{} }

func (s *sorter) add(rows *column.Vector) {
	if keys := keysOf(rows); s.cutoff != nil {
		rows = rows.Gather(column.Where(rows.Len, func(i int) bool { return bytes.Compare(keys.Bytes(i), s.cutoff) < 0 }))
	}
	kept := make([]int32, 0, rows.Len)
	for i, number := range s.numbers(rows) {
		switch ref := (column.Ref{Source: int32(len(s.held.vectors)), Row: int32(len(kept))}); {
		case int(number) == len(s.refs):
			s.refs = append(s.refs, ref)
		case s.Ties == LastOfTies:
			s.refs[number] = ref
		default:
			continue
		}
		kept = append(kept, int32(i))
	}
	if len(kept) > 0 {
		s.held.add(s.out.trim(rows).Gather(kept))
	}
}

// numbers indexes the rows' keys, and returns the place in refs of each.
func (s *sorter) numbers(rows *column.Vector) []int32 {
	keys := keysOf(rows)
	if s.Ties != AllTies {
		return s.index.addAll(keys, hashesOf(rows))
	}
	numbers := make([]int32, rows.Len)
	for i := range numbers {
		numbers[i] = int32(s.index.len())
		s.index.keys.AppendBytes(keys.Bytes(i))
	}
	return numbers
}

func (s *sorter) makeRoom(ctx context.Context) error {
	if s.Top > 0 && int64(len(s.refs)/2) >= s.Top {
		order := s.order()
		keys, rows := s.index.keys.Gather(order), s.out.weave(s.held.vectors, column.Pick(s.refs, order))
		s.clear()
		s.add(s.keyed.extend(rows, keys))
		s.cutoff = keys.Bytes(keys.Len - 1)
	}
	if s.held.rows > 2*len(s.refs)+batchRows {
		// Most rows have been replaced by later ones.
		live := s.out.weave(s.held.vectors, s.refs)
		s.held = chunks{}
		s.held.add(live)
		for i := range s.refs {
			s.refs[i] = column.Ref{Row: int32(i)}
		}
	}
	if s.held.bytes+s.index.size()+(8+radix.BytesPerRow)*len(s.refs) > s.run.CacheBytes {
		return s.spill(ctx)
	}
	return nil
}

// order returns the places in refs, sorted, and no more than Top of them.
func (s *sorter) order() []int32 {
	order := radix.Order(s.index.keys.Len, s.index.keys.Bytes)
	if s.Top > 0 && int64(len(order)) > s.Top {
		return order[:s.Top]
	}
	return order
}

// emit yields the rows in memory, in order.
func (s *sorter) emit(ctx context.Context, withKeys bool, yield func(Batch) error) error {
	yield = s.run.checked(ctx, yield)
	for part := range slices.Chunk(s.order(), rowsPerBlock(s.held.rows, s.held.bytes+s.index.keys.Size())) {
		rows := s.out.weave(s.held.vectors, column.Pick(s.refs, part))
		if withKeys {
			rows = s.keyed.extend(rows, s.index.keys.Gather(part))
		}
		if err := yield(Batch{Rows: rows}); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) spill(ctx context.Context) error {
	defer func() {
		s.index.clear()
		s.refs, s.held = s.refs[:0], chunks{}
	}()
	sorted := s.run.newPile()
	s.piles = append(s.piles, sorted)
	return s.emit(ctx, true, sorted.add)
}
