package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/expr"
	"github.com/headwater-stream/headwater/internal/store"
)

// A split query must give the results that one task would. What that takes:
//
//   - Rows that share state meet in one part. No topic is trusted to be partitioned
//     for a join or an aggregate, except that a table's key stays in one partition.
//   - Where order can matter, a receiver merges its senders' rows into the order in
//     which one task would have read them. Only parts that read an input know that
//     order, so a row passes at most one such repartition.
//   - Each partition of the output has one writer, or else a query that reads it
//     would find its times out of order, and reject rows as late.
//
// Every part opens the whole plan, and pulls only from the end of its own stage.

// Layout is how a plan is split.
type Layout struct {
	Stages []catalog.Stage
	// Notes has a line about each stage, for EXPLAIN.
	Notes []string
	cuts  map[cutPoint]cut
}

// cutPoint is an input of an operator. The zero value is the query's end, where
// the rows are encoded records.
type cutPoint struct {
	node Node
	side int
}

// cut is a repartition at a cutPoint.
type cut struct {
	from *draftStage
	// byOutput routes rows as their results will be, and not by a hash of their own.
	byOutput bool
	combined bool // The senders aggregate first.
}

// draftStage is a stage whose number is not yet known.
type draftStage struct {
	catalog.Stage
	number  int
	work    string
	senders []*draftStage
}

// placed describes the rows of a node, while a plan is split.
type placed struct {
	stage   *draftStage
	rekeyed bool
	// joinKey, after a join, has the columns that equal each part of its key, or are NULL.
	joinKey [][]int
}

// cutter works out a Layout.
type cutter struct {
	output         *catalog.Relation
	partitions     []int
	readers, later []*draftStage
	cuts           map[cutPoint]cut
	joinCuts       []cutPoint
	aggregated     bool
}

// Layout splits the query, given how many partitions each input has. An error says
// why it has to stay one task.
func (q *Persistent) Layout(partitions []int) (*Layout, error) {
	if q.IdleTimeout > 0 {
		return nil, errors.New("idle_timeout needs one clock for all partitions")
	}
	s := &cutter{output: q.Output, partitions: partitions, cuts: map[cutPoint]cut{}}
	rows, err := s.place(q.Root)
	if err == nil && !s.aggregated {
		err = s.finish(rows, firstScan(q.Root).Relation)
	}
	if err != nil {
		return nil, err
	}
	for _, stage := range s.later {
		stage.settle()
	}
	return s.layout()
}

func firstScan(n Node) *Scan {
	if scan, ok := n.(*Scan); ok {
		return scan
	}
	_, inputs := n.Explain()
	return firstScan(inputs[0])
}

func (s *cutter) place(node Node) (rows placed, err error) {
	if scan, ok := node.(*Scan); ok {
		rows.stage = &draftStage{Stage: catalog.Stage{Parts: s.partitions[len(s.readers)]}, work: "read " + scan.Relation.Name}
		s.readers = append(s.readers, rows.stage)
		return rows, nil
	}
	_, inputs := node.Explain()
	if rows, err = s.place(inputs[0]); err != nil {
		return rows, err
	}
	switch n := node.(type) {
	case *Filter, *Project, *Latest, *Explode:
	case *Extend:
		rows.rekeyed = rows.rekeyed || n.Rekey
	case *Join:
		return s.join(n, rows)
	case *Aggregate:
		return s.aggregate(n, rows)
	default:
		err = errors.New("LAG follows the order of all partitions")
	}
	return rows, err
}

func (s *cutter) newStage(work string, parts int) *draftStage {
	s.later = append(s.later, &draftStage{Stage: catalog.Stage{Parts: parts}, work: work})
	return s.later[len(s.later)-1]
}

func (s *cutter) cut(at cutPoint, c cut, to *draftStage, ordered bool) {
	s.cuts[at], c.from.Ordered, to.senders = c, ordered, append(to.senders, c.from)
}

