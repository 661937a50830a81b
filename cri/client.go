package cri

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/transport/callerr"
	"github.com/plegkit/plegkit/internal/transport/wire"
	"github.com/plegkit/plegkit/pleg"
)

// Client reads a container runtime over gRPC. It is safe for concurrent use.
// Make one with [Dial] or [New].
type Client struct {
	onThisHost    //nolint:unused // It is embedded for its method.
	service       runtimeapi.RuntimeServiceClient
	callOptions   []grpc.CallOption
	statusOptions []grpc.CallOption
	sandboxes     *lister[*runtimeapi.PodSandbox]
	containers    *lister[*runtimeapi.Container]
	close         func() error
}

// onThisHost has a name of its own so that the field is not exported.
type onThisHost = extras.OnThisHost //nolint:unused // See above.

var (
	_ pleg.EventRuntime = (*Client)(nil)
	_ extras.RealClient = (*Client)(nil)
)

// New returns a client on a connection that stays the caller's to close, and
// that other clients may share. How soon it reconnects is up to the connection:
// gRPC's default back-off grows to two minutes. Its interceptors see the usual
// messages.
func New(conn grpc.ClientConnInterface, options Options) (*Client, error) {
	if own, ok := conn.(*grpc.ClientConn); conn == nil || ok && own == nil {
		return nil, errors.New("the gRPC connection is nil")
	}
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	sandboxes := wire.NewSandboxCache()
	containers := wire.NewContainerCache(sandboxes)
	replyLimit := grpc.MaxCallRecvMsgSize(options.MaxReplyBytes)
	return &Client{
		service:       runtimeapi.NewRuntimeServiceClient(conn),
		callOptions:   []grpc.CallOption{replyLimit, grpc.ForceCodecV2(wire.Codec{})},
		statusOptions: []grpc.CallOption{replyLimit, grpc.ForceCodecV2(&wire.StatusCodec{Sandboxes: sandboxes, Containers: containers})},
		sandboxes:     newLister(conn, sandboxMethods(), sandboxes, options),
		containers:    newLister(conn, containerMethods(), containers, options),
		close:         func() error { return nil },
	}, nil
}

// Close closes the connection that [Dial] made, which ends its calls and
// streams. It does nothing to one that was passed to [New]. It may be called
// more than once.
func (c *Client) Close() error { return c.close() }

// Version returns the runtime's name and version.
func (c *Client) Version(ctx context.Context) (*runtimeapi.VersionResponse, error) {
	options := append([]grpc.CallOption{grpc.WaitForReady(extras.ChecksStream(ctx))}, c.callOptions...)
	reply, err := c.service.Version(ctx, &runtimeapi.VersionRequest{Version: runtimes.KubeletAPIVersion}, options...)
	return reply, explainSize(err, singleReply)
}

// Status returns the runtime's conditions, by which a kubelet judges whether it is up.
func (c *Client) Status(ctx context.Context) (*runtimeapi.RuntimeStatus, error) {
	reply, err := c.service.Status(ctx, &runtimeapi.StatusRequest{}, c.callOptions...)
	return reply.GetStatus(), explainSize(err, singleReply)
}

// ListContainerStats returns the resource use of the containers that match the
// filter. On containerd it yields the containers' ids while ListContainers hangs,
// and shows which shim does not answer.
func (c *Client) ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	reply, err := c.service.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{Filter: filter}, c.callOptions...)
	return reply.GetStats(), explainSize(err, callerr.StatsList)
}

// GetContainerEvents opens the event stream, which lasts until ctx ends. While
// the runtime is down it waits, so that the stream is back as soon as the
// runtime is. CRI does not acknowledge a subscription: a runtime without the
// stream says so in the first Recv.
//
// Keep reading the stream. Once a subscriber's buffers are full, containerd 2
// stops creating, starting and removing containers until ctx's deadline. On
// containerd 1.7 and CRI-O up to 1.27 a subscriber takes events from others, and
// CRI-O 1.28 to 1.32 can panic when one leaves. A generator and a diagnosis guard
// against all three, and a direct call does not.
func (c *Client) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	ctx, err := extras.StreamContext(ctx, c)
	if err != nil {
		return nil, err
	}
	options := append([]grpc.CallOption{grpc.WaitForReady(!extras.ChecksStream(ctx))}, c.callOptions...)
	stream, err := c.service.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{}, options...)
	if err != nil {
		return nil, err
	}
	return eventStream{stream}, nil
}

type eventStream struct{ stream pleg.EventStream }

func (s eventStream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	event, err := s.stream.Recv()
	return event, explainSize(err, singleReply)
}
