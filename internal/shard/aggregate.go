package shard

// The Kinesis Producer Library packs records into an aggregate:
//
//	F3 89 9A C2 | message | MD5 of the message
//
// The message is Protobuf. Its field 1 lists partition keys, 2 hash keys, and 3 members,
// whose own fields are 1, the index of a partition key, 2, that of a hash key, and 3, data.

import (
	"bytes"
	"crypto/md5"
	"math/big"

	"google.golang.org/protobuf/encoding/protowire"
)

var aggregateMagic = []byte{0xF3, 0x89, 0x9A, 0xC2}

// unpack appends the members of an aggregate, or else the record as it is. An aggregate
// with a member that belongs in another shard gives nothing: it was packed before a
// reshard, and the producer sends all of its members again.
func (s Shard) unpack(dst []Record, r Record) []Record {
	message, marked := bytes.CutPrefix(r.Data, aggregateMagic)
	size := len(message) - md5.Size
	if !marked || size <= 0 || md5.Sum(message[:size]) != [md5.Size]byte(message[size:]) {
		return append(dst, r)
	}
	var lists [4][][]byte
	valid := walk(message[:size], func(field protowire.Number, _ uint64, data []byte) {
		if int(field) < len(lists) {
			lists[field] = append(lists[field], data)
		}
	})
	keys, hashKeys := lists[1], lists[2]
	unpacked, stray, hash := dst, false, new(big.Int)
	for i, text := range lists[3] {
		m, ok := readMember(text)
		if valid = valid && ok && m.key < uint64(len(keys)) && (!m.hashed || m.hashKey < uint64(len(hashKeys))); !valid {
			break
		}
		if !m.hashed {
			sum := md5.Sum(keys[m.key])
			hash.SetBytes(sum[:])
		} else if _, valid = hash.SetString(string(hashKeys[m.hashKey]), 10); !valid {
			break
		}
		stray = stray || hash.Cmp(s.FirstHash) < 0 || hash.Cmp(s.LastHash) > 0
		unpacked = append(unpacked, Record{Key: string(keys[m.key]), Data: m.data, Sequence: r.Sequence, Sub: int64(i), Arrived: r.Arrived})
	}
	switch {
	case !valid:
		return append(dst, r)
	case stray:
		return dst
	}
	return unpacked
}

type member struct {
	key, hashKey uint64
	hashed       bool
	data         []byte
}

func readMember(text []byte) (m member, ok bool) {
	ok = walk(text, func(field protowire.Number, number uint64, data []byte) {
		switch field {
		case 1:
			m.key = number
		case 2:
			m.hashKey, m.hashed = number, true
		case 3:
			m.data = data
		}
	})
	return m, ok
}

// walk visits a message's integers and byte strings, and reports whether it is well formed.
func walk(message []byte, visit func(field protowire.Number, number uint64, data []byte)) bool {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return false
		}
		_, _, tag := protowire.ConsumeTag(message)
		switch value := message[tag:size]; kind {
		case protowire.VarintType:
			number, _ := protowire.ConsumeVarint(value)
			visit(field, number, nil)
		case protowire.BytesType:
			data, _ := protowire.ConsumeBytes(value)
			visit(field, 0, data)
		}
		message = message[size:]
	}
	return true
}
