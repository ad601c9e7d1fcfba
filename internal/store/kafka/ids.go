package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// A topic's ids are in a log of one partition, which puts its writers in order. A
// transaction writes its new ids there first. If they land right after what it has
// replayed, nobody else has them. If not, it waits until the transactions before it
// are decided, replays those, and aborts if one has any of its ids. It waits only for
// earlier offsets, and takes logs in one order, so there is no deadlock.

const (
	idsPrefix    = internalPrefix + "ids-"
	digestBytes  = 4
	idEntryBytes = len(store.ID{}) + digestBytes
	idsPerRecord = 8 << 10
	// maxIDWait is how long a transaction stays open while it waits for an earlier one.
	maxIDWait = 2 * time.Second
)

// idsLogOf names the log by the topic's id, so that a topic made anew has no ids.
func idsLogOf(t *topic) string { return idsPrefix + hex.EncodeToString(t.id[:]) }

// clash says that a transaction must be planned again, once a log is stable up to an offset.
type clash struct{ reach }

func (*clash) Error() string { return "another writer may have the same ids" }

// idClaim is the new ids that a transaction has for one topic.
type idClaim struct {
	local    *local
	output   *output
	ids      []store.ID
	replayed store.Offset // The log has none of them before this.
}

// Known implements store.Store.
func (s *Store) Known(ctx context.Context, name string, ids []store.ID) ([]bool, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	t, err := s.topic(ctx, s.scoped(name), 0)
	if err != nil {
		return nil, err
	}
	log, err := s.topic(ctx, idsLogOf(t), metadataAge)
	if errors.Is(err, store.ErrNoTopic) {
		return make([]bool, len(ids)), nil
	} else if err != nil {
		return nil, err
	}
	return s.local.known(ctx, log, ids)
}

func (l *local) known(ctx context.Context, log *topic, ids []store.ID) ([]bool, error) {
	r, err := l.lock(ctx, log.name)
	if err != nil {
		return nil, err
	}
	defer r.unlock()
	if err := r.catchUp(ctx, log); err != nil {
		return nil, err
	}
	return l.db.Known(ctx, log.name, ids)
}

// idsLog returns a topic's log of ids, which it makes if need be.
func (s *Store) idsLog(ctx context.Context, t *topic) (*topic, error) {
	log, err := s.topic(ctx, idsLogOf(t), metadataAge)
	if !errors.Is(err, store.ErrNoTopic) {
		return log, err
	}
	// The log may have gone with its topic.
	if now, err := s.topic(ctx, t.name, 0); err != nil {
		return nil, err
	} else if now.id != t.id {
		return nil, noTopic(t.name)
	}
	required := keepAll()
	required["max.message.bytes"] = fmt.Sprint(logBatchLimit)
	return s.ensure(ctx, idsLogOf(t), required, nil)
}

