package wire

import (
	"hash/maphash"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"
)

// In every listed item the id is field 1, as the items are in every list reply.
const (
	idField    protowire.Number = 1
	itemsField protowire.Number = 1
)

// layout says where a message's maps are. A map that it omits is still compared,
// but in order, so that its item is decoded more often than it need be.
type layout struct {
	maps fieldSet
	// nestedField, if not zero, is a message with maps of its own.
	nestedField protowire.Number
	nested      *layout
}

type fieldSet uint64

func (s fieldSet) has(number protowire.Number) bool { return s>>uint(number)&1 != 0 }

// summary is what is read of an item without decoding it.
type summary struct {
	id []byte
	// fingerprint covers every byte, unknown fields included, and ignores only
	// the order of map entries, which Go servers shuffle in each reply. Its seed
	// is random and never leaves the process, so a changed item keeps its
	// fingerprint with a chance of about one in 2^64.
	fingerprint uint64
	mapEntries  int
}

// summarize returns false for a malformed message.
func (l *layout) summarize(seed maphash.Seed, encoded []byte) (s summary, ok bool) {
	var ordered, unordered uint64

	// Neighbouring plain fields are hashed as one run, encoded[run:at].
	run := 0
	for at := 0; at < len(encoded); {
		number, value, size := nextField(encoded[at:])
		if size < 0 {
			return summary{}, false
		}
		start := at
		at += size
		switch {
		case value == nil:
			continue
		case l.maps.has(number):
			unordered += maphash.Bytes(seed, encoded[start:at])
			s.mapEntries++
		case number == l.nestedField:
			inner, ok := l.nested.summarize(seed, value)
			if !ok {
				return summary{}, false
			}
			ordered = chain(ordered, inner.fingerprint)
			s.mapEntries += inner.mapEntries
		case number == idField:
			s.id = value
			continue
		default:
			continue
		}
		if run < start {
			ordered = chain(ordered, maphash.Bytes(seed, encoded[run:start]))
		}
		run = at
	}
	if run < len(encoded) {
		ordered = chain(ordered, maphash.Bytes(seed, encoded[run:]))
	}
	s.fingerprint = chain(ordered, unordered)
	return s, true
}

// chain appends a hash to a sequence of them. It loses no bit of either, and
// the order of the calls matters.
func chain(sequence, hash uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return bits.RotateLeft64((sequence+1)*odd, 29) + hash
}