func (s *cutter) join(n *Join, left placed) (placed, error) {
	switch {
	case n.Method == StreamLookup:
		return left, nil
	case n.Method == ForeignKey:
		return left, errors.New("the sides of a foreign-key join have different keys")
	case left.joinKey != nil && n.Method == StreamStream:
		return left, errors.New("a join of streams can be split only if it is the first join")
	case left.joinKey != nil && !slices.EqualFunc(left.joinKey, n.Left.Key, isAnyColumn):
		return left, errors.New("its joins are on different keys")
	}
	right, err := s.place(n.Right.Input)
	if err != nil {
		return left, err
	}
	rows := placed{stage: left.stage, joinKey: left.joinKey}
	if left.joinKey == nil {
		rows = placed{stage: s.newStage("join on "+n.On, s.output.Partitions), joinKey: make([][]int, len(n.Left.Key))}
		s.cut(cutPoint{n, leftSide}, cut{from: left.stage}, rows.stage, true)
		s.joinCuts = append(s.joinCuts, cutPoint{n, leftSide})
	}
	s.cut(cutPoint{n, rightSide}, cut{from: right.stage}, rows.stage, true)
	s.joinCuts = append(s.joinCuts, cutPoint{n, rightSide})

	width := len(n.Type().Fields)
	for i := range rows.joinKey {
		rows.joinKey[i] = append(rows.joinKey[i], width-len(n.Left.Key)+i)
		for side, first := range []int{0, len(n.Left.Input.Type().Fields)} {
			if index, plain := expr.AsColumn(n.side(side).Key[i]); plain {
				rows.joinKey[i] = append(rows.joinKey[i], first+index)
			}
		}
	}
	return rows, nil
}

func isAnyColumn(columns []int, e expr.Expr) bool {
	index, plain := expr.AsColumn(e)
	return plain && slices.Contains(columns, index)
}

func (s *cutter) aggregate(n *Aggregate, input placed) (placed, error) {
	anyOrder := n.Window == nil && !slices.ContainsFunc(n.Calls, AggregateCall.needsOrder)
	combined := anyOrder && !slices.ContainsFunc(n.Calls, func(c AggregateCall) bool { return c.Once != nil })
	parts := max(s.output.Partitions, slices.Max(s.partitions))
	if input.joinKey != nil {
		input.stage.Parts = parts
	}
	switch {
	case input.joinKey != nil && !anyOrder:
		return input, errors.New("after a join, only COUNT, MIN, MAX, and SUM and AVG of integers can be split, and without a window")
	case len(n.Keys) == 0 && !combined:
		return input, errors.New("all of its rows are in one group")
	case len(n.Keys) == 0:
		parts = 1
	case !s.isOutputKey(n.Keys):
		return input, errOtherKey
	}
	work, _ := n.Explain()
	rows := placed{stage: s.newStage(work, parts)}
	s.cut(cutPoint{node: n}, cut{from: input.stage, byOutput: true, combined: combined}, rows.stage, !anyOrder)
	for _, c := range n.Calls {
		for _, arg := range c.Args {
			input.stage.Sends += arg.Type().String() + ";"
		}
	}
	if s.aggregated = true; combined {
		input.stage.work += ", and combine the rows of each group"
	}
	return rows, nil
}

// needsOrder reports whether the call's result may depend on the order of its rows,
// as a sum of DOUBLEs does in its last digits.
func (c AggregateCall) needsOrder() bool {
	switch c.Name {
	case "COUNT", "MIN", "MAX":
		return false
	case "SUM", "AVG":
		return c.Args[0].Type().Layout() != column.LayoutInts
	}
	return true
}

var errOtherKey = errors.New("its results have another key than the one that its state is kept by")

