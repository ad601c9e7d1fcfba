package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

// rawBatch is a record batch as Kafka stores it: a header, then the records.
type rawBatch []byte

// Where the fields of a batch's header start.
const (
	atLength      = 8
	atLeaderEpoch = 12
	atMagic       = 16
	atChecksum    = 17
	atAttributes  = 21
	atLastDelta   = 23
	atFirstTime   = 27
	atMaxTime     = 35
	atProducer    = 43
	atEpoch       = 51
	atSequence    = 53
	atCount       = 57
	headerBytes   = 61
)

const batchMagic = 2

// The bits of a batch's attributes.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var be = binary.BigEndian

func (b rawBatch) first() store.Offset { return store.Offset(be.Uint64(b)) }
func (b rawBatch) next() store.Offset {
	return b.first() + store.Offset(be.Uint32(b[atLastDelta:])) + 1
}
func (b rawBatch) count() int         { return int(be.Uint32(b[atCount:])) }
func (b rawBatch) producer() int64    { return int64(be.Uint64(b[atProducer:])) }
func (b rawBatch) is(bit uint16) bool { return be.Uint16(b[atAttributes:])&bit != 0 }

func (b rawBatch) codec() kgo.CompressionCodecType {
	return kgo.CompressionCodecType(be.Uint16(b[atAttributes:]) & codecBits)
}

func (b rawBatch) checksum() uint32 {
	return crc32.Checksum(b[atAttributes:], crc32.MakeTable(crc32.Castagnoli))
}

// newBatch wraps encoded records. It still needs a stamp.
func newBatch(records []byte, codec kgo.CompressionCodecType, count int, firstTime, maxTime int64) rawBatch {
	var h [headerBytes]byte
	be.PutUint32(h[atLength:], uint32(headerBytes-atLeaderEpoch+len(records)))
	be.PutUint32(h[atLeaderEpoch:], 1<<32-1)
	h[atMagic] = batchMagic
	be.PutUint16(h[atAttributes:], uint16(codec))
	be.PutUint32(h[atLastDelta:], uint32(count-1))
	be.PutUint64(h[atFirstTime:], uint64(firstTime))
	be.PutUint64(h[atMaxTime:], uint64(maxTime))
	be.PutUint32(h[atCount:], uint32(count))
	return slices.Concat(h[:], records)
}

// stamp says who sends the batch, and where it belongs among theirs.
func (b rawBatch) stamp(producer int64, epoch int16, sequence int32, transactional bool) {
	if transactional {
		be.PutUint16(b[atAttributes:], be.Uint16(b[atAttributes:])|transactionalBit)
	}
	be.PutUint64(b[atProducer:], uint64(producer))
	be.PutUint16(b[atEpoch:], uint16(epoch))
	be.PutUint32(b[atSequence:], uint32(sequence))
	be.PutUint32(b[atChecksum:], b.checksum())
}

// committedBatches picks the batches that have committed records of a span, and says
// where they end. The broker sends markers and aborted batches too, and may cut the last short.
func committedBatches(answer *fetched, span store.Span) (batches []rawBatch, next store.Offset, _ error) {
	aborted := answer.AbortedTransactions
	slices.SortFunc(aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{}
	next = span.Start
	for rest := answer.RecordBatches; len(rest) > atMagic && next < span.End; {
		size := atLeaderEpoch + int64(be.Uint32(rest[atLength:]))
		if size > int64(len(rest)) {
			break
		}
		if rest[atMagic] != batchMagic {
			return nil, next, errors.New("its records are in a format from before Kafka 0.11: copy them to a new topic")
		}
		b := rawBatch(rest[:size])
		if rest = rest[size:]; size < headerBytes || b.checksum() != be.Uint32(b[atChecksum:]) {
			return nil, next, fmt.Errorf("%w: a batch fails its checksum", store.ErrCorrupt)
		}
		for ; len(aborted) > 0 && store.Offset(aborted[0].FirstOffset) < b.next(); aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		switch {
		case b.is(controlBit):
			delete(aborting, b.producer())
		case b.is(transactionalBit) && aborting[b.producer()]:
		case b.count() > 0 && b.first() < span.End && b.next() > next:
			batches = append(batches, b)
		}
		next = min(max(next, b.next()), span.End)
	}
	return batches, next, nil
}
