//go:build integration

package kafka_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/storetest"
)

func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	ok(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure reports this process's CPU time for each of the items that a step handles. The broker's is not counted.
func measure(b *testing.B, items int, step func()) {
	step()
	start := processTime(b)
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(processTime(b)-start)/float64(b.N*items), "cpu-ns/item")
}

const benchRecords = 50_000

// events are keyed records of about 110 bytes.
func events(p store.Partition) store.Append {
	random := rand.New(rand.NewPCG(1, 2))
	var keys, values []string
	for i := range benchRecords {
		keys = append(keys, fmt.Sprint("user-", random.IntN(1e6)))
		values = append(values, fmt.Sprintf(`{"id":"%016x","user":"%s","page":"/items/%d","amount":%d,"time":%d}`,
			random.Uint64(), keys[i], random.IntN(5000), random.IntN(1e5), int64(17e11)+int64(i)))
	}
	a := storetest.Texts(p, values...)
	a.Records.Keys = storetest.Texts(p, keys...).Records.Values
	return a
}

func BenchmarkStore(b *testing.B) {
	v := newService(b)
	s, other := v.worker(), v.worker()
	a, l := events(v.create(s, 1)), v.claim(s, owner)
	defer func() { ok(b, s.DeleteTopic(v.ctx, a.To.Topic)); ok(b, s.DropState(v.ctx, owner.Task)) }()
	first := v.wait(s.Append(v.ctx, a, a, a, a))

	b.Run("Append", func(b *testing.B) { measure(b, benchRecords, func() { v.wait(s.Append(v.ctx, a)) }) })
	b.Run("AppendWithIDs", func(b *testing.B) {
		a, n := a, uint64(0)
		a.IDs = make([]store.ID, benchRecords)
		measure(b, benchRecords, func() {
			for i := range a.IDs {
				n++
				binary.BigEndian.PutUint64(a.IDs[i][:], n*0x9E3779B97F4A7C15)
			}
			v.wait(s.Append(v.ctx, a))
		})
	})
	b.Run("Read", func(b *testing.B) {
		measure(b, 4*benchRecords, func() {
			for block, err := range s.Read(v.ctx, a.To, store.Span{End: first[3].Span.End}) {
				ok(b, err)
				_, err = block.Load()
				ok(b, err)
			}
		})
	})
	b.Run("StateKey", func(b *testing.B) {
		c := &store.Commit{}
		for i := range benchRecords {
			c.State.Set(a.Records.Keys.Bytes(i), a.Records.Values.Bytes(i)[7:23])
		}
		measure(b, benchRecords, func() { v.wait(l.Commit(v.ctx, c)) })
	})
	b.Run("SmallCommit", func(b *testing.B) {
		measure(b, 1, func() { v.wait(l.Commit(v.ctx, setting("\x00place", "1", storetest.Texts(a.To, "v")))) })
	})
	b.Run("Bounds", func(b *testing.B) { measure(b, 1, func() { v.bounds(other, a.To) }) })
	b.Run("IdleSecond", func(b *testing.B) {
		v.members(v.join(other), 1)
		after := map[store.Partition]store.Offset{a.To: v.bounds(other, a.To).End}
		measure(b, 1, func() {
			ctx, cancel := context.WithTimeout(v.ctx, time.Second)
			defer cancel()
			v.fails(other.Wait(ctx, after), context.DeadlineExceeded)
		})
	})
}