// isOutputKey reports whether a key has the types of the output's, and then at most a window.
func (s *cutter) isOutputKey(key []expr.Expr) bool {
	fields := s.output.Row(catalog.RoleKey).Fields
	return len(fields) > 0 && len(fields) <= len(key) &&
		slices.EqualFunc(fields, key[:len(fields)], func(f column.Field, e expr.Expr) bool { return f.Type.Equal(e.Type()) })
}

// finish sees to it that each partition of the output has one writer.
func (s *cutter) finish(rows placed, input *catalog.Relation) error {
	if rows.joinKey != nil {
		if rows.rekeyed || !s.isOutputKey(s.joinCuts[0].node.(*Join).Left.Key) {
			return errOtherKey
		}
		for _, at := range s.joinCuts {
			s.cuts[at] = cut{from: s.cuts[at].from, byOutput: true}
		}
		return nil
	}
	out, parts := s.output, rows.stage.Parts
	keyless := out.Indexes(catalog.RoleKey) == nil
	// Only a query's own topic is certain to be partitioned as store.Route does it. A
	// key's bytes must stay the same too, which a schema's id or a table's window spoils.
	aligned := input.Derived && input.OwnsTopic && input.Partitions == parts && out.Partitions%parts == 0 &&
		!rows.rekeyed && out.KeyFormat.Equal(input.KeyFormat) && !out.KeyFormat.CanInfer() && (out.Kind == catalog.Stream || out.Window == nil)
	switch {
	case parts == 1:
		return errors.New("it reads one partition, and has no join or aggregate to share out")
	case keyless && out.Kind == catalog.Stream && out.Partitions >= parts, !keyless && aligned:
		return nil
	case keyless:
		parts = 1
	default:
		parts = out.Partitions
	}
	s.cut(cutPoint{}, cut{from: rows.stage}, s.newStage("write "+out.Name, parts), true)
	return nil
}

// settle drops the order of a lone sender, whose rows arrive in it, and keeps the
// stage's topics within the limit on partitions. The number of parts stays a divisor
// of what it was, so that no partition of the output gains a writer.
func (d *draftStage) settle() {
	if len(d.senders) == 1 && d.senders[0].Parts == 1 {
		d.senders[0].Ordered = false
	}
	wanted := d.Parts
	for _, from := range d.senders {
		for from.Ordered && d.Parts > 1 && (from.Parts*d.Parts > store.MaxPartitions || wanted%d.Parts != 0) {
			d.Parts--
		}
	}
}

func (s *cutter) layout() (*Layout, error) {
	all := slices.Concat(s.readers, s.later)
	if !slices.ContainsFunc(all, func(d *draftStage) bool { return d.Parts > 1 }) {
		return nil, errors.New("its topics have one partition each")
	}
	for i, d := range all {
		d.number = i
		for _, from := range d.senders {
			from.To = i
		}
	}
	l := &Layout{cuts: s.cuts}
	for i, d := range all {
		var note strings.Builder
		fmt.Fprintf(&note, "stage %d, in %d part", i+1, d.Parts)
		if d.Parts > 1 {
			note.WriteByte('s')
		}
		if note.WriteString(": " + d.work); d.To > 0 {
			fmt.Fprintf(&note, "; repartition to stage %d", d.To+1)
		}
		if d.Ordered {
			note.WriteString(", in order")
		}
		l.Stages, l.Notes = append(l.Stages, d.Stage), append(l.Notes, note.String())
	}
	return l, nil
}

// StoredLayout splits the query for the partitions that some stages were made for.
// It fails unless that gives those stages.
func (q *Persistent) StoredLayout(stages []catalog.Stage) (*Layout, error) {
	var partitions []int
	for _, s := range stages {
		partitions = append(partitions, s.Parts)
	}
	// The stages that take another's rows are the last ones.
	if stages[0].To > 0 {
		partitions = partitions[:stages[0].To]
	}
	l, err := q.Layout(partitions)
	if err == nil && !slices.Equal(l.Stages, stages) {
		err = errors.New("it would be split in another way")
	}
	return l, err
}
