package store

import (
	"encoding/binary"

	"github.com/headwater-stream/headwater/internal/column"
)

// Route splits records into appends to a topic's partitions, as Kafka's Java
// client would by their keys. Records without a key go to partition 0, which
// keeps their order. ids may be nil.
func Route(topic string, partitions int, records Records, ids []ID) []Append {
	return RouteFrom(Partition{Topic: topic}, partitions, records, ids)
}

// RouteFrom is Route for one of several writers, whose records without a key go
// to a partition of its own.
func RouteFrom(home Partition, partitions int, records Records, ids []ID) []Append {
	if partitions == 1 || records.Keys == nil {
		return []Append{{To: home, Records: records, IDs: ids}}
	}
	rows := make([][]int32, partitions)
	for i := range records.Len() {
		p := home.Index
		if !records.Keys.IsNull(i) {
			p = PartitionOf(records.Keys.Bytes(i), partitions)
		}
		rows[p] = append(rows[p], int32(i))
	}
	var appends []Append
	for p, picked := range rows {
		if picked != nil {
			appends = append(appends, Append{To: Partition{home.Topic, p}, Records: records.Gather(picked), IDs: column.Pick(ids, picked)})
		}
	}
	return appends
}

// PartitionOf returns the partition to which Route sends a key.
func PartitionOf(key []byte, partitions int) int { return int(murmur2(key)&0x7fffffff) % partitions }

// murmur2 is the 32-bit MurmurHash2, with Kafka's seed.
func murmur2(key []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
