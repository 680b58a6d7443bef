package foresight

import (
	"iter"
	"math/bits"
	"slices"
)

// bitset is a set of small integers: minutes of a week, or instance types of a catalogue. Sets that
// are combined have the same size.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func fullBitset(size int) bitset {
	b := newBitset(size)
	b.addRange(0, size)
	return b
}

func (b bitset) add(i int)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b bitset) empty() bool {
	return !slices.ContainsFunc(b, func(word uint64) bool { return word != 0 })
}

// addRange adds the integers from start up to, but not including, end.
func (b bitset) addRange(start, end int) {
	for start < end {
		n := min(end-start, 64-start%64)
		b[start/64] |= ^uint64(0) >> (64 - n) << (start % 64)
		start += n
	}
}

func (b bitset) and(other bitset) bitset {
	both := make(bitset, len(b))
	for i := range b {
		both[i] = b[i] & other[i]
	}
	return both
}

func (b bitset) overlaps(other bitset) bool {
	for i := range b {
		if b[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// move takes the members of other out of b, and makes them all that into holds.
func (b bitset) move(other, into bitset) {
	for i := range b {
		into[i] = b[i] & other[i]
		b[i] &^= other[i]
	}
}

// filter is the members that keep accepts.
func (b bitset) filter(keep func(int) bool) bitset {
	kept := make(bitset, len(b))
	for i := range b.all() {
		if keep(i) {
			kept.add(i)
		}
	}
	return kept
}

func (b bitset) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// runs yields the start and the end of each stretch of consecutive members.
func (b bitset) runs() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		start, carry := -1, uint64(0)
		for i, word := range b {
			for edges := word ^ (word<<1 | carry); edges != 0; edges &= edges - 1 {
				at := i*64 + bits.TrailingZeros64(edges)
				switch {
				case start < 0:
					start = at
				case !yield(start, at):
					return
				default:
					start = -1
				}
			}
			carry = word >> 63
		}
		if start >= 0 {
			yield(start, len(b)*64)
		}
	}
}
