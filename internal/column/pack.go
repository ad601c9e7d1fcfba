package column

import (
	"encoding/binary"
	"math"
	"slices"
)

// appendPacked appends integers as the least of them, in 8 bytes, the width of each in
// a byte, and how far each is above the least, in that many bytes: 1, 2, 4 or 8.
func appendPacked[T int64 | uint32](dst []byte, values []T) []byte {
	var least, most T
	if len(values) > 0 {
		least, most = slices.Min(values), slices.Max(values)
	}
	width := 8
	switch spread := uint64(most) - uint64(least); {
	case spread <= math.MaxUint8:
		width = 1
	case spread <= math.MaxUint16:
		width = 2
	case spread <= math.MaxUint32:
		width = 4
	}
	dst = append(binary.LittleEndian.AppendUint64(dst, uint64(least)), byte(width))
	at := len(dst)
	// Each value is written in 8 bytes, of which the next overwrites the zeros.
	dst = slices.Grow(dst, len(values)*width+8)
	room := dst[at : at+len(values)*width+8]
	for i, v := range values {
		binary.LittleEndian.PutUint64(room[i*width:], uint64(v-least))
	}
	return dst[:at+len(values)*width]
}

// readPacked returns n integers that appendPacked wrote, after some zeros.
func readPacked[T int64 | uint32](r *binaryReader, zeros, n int) []T {
	head := r.take(9, 1)
	if !r.require(head != nil && slices.Contains([]byte{1, 2, 4, 8}, head[8])) {
		return make([]T, zeros)
	}
	least, width := T(binary.LittleEndian.Uint64(head)), int(head[8])
	b := r.take(n, width)
	all := make([]T, zeros+len(b)/width)
	switch values := all[zeros:]; width {
	case 1:
		for i, v := range b[:len(values)] {
			values[i] = least + T(v)
		}
	case 2:
		for i := range values {
			values[i] = least + T(binary.LittleEndian.Uint16(b[2*i:2*i+2]))
		}
	case 4:
		for i := range values {
			values[i] = least + T(binary.LittleEndian.Uint32(b[4*i:4*i+4]))
		}
	default:
		for i := range values {
			values[i] = least + T(binary.LittleEndian.Uint64(b[8*i:8*i+8]))
		}
	}
	return all
}
