// Package radix sorts byte strings. It does so by eight bytes at a time, which it keeps
// beside each row, since fetching a key for each comparison would miss the processor's cache.
package radix

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// BytesPerRow is the memory that Order takes.
const BytesPerRow = 24

// Order returns the rows from 0 up to n in the order of their keys, and of their places
// where those are equal.
func Order(n int, key func(row int) []byte) []int32 {
	rows, words := make([]int32, n), make([]uint64, 2*n)
	for i := range rows {
		rows[i] = int32(i)
	}
	if n > 1 {
		radixSort{key, rows, make([]int32, n), words[:n], words[n:]}.sort(0, n, 0)
	}
	return rows
}

type radixSort struct {
	key               func(row int) []byte
	rows, spareRows   []int32
	words, spareWords []uint64
}

// sort orders two or more rows whose keys agree in their first depth bytes.
func (s radixSort) sort(from, to, depth int) {
	rows, words := s.rows[from:to], s.words[from:to]
	shared := s.key(int(rows[0]))[depth:]
	for i := 1; i < len(rows) && len(shared) > 0; i++ {
		key := s.key(int(rows[i]))[depth:]
		if len(key) >= len(shared) && string(key[:len(shared)]) == string(shared) {
			continue
		}
		n := 0
		for n < len(key) && key[n] == shared[n] {
			n++
		}
		shared = shared[:n]
	}
	depth += len(shared)
	for i, row := range rows {
		words[i] = wordOf(s.key(int(row))[depth:])
	}
	s.sortByWord(from, to)
	for start, end := 0, 1; start < len(rows); start, end = end, end+1 {
		for end < len(rows) && words[end] == words[start] {
			end++
		}
		if end-start > 1 {
			s.sortTies(from+start, from+end, depth+8)
		}
	}
}

// sortTies orders rows whose keys agree in their first depth bytes, once padded with zeros.
// Those that end there come first, shortest first.
func (s radixSort) sortTies(from, to, depth int) {
	for i := from; i < to; i++ {
		s.words[i] = uint64(min(len(s.key(int(s.rows[i]))), depth+1))
	}
	s.sortByWord(from, to)
	for from < to && s.words[from] <= uint64(depth) {
		from++
	}
	if to-from > 1 {
		s.sort(from, to, depth)
	}
}

func wordOf(b []byte) uint64 {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b)
	}
	var padded [8]byte
	copy(padded[:], b)
	return binary.BigEndian.Uint64(padded[:])
}

// sortByWord is stable.
func (s radixSort) sortByWord(from, to int) {
	rows, words := s.rows[from:to], s.words[from:to]
	var few [96]wordRow
	if len(rows) <= len(few) {
		for i := range rows {
			few[i] = wordRow{words[i], rows[i]}
		}
		slices.SortFunc(few[:len(rows)], func(a, b wordRow) int { return cmp.Or(cmp.Compare(a.word, b.word), int(a.row-b.row)) })
		for i := range rows {
			words[i], rows[i] = few[i].word, few[i].row
		}
		return
	}
	var varying uint64
	for _, w := range words {
		varying |= w ^ words[0]
	}
	nextRows, nextWords := s.spareRows[from:to], s.spareWords[from:to]
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var places [256]int32
		for _, w := range words {
			places[byte(w>>shift)]++
		}
		total := int32(0)
		for digit, count := range places {
			places[digit], total = total, total+count
		}
		for i, w := range words {
			place := &places[byte(w>>shift)]
			nextWords[*place], nextRows[*place] = w, rows[i]
			*place++
		}
		rows, words, nextRows, nextWords = nextRows, nextWords, rows, words
	}
	copy(s.rows[from:to], rows)
	copy(s.words[from:to], words)
}

type wordRow struct {
	word uint64
	row  int32
}
