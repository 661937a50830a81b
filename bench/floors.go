package bench

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/internal/transport/liststream"
)

// Floors returns two sides that are no PLEGs, and show the least that one could
// cost. "floor-no-client" never connects. "floor-lists" reads the node's two
// lists each period and throws them away. Both run only on the idle node.
func Floors() []Side {
	return []Side{
		{Name: "floor-no-client", role: result.NoClient, Run: func(ctx context.Context, _ *Host) error {
			<-ctx.Done()
			return ctx.Err()
		}},
		{Name: "floor-lists", role: result.ListsOnly, Run: discardLists},
	}
}

func discardLists(ctx context.Context, host *Host) error {
	// The windows of cri.Dial. With gRPC's defaults, the floor would be too high.
	conn, err := grpc.NewClient(host.Endpoint(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithInitialWindowSize(16<<20), grpc.WithInitialConnWindowSize(64<<20),
		grpc.WithDefaultCallOptions(grpc.StaticMethod(), grpc.MaxCallRecvMsgSize(128<<20), grpc.ForceCodecV2(discardingCodec{})),
	)
	if err != nil {
		return err
	}
	defer conn.Close()
	lists := []*discardedList{{
		streamed: liststream.Sandboxes, unary: runtimeapi.RuntimeService_ListPodSandbox_FullMethodName,
		request: &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{}},
	}, {
		streamed: liststream.Containers, unary: runtimeapi.RuntimeService_ListContainers_FullMethodName,
		request: &runtimeapi.ListContainersRequest{},
	}}
	for ; ctx.Err() == nil; time.Sleep(host.Period()) {
		for _, list := range lists {
			if err := list.read(ctx, conn); err != nil {
				return err
			}
		}
		host.ReportList()
	}
	return ctx.Err()
}

// A discardedList is streamed if the runtime can, as package cri's lists are.
type discardedList struct {
	streamed, unary string
	request         proto.Message
	unaryOnly       bool
}

func (l *discardedList) read(ctx context.Context, conn *grpc.ClientConn) error {
	if !l.unaryOnly {
		stream, err := liststream.Open(ctx, conn, l.streamed, l.request)
		for err == nil {
			err = stream.RecvMsg(nil)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if status.Code(err) != codes.Unimplemented {
			return err
		}
		l.unaryOnly = true
	}
	return conn.Invoke(ctx, l.unary, l.request, nil)
}

// discardingCodec never looks at a reply's bytes.
type discardingCodec struct{}

func (discardingCodec) Name() string { return "proto" }

func (discardingCodec) Marshal(request any) (mem.BufferSlice, error) {
	message, _ := request.(proto.Message)
	encoded, err := proto.Marshal(message)
	return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
}

func (discardingCodec) Unmarshal(mem.BufferSlice, any) error { return nil }
