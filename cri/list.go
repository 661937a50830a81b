package cri

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/transport/callerr"
	"github.com/plegkit/plegkit/internal/transport/liststream"
	"github.com/plegkit/plegkit/internal/transport/wire"
	"github.com/plegkit/plegkit/pleg"
)

// ListPodSandbox returns the sandboxes that match the filter, or all for nil.
func (c *Client) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	extras.Offer(ctx, c)
	filter = runtimes.SandboxFilter(filter)
	return c.sandboxes.list(ctx, listRequest{
		message: &runtimeapi.ListPodSandboxRequest{Filter: filter},
		whole:   proto.Size(filter) == 0,
	})
}

// ListContainers returns the containers that match the filter, or all for nil.
func (c *Client) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return c.containers.list(ctx, listRequest{
		message: &runtimeapi.ListContainersRequest{Filter: filter},
		whole:   proto.Size(filter) == 0,
	})
}

// listRequest is the request of both the unary and the streamed call.
type listRequest struct {
	message proto.Message
	whole   bool
}

// listMethods names the two calls that list one kind of item.
type listMethods struct {
	streamed, unary string
	newReply        func() proto.Message
}

func sandboxMethods() listMethods {
	return listMethods{
		streamed: liststream.Sandboxes,
		unary:    runtimeapi.RuntimeService_ListPodSandbox_FullMethodName,
		newReply: func() proto.Message { return new(runtimeapi.ListPodSandboxResponse) },
	}
}

func containerMethods() listMethods {
	return listMethods{
		streamed: liststream.Containers,
		unary:    runtimeapi.RuntimeService_ListContainers_FullMethodName,
		newReply: func() proto.Message { return new(runtimeapi.ListContainersResponse) },
	}
}

// lister lists one kind of item, by the best call that the runtime has.
type lister[T wire.Item] struct {
	conn       grpc.ClientConnInterface
	methods    listMethods
	cache      *wire.Cache[T]
	limits     wire.Limits
	replyLimit grpc.CallOption
	// unaryOnly is set while the runtime is known not to stream this list.
	unaryOnly atomic.Bool
}

func newLister[T wire.Item](conn grpc.ClientConnInterface, methods listMethods, cache *wire.Cache[T], options Options) *lister[T] {
	return &lister[T]{
		conn:       conn,
		methods:    methods,
		cache:      cache,
		limits:     wire.Limits{Items: options.MaxListItems, Bytes: options.MaxListBytes},
		replyLimit: grpc.MaxCallRecvMsgSize(options.MaxReplyBytes),
	}
}

func (l *lister[T]) list(ctx context.Context, request listRequest) ([]T, error) {
	if !l.unaryOnly.Load() {
		if items, err := l.listStreamed(ctx, request); !unimplemented(err) {
			return items, err
		}
		l.unaryOnly.Store(true)
		return l.listUnary(ctx, request)
	}
	items, err := l.listUnary(ctx, request)
	// On the caller's connection we see no reconnects, so the runtime may have
	// been upgraded since. Try streaming again when the unary call cannot serve.
	if errors.Is(err, pleg.ErrTooLarge) || unimplemented(err) {
		if items, err := l.listStreamed(ctx, request); !unimplemented(err) {
			return items, err
		}
	}
	return items, err
}

func (l *lister[T]) listUnary(ctx context.Context, request listRequest) ([]T, error) {
	list := l.cache.NewList(l.limits, request.whole)
	reply := l.methods.newReply()
	err := l.conn.Invoke(ctx, l.methods.unary, request.message, reply, l.callOptions(list)...)
	if err == nil {
		err = list.Add(reply)
	}
	if err != nil {
		// Next time, another version of the runtime may answer.
		l.unaryOnly.Store(false)
		return nil, explainList(err, list.Err(), callerr.UnaryList)
	}
	return list.Finish(), nil
}

func (l *lister[T]) listStreamed(ctx context.Context, request listRequest) ([]T, error) {
	list := l.cache.NewList(l.limits, request.whole)
	if err := l.receiveBatches(ctx, request.message, list); err != nil {
		return nil, explainList(err, list.Err(), callerr.ListBatch)
	}
	return list.Finish(), nil
}

func (l *lister[T]) receiveBatches(ctx context.Context, request proto.Message, list *wire.List[T]) error {
	// Cancelling is the only way to end a stream that is not read to its end.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := liststream.Open(ctx, l.conn, l.methods.streamed, request, l.callOptions(list)...)
	if err != nil {
		return err
	}
	for batch := l.methods.newReply(); ; {
		err := stream.RecvMsg(batch)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a broken stream, not a whole list.
			return nil
		}
		if err != nil {
			return err
		}
		if err := list.Add(batch); err != nil {
			return err
		}
	}
}

func (l *lister[T]) callOptions(list *wire.List[T]) []grpc.CallOption {
	return []grpc.CallOption{grpc.StaticMethod(), l.replyLimit, grpc.ForceCodecV2(list)}
}

func unimplemented(err error) bool { return status.Code(err) == codes.Unimplemented }
