// Package shardtest is a Kinesis on loopback, for tests. It does what kinesalite does
// not: it pages its listings, throttles, expires iterators, records and shards, and has
// a clock that can be moved.
package shardtest

import (
	"cmp"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Stream is the name of the only stream.
const Stream = "orders"

const retention = 24 * time.Hour

// Server is one stream. Shards are known by their numbers.
type Server struct {
	*httptest.Server

	mu       sync.Mutex
	shards   []*shard
	ahead    time.Duration
	created  time.Time
	sequence int
	faults   []string
	hidden   int // How many more listings lack the open shards that have parents.
	reads    int
}

type shard struct {
	first, last *big.Int
	parents     []int
	closed      time.Time
	records     []record
	trimmed     int
}

type record struct {
	PartitionKey, SequenceNumber string
	Data                         []byte
	ApproximateArrivalTimestamp  float64
}

// Start serves a stream with one shard, until Close.
func Start() *Server {
	s := &Server{}
	s.Recreate()
	s.Server = httptest.NewServer(s)
	return s
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }

func seconds(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }

// ID returns the id of a shard.
func ID(n int) string { return fmt.Sprintf("shardId-%012d", n) }

// Recreate replaces the stream with an empty one.
func (s *Server) Recreate() {
	s.locked(func() {
		last := new(big.Int).Lsh(big.NewInt(1), 128)
		s.shards = []*shard{{first: new(big.Int), last: last.Sub(last, big.NewInt(1))}}
		s.created = s.created.AddDate(2000, 0, 0)
	})
}

// Put adds a record, and returns its sequence number.
func (s *Server) Put(key string, data []byte) (sequence string) {
	sum := md5.Sum([]byte(key))
	hash := new(big.Int).SetBytes(sum[:])
	s.locked(func() {
		to := s.shards[slices.IndexFunc(s.shards, func(c *shard) bool {
			return c.closed.IsZero() && c.first.Cmp(hash) <= 0 && hash.Cmp(c.last) <= 0
		})]
		// They do not fit 64 bits, and their order as text is wrong from the tenth on.
		s.sequence++
		sequence = strconv.Itoa(s.sequence) + strings.Repeat("0", 50)
		to.records = append(to.records, record{key, sequence, data, seconds(s.now())})
	})
	return sequence
}

// Split closes a shard, and adds two.
func (s *Server) Split(n int) {
	s.locked(func() {
		parent := s.shards[n]
		parent.closed = s.now()
		middle := new(big.Int).Add(parent.first, parent.last)
		middle.Rsh(middle, 1)
		s.shards = append(s.shards, &shard{first: parent.first, last: middle, parents: []int{n}},
			&shard{first: new(big.Int).Add(middle, big.NewInt(1)), last: parent.last, parents: []int{n}})
	})
}

// Merge closes two neighbours, and adds one.
func (s *Server) Merge(low, high int) {
	s.locked(func() {
		s.shards[low].closed, s.shards[high].closed = s.now(), s.now()
		s.shards = append(s.shards, &shard{first: s.shards[low].first, last: s.shards[high].last, parents: []int{low, high}})
	})
}

// Advance moves the clock. Iterators last five minutes, and records a day.
func (s *Server) Advance(d time.Duration) { s.locked(func() { s.ahead += d }) }

// Trim removes a shard's first n records before their time.
func (s *Server) Trim(shard, n int) { s.locked(func() { s.shards[shard].trimmed = n }) }

// FailReads answers the next reads with these exceptions. "" stands for a read that is
// empty although there are records.
func (s *Server) FailReads(codes ...string) { s.locked(func() { s.faults = codes }) }

// HideChildren leaves the newest shards out of the next n listings.
func (s *Server) HideChildren(n int) { s.locked(func() { s.hidden = n }) }

// Reads counts the calls of GetRecords.
func (s *Server) Reads() (n int) {
	s.locked(func() { n = s.reads })
	return n
}

type request struct {
	StreamName, NextToken, ShardID, ShardIteratorType, StartingSequenceNumber, ShardIterator string
	Timestamp                                                                                float64
	Limit                                                                                    int
}

type object = map[string]any

func refuse(code string) object { return object{"__type": code, "message": "refused by the test"} }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in request
	err := json.NewDecoder(r.Body).Decode(&in)
	s.mu.Lock()
	defer s.mu.Unlock()
	out := refuse("UnknownOperationException")
	switch _, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); {
	case err != nil:
	case in.StreamName != "" && in.StreamName != Stream:
		out = refuse("ResourceNotFoundException")
	case action == "DescribeStreamSummary":
		out = object{"StreamDescriptionSummary": object{"StreamCreationTimestamp": seconds(s.created), "RetentionPeriodHours": retention / time.Hour}}
	case action == "ListShards":
		out = s.list(in)
	case action == "GetShardIterator":
		out = s.seek(in)
	case action == "GetRecords":
		out = s.get(in)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	w.Header().Set("Date", s.now().UTC().Format(http.TimeFormat))
	if out["__type"] != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(out) // The client may have gone.
}

