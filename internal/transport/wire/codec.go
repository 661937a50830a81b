package wire

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Codec is gRPC's protobuf codec, except that it accepts strings that are not
// UTF-8. Runtimes built on gogo/protobuf send them unchecked, and one such label
// would otherwise fail every list of the node.
type Codec struct{}

// Name is the content subtype.
func (Codec) Name() string { return grpcproto.Name }

// Marshal encodes a request.
func (Codec) Marshal(request any) (mem.BufferSlice, error) {
	return encoding.GetCodecV2(grpcproto.Name).Marshal(request)
}

// Unmarshal decodes a reply.
func (Codec) Unmarshal(data mem.BufferSlice, reply any) error {
	message, ok := reply.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a protobuf message", reply)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return decode(buffer.ReadOnlyData(), message)
}

func decode(encoded []byte, message proto.Message) error {
	if proto.Unmarshal(encoded, message) == nil {
		return nil
	}
	encoded = bytes.Clone(encoded)
	repairStrings(encoded, message.ProtoReflect().Descriptor())
	return proto.Unmarshal(encoded, message)
}

// repairStrings overwrites each byte of a string field that is not UTF-8 with a
// question mark, which changes no length. Other damage is left to the decoder.
func repairStrings(encoded []byte, message protoreflect.MessageDescriptor) {
	for len(encoded) > 0 {
		number, value, size := nextField(encoded)
		if size < 0 {
			return
		}
		encoded = encoded[size:]
		switch field := message.Fields().ByNumber(number); {
		case field == nil:
		case field.Kind() == protoreflect.MessageKind:
			repairStrings(value, field.Message())
		case field.Kind() == protoreflect.StringKind:
			repairString(value)
		}
	}
}

func repairString(text []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			text[0] = '?'
		}
		text = text[size:]
	}
}

// nextField measures the first field, giving a negative size if it is malformed.
// The value is nil unless the field is length-delimited.
func nextField(encoded []byte) (number protowire.Number, value []byte, size int) {
	// Most fields are short strings and map entries: one byte each of tag and length.
	if len(encoded) >= 2 && encoded[0]|encoded[1] < 0x80 {
		number, kind := protowire.DecodeTag(uint64(encoded[0]))
		if end := 2 + int(encoded[1]); kind == protowire.BytesType && number > 0 && end <= len(encoded) {
			return number, encoded[2:end], end
		}
	}
	number, kind, tagSize := protowire.ConsumeTag(encoded)
	if tagSize < 0 {
		return 0, nil, tagSize
	}
	if kind == protowire.BytesType {
		value, size = protowire.ConsumeBytes(encoded[tagSize:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, encoded[tagSize:])
	}
	if size < 0 {
		return 0, nil, size
	}
	return number, value, tagSize + size
}
