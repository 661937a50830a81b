// Package liststream names CRI's streamed lists, which cri-api has only from
// v0.36. On the wire their requests and batches are the requests and replies of
// the unary lists, so those messages serve for both.
package liststream

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// The methods of RuntimeService that stream a list.
const (
	Sandboxes  = "StreamPodSandboxes"
	Containers = "StreamContainers"
)

// Open calls one of the methods. Cancel ctx to end a stream that is not read to its end.
func Open(ctx context.Context, conn grpc.ClientConnInterface, method string, request proto.Message, options ...grpc.CallOption) (grpc.ClientStream, error) {
	desc := &grpc.StreamDesc{StreamName: method, ServerStreams: true}
	stream, err := conn.NewStream(ctx, desc, "/runtime.v1.RuntimeService/"+method, options...)
	if err != nil {
		return nil, err
	}
	// io.EOF means that the stream is over already, and RecvMsg says why.
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := stream.CloseSend(); err != nil {
		return nil, err
	}
	return stream, nil
}