// list gives a shard a page, so that of an expired one is empty.
func (s *Server) list(in request) object {
	if (in.StreamName == "") == (in.NextToken == "") {
		return refuse("InvalidArgumentException")
	}
	n, _ := strconv.Atoi(in.NextToken)
	c, out := s.shards[n], object{"Shards": []object{}}
	hidden := s.hidden > 0 && c.parents != nil && c.closed.IsZero()
	if n+1 < len(s.shards) {
		out["NextToken"] = strconv.Itoa(n + 1)
	} else {
		s.hidden--
	}
	if hidden || !c.closed.IsZero() && s.now().Sub(c.closed) > retention {
		return out
	}
	sequences := object{"StartingSequenceNumber": "0"}
	if !c.closed.IsZero() {
		sequences["EndingSequenceNumber"] = strings.Repeat("9", 60)
	}
	listed := object{"ShardId": ID(n), "SequenceNumberRange": sequences, "HashKeyRange": object{"StartingHashKey": c.first.String(), "EndingHashKey": c.last.String()}}
	for i, parent := range c.parents {
		listed[[]string{"ParentShardId", "AdjacentParentShardId"}[i]] = ID(parent)
	}
	out["Shards"] = []object{listed}
	return out
}

func (s *Server) iterator(shard, index int) string {
	return fmt.Sprint(shard, index, s.now().Unix())
}

func (s *Server) seek(in request) object {
	n, _ := strconv.Atoi(strings.TrimPrefix(in.ShardID, "shardId-"))
	if in.Timestamp > seconds(s.now()) {
		return refuse("InvalidArgumentException")
	}
	records := s.shards[n].records
	index := slices.IndexFunc(records, func(r record) bool {
		at := in.StartingSequenceNumber
		return r.ApproximateArrivalTimestamp >= in.Timestamp && cmp.Or(len(r.SequenceNumber)-len(at), strings.Compare(r.SequenceNumber, at)) >= 0
	})
	if index < 0 {
		index = len(records)
	}
	return object{"ShardIterator": s.iterator(n, index)}
}

func (s *Server) get(in request) object {
	var n, from int
	var issued int64
	s.reads++
	if _, err := fmt.Sscan(in.ShardIterator, &n, &from, &issued); err != nil || in.Limit > 10_000 {
		return refuse("InvalidArgumentException")
	}
	if s.now().Unix()-issued > 300 {
		return refuse("ExpiredIteratorException")
	}
	c := s.shards[n]
	// As in Kinesis, an iterator silently jumps over what has expired.
	for from = max(from, c.trimmed); from < len(c.records) && c.records[from].ApproximateArrivalTimestamp < seconds(s.now().Add(-retention)); {
		from++
	}
	to := min(from+in.Limit, len(c.records))
	if len(s.faults) > 0 {
		code := s.faults[0]
		if s.faults, to = s.faults[1:], from; code != "" {
			return refuse(code)
		}
	}
	out := object{"Records": append([]record{}, c.records[from:to]...), "MillisBehindLatest": 0, "NextShardIterator": s.iterator(n, to)}
	if to < len(c.records) {
		out["MillisBehindLatest"] = 1 + int64(1000*(seconds(s.now())-c.records[to].ApproximateArrivalTimestamp))
	} else if !c.closed.IsZero() {
		delete(out, "NextShardIterator")
	}
	return out
}

// Aggregate packs records as the Kinesis Producer Library does. It takes keys and data in turns.
func Aggregate(pairs ...string) []byte {
	field := func(dst []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
	}
	var keys, members []byte
	for i := 0; i < len(pairs); i += 2 {
		keys = field(keys, 1, []byte(pairs[i]))
		index := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(i/2))
		members = field(members, 3, field(index, 3, []byte(pairs[i+1])))
	}
	return Seal(append(keys, members...))
}

// Seal gives a message the mark and the digest of an aggregate.
func Seal(message []byte) []byte {
	sum := md5.Sum(message)
	return slices.Concat([]byte{0xF3, 0x89, 0x9A, 0xC2}, message, sum[:])
}
