package wire

import (
	"context"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

type hintsKey struct{}

// WithHintsOnly marks the context of a stream whose reader takes from an event
// only what [HintCodec] keeps. The mark holds for that runtime alone, so a
// wrapper that stands in between is still given whole events.
func WithHintsOnly(ctx context.Context, runtime pleg.EventRuntime) context.Context {
	return context.WithValue(ctx, hintsKey{}, runtime)
}

// HintsOnly reports whether the context was marked for this runtime, which must
// be a pointer.
func HintsOnly(ctx context.Context, runtime pleg.EventRuntime) bool {
	return ctx.Value(hintsKey{}) == any(runtime)
}

// HintCodec decodes an event without its container statuses, and of its sandbox
// status only the metadata. The rest is nearly all of an event's cost.
type HintCodec struct{ Codec }

// Unmarshal decodes an event.
func (c HintCodec) Unmarshal(data mem.BufferSlice, reply any) error {
	event, ok := reply.(*runtimeapi.ContainerEventResponse)
	if !ok {
		return c.Codec.Unmarshal(data, reply)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return decode(trimEvent(buffer.ReadOnlyData()), event)
}

// trimEvent returns a malformed event as it is, for the decoder to refuse.
func trimEvent(encoded []byte) []byte {
	const sandboxStatus, containerStatuses, metadata = 4, 5, 2
	trimmed := make([]byte, 0, 256)
	for rest := encoded; len(rest) > 0; {
		number, value, size := nextField(rest)
		switch {
		case size < 0:
			return encoded
		case number == sandboxStatus && value != nil:
			trimmed = protowire.AppendTag(trimmed, number, protowire.BytesType)
			trimmed = protowire.AppendBytes(trimmed, keepField(value, metadata))
		case number != containerStatuses:
			trimmed = append(trimmed, rest[:size]...)
		}
		rest = rest[size:]
	}
	return trimmed
}

func keepField(encoded []byte, keep protowire.Number) []byte {
	var kept []byte
	for rest := encoded; len(rest) > 0; {
		number, _, size := nextField(rest)
		if size < 0 {
			return encoded
		}
		if number == keep {
			kept = append(kept, rest[:size]...)
		}
		rest = rest[size:]
	}
	return kept
}
