package tuning

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
)

// definitions are what every scenario can read. G takes the values that K does,
// so it serves as a foreign key.
const definitions = `
CREATE STREAM a (k STRING KEY, g STRING, v BIGINT) WITH (kafka_topic = 'a', value_format = 'JSON', partitions = 3);
CREATE STREAM b (k STRING KEY, g STRING, v BIGINT) WITH (kafka_topic = 'b', value_format = 'JSON', partitions = 3);
CREATE TABLE ta (k STRING PRIMARY KEY, g STRING, v BIGINT) WITH (kafka_topic = 'ta', value_format = 'JSON', partitions = 3);
CREATE TABLE tb (k STRING PRIMARY KEY, g STRING, v BIGINT) WITH (kafka_topic = 'tb', value_format = 'JSON', partitions = 3);
`

const (
	partitions     = 3
	eventsPerTopic = 240
)

// event is one input record. An empty G is NULL.
type event struct {
	Topic     string
	Partition int
	Time      int64
	K, G      string
	V         int64 // From -10 to 29.
	Deleted   bool  // Only in tables.
}

// generate returns a topic's events. Their times rise by about 5 each, with ties,
// jumps ahead, and stragglers up to 300 behind.
func generate(seed uint64, topic string, table bool) []event {
	random := rand.New(rand.NewPCG(seed, uint64(topic[len(topic)-1])<<8|uint64(len(topic))))
	keys := 4 + random.IntN(12)
	events := make([]event, eventsPerTopic)
	now := int64(0)
	for i := range events {
		if now += random.Int64N(8); random.IntN(60) == 0 {
			now += 150
		}
		key := random.IntN(keys)
		e := event{Topic: topic, Partition: key % partitions, Time: now, K: fmt.Sprint("k", key), V: random.Int64N(40) - 10}
		if random.IntN(4) == 0 {
			e.Time = max(0, now-random.Int64N(1+random.Int64N(300)))
		}
		if random.IntN(12) > 0 {
			e.G = fmt.Sprint("k", random.IntN(keys))
		}
		e.Deleted = table && random.IntN(6) == 0
		events[i] = e
	}
	return events
}

// lanes splits a topic's events by partition.
func lanes(events []event) [][]event {
	split := make([][]event, partitions)
	for _, e := range events {
		split[e.Partition] = append(split[e.Partition], e)
	}
	return split
}

// merge returns the lanes' events in the order that a query reads them: always
// the earliest next one, and on a tie that of the first lane.
func merge(all [][]event) (merged []event) {
	for {
		if all = slices.DeleteFunc(all, func(lane []event) bool { return len(lane) == 0 }); len(all) == 0 {
			return merged
		}
		first := 0
		for i, lane := range all {
			if lane[0].Time < all[first][0].Time {
				first = i
			}
		}
		merged, all[first] = append(merged, all[first][0]), all[first][1:]
	}
}

func encode(events []event) store.Records {
	records := store.Records{Keys: column.New(column.Bytes, 0), Values: column.New(column.Bytes, 0)}
	for _, e := range events {
		records.Keys.AppendText(e.K)
		records.Times, records.Headers = append(records.Times, e.Time), append(records.Headers, nil)
		if e.V%4 == 0 {
			records.Headers[records.Len()-1] = []store.Header{{Key: "trace", Value: fmt.Append(nil, e.Topic, e.Time)}}
		}
		switch {
		case e.Deleted:
			records.Values.AppendNull()
		case e.G == "":
			records.Values.AppendText(fmt.Sprintf(`{"v":%d}`, e.V))
		default:
			records.Values.AppendText(fmt.Sprintf(`{"g":%q,"v":%d}`, e.G, e.V))
		}
	}
	return records
}
