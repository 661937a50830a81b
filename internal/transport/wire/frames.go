package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// frameReader reads the fields of a message that gRPC holds as a row of HTTP/2
// frames. It copies only a field that straddles two of them.
type frameReader struct {
	head    []byte          // what is left of the current frame
	tail    mem.BufferSlice // the frames after it
	left    int             // bytes in both
	scratch []byte
}

func (r *frameReader) reset(frames mem.BufferSlice) {
	r.head = nil
	r.tail = frames
	r.left = frames.Len()
	r.skip(0)
}

// next returns a field as nextField does. The value lasts until the next call.
func (r *frameReader) next() (protowire.Number, []byte, error) {
	number, value, size := nextField(r.head)
	if size < 0 {
		number, value, size = nextField(r.gatherField())
	}
	if size < 0 {
		return 0, nil, protowire.ParseError(size)
	}
	if !number.IsValid() {
		return 0, nil, fmt.Errorf("invalid field number %d", number)
	}
	r.skip(size)
	return number, value, nil
}

// gatherField returns bytes that hold the whole of the next field, if the
// message does.
func (r *frameReader) gatherField() []byte {
	header := r.peek(2 * binary.MaxVarintLen64)
	_, kind, tagSize := protowire.ConsumeTag(header)
	switch {
	case tagSize < 0:
	case kind == protowire.StartGroupType:
		// A group does not state its length. Join what is left, once.
		r.head = r.peek(r.left)
		r.tail = nil
		r.scratch = nil
		return r.head
	case kind == protowire.BytesType:
		length, lengthSize := protowire.ConsumeVarint(header[tagSize:])
		if lengthSize > 0 && length <= uint64(r.left) {
			return r.peek(tagSize + lengthSize + int(length))
		}
	}
	return header
}

// peek copies the next n bytes, or all that are left, into the scratch buffer.
func (r *frameReader) peek(n int) []byte {
	const roomForMostItems = 4 << 10
	n = min(n, r.left)
	r.scratch = slices.Grow(r.scratch[:0], max(n, roomForMostItems))[:n]
	copied := copy(r.scratch, r.head)
	for i := 0; copied < n; i++ {
		copied += copy(r.scratch[copied:], r.tail[i].ReadOnlyData())
	}
	return r.scratch
}

func (r *frameReader) skip(n int) {
	r.left -= n
	for n >= len(r.head) && len(r.tail) > 0 {
		n -= len(r.head)
		r.head = r.tail[0].ReadOnlyData()
		r.tail = r.tail[1:]
	}
	r.head = r.head[n:]
}