// judge gives the verdicts on a transaction's appends, and claims the ids that are new.
func (s *Store) judge(ctx context.Context, tx *transaction, appends []store.Append) error {
	byLog := map[string][]int{}
	for i, a := range appends {
		if len(a.IDs) > 0 {
			log := idsLogOf(tx.placed[i].output.topic)
			byLog[log] = append(byLog[log], i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byLog)) {
		var offered candidates
		for _, i := range byLog[name] {
			offered.add(appends[i])
		}
		log, err := s.idsLog(ctx, tx.placed[byLog[name][0]].output.topic)
		if err != nil {
			return err
		}
		verdicts, replayed, err := s.local.verdicts(ctx, log, offered)
		if err != nil {
			return err
		}
		claim := &idClaim{local: s.local, replayed: replayed, output: idsOutput(log)}
		if claim.take(offered, verdicts); len(claim.ids) > 0 {
			tx.claims = append(tx.claims, claim)
		}
		for _, i := range byLog[name] {
			n := len(appends[i].IDs)
			if slices.Max(verdicts[:n]) != store.Stored {
				tx.receipts[i].Verdicts = verdicts[:n:n]
			}
			verdicts = verdicts[n:]
		}
	}
	return nil
}

// candidates are ids, each with the digest of its record's value.
type candidates struct {
	ids     []store.ID
	digests []uint32
}

func (c *candidates) add(a store.Append) {
	c.ids, c.digests = append(c.ids, a.IDs...), slices.Grow(c.digests, len(a.IDs))
	for i := range a.IDs {
		var digest uint32
		if value := fieldOf(a.Records.Values, i); value != nil {
			digest = uint32(xxh3.Hash(value))
		}
		c.digests = append(c.digests, digest)
	}
}

// asAppend returns the ids as a replica keeps them: records whose values are the digests.
func (c candidates) asAppend(log string) store.Append {
	values := column.New(column.Bytes, len(c.ids))
	values.Data = make([]byte, 0, len(c.ids)*digestBytes)
	var digest [digestBytes]byte
	for _, d := range c.digests {
		be.PutUint32(digest[:], d)
		values.AppendBytes(digest[:])
	}
	return store.Append{To: store.Partition{Topic: log}, IDs: c.ids, Records: store.Records{Values: values, Times: make([]int64, len(c.ids))}}
}

// verdicts judges candidates by the log alone, and says how much of it that was.
func (l *local) verdicts(ctx context.Context, log *topic, c candidates) ([]store.Verdict, store.Offset, error) {
	r, err := l.lock(ctx, log.name)
	if err != nil {
		return nil, 0, err
	}
	defer r.unlock()
	if err := r.catchUp(ctx, log); err != nil {
		return nil, 0, err
	}
	known, err := l.db.Known(ctx, log.name, c.ids)
	if err != nil {
		return nil, 0, l.explain(err)
	}
	var rows []int32
	for i := range known {
		if known[i] {
			rows = append(rows, int32(i))
		}
	}
	verdicts := make([]store.Verdict, len(known))
	if rows == nil {
		return verdicts, r.Offset, nil
	}
	// Appending what the replica has changes nothing, and compares the digests.
	again := candidates{column.Pick(c.ids, rows), column.Pick(c.digests, rows)}
	receipts, err := l.db.Append(ctx, again.asAppend(log.name)).Wait(ctx)
	if err != nil {
		return nil, 0, l.explain(err)
	}
	for i, verdict := range receipts[0].Verdicts {
		verdicts[rows[i]] = verdict
	}
	return verdicts, r.Offset, nil
}

// take judges the repeats among the candidates that the log lacks, and encodes the rest.
func (claim *idClaim) take(c candidates, verdicts []store.Verdict) {
	first := make(map[store.ID]uint32, len(c.ids))
	entries := make([]byte, 0, len(c.ids)*idEntryBytes)
	claim.ids = make([]store.ID, 0, len(c.ids))
	for i, id := range c.ids {
		if verdicts[i] != store.Stored || id == (store.ID{}) {
			continue
		}
		switch digest, repeated := first[id]; {
		case !repeated:
			first[id], claim.ids = c.digests[i], append(claim.ids, id)
			entries = appendIDEntry(entries, id, c.digests[i])
		case digest == c.digests[i]:
			verdicts[i] = store.Duplicate
		default:
			verdicts[i] = store.Changed
		}
	}
	claim.output.addIDs(entries)
}

func idsOutput(log *topic) *output {
	return &output{part: part{log, 0}, target: logBatchLimit, plain: true}
}

func appendIDEntry(entries []byte, id store.ID, digest uint32) []byte {
	return be.AppendUint32(append(entries, id[:]...), digest)
}

func (o *output) addIDs(entries []byte) {
	for value := range slices.Chunk(entries, idsPerRecord*idEntryBytes) {
		o.add([]byte{formatVersion}, value, time.Now().UnixMilli(), headerList{})
	}
}

// confirm follows the sending of the ids, and fails with a clash unless they are the claim's alone.
func (claim *idClaim) confirm(ctx context.Context) error {
	o := claim.output
	span := o.span(0, o.count)
	lost := &clash{reach{o.part, span.Start}}
	if span.End-span.Start != store.Offset(o.count) {
		// Whoever came between our batches could not read on to see the rest.
		return lost
	}
	if span.Start == claim.replayed {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxIDWait, lost)
	defer cancel()
	if err := claim.local.cluster.awaitStable(ctx, []reach{lost.reach}); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	known, err := claim.local.known(ctx, o.topic, claim.ids)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if slices.Contains(known, true) {
		return lost
	}
	return nil
}

// replayIDs adds the ids of a log's records to a commit for its replica.
func replayIDs(c *store.Commit, log string, records store.Records) error {
	var read candidates
	for i := range records.Len() {
		key, value := fieldOf(records.Keys, i), fieldOf(records.Values, i)
		if len(key) != 1 || key[0] != formatVersion || len(value)%idEntryBytes != 0 {
			return unknownFormat(records.Offsets[i])
		}
		read.ids, read.digests = slices.Grow(read.ids, len(value)/idEntryBytes), slices.Grow(read.digests, len(value)/idEntryBytes)
		for entry := range slices.Chunk(value, idEntryBytes) {
			read.ids, read.digests = append(read.ids, store.ID(entry)), append(read.digests, be.Uint32(entry[len(store.ID{}):]))
		}
	}
	if len(read.ids) > 0 {
		c.Appends = append(c.Appends, read.asAppend(log))
	}
	return nil
}
