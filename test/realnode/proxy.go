package realnode

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Proxy passes every CRI call on to a runtime, but can hold the ContainerStatus
// calls of chosen containers, delay statuses, and hold or delay updates.
type Proxy struct {
	socket   string
	server   *grpc.Server
	upstream *grpc.ClientConn
	waiting  atomic.Int64
	// The delays are in nanoseconds.
	statusDelay, updateDelay atomic.Int64

	// updateHold is nil unless updates have been held.
	updateHold atomic.Pointer[hold]

	mu    sync.Mutex
	holds map[*hold]struct{}
}

type hold struct {
	id       string
	released chan struct{}
}

// NewProxy listens on the path socket, in front of the CRI endpoint upstream.
func NewProxy(socket, upstream string) (*Proxy, error) {
	conn, err := Connect(upstream)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	p := &Proxy{socket: socket, upstream: conn, holds: map[*hold]struct{}{}}
	p.server = grpc.NewServer(grpc.UnknownServiceHandler(p.forward), grpc.WaitForHandlers(true))
	go p.server.Serve(listener) //nolint:errcheck // Clients see a listener that has failed.
	return p, nil
}

// Endpoint is the proxy's CRI endpoint.
func (p *Proxy) Endpoint() string { return "unix://" + p.socket }

// Close ends every call and stops listening.
func (p *Proxy) Close() {
	p.server.Stop()
	_ = p.upstream.Close()
}

// HoldStatus makes the ContainerStatus calls for a whole id wait until release,
// or until their caller gives up.
func (p *Proxy) HoldStatus(containerID string) (release func()) {
	return p.add(&hold{id: containerID})
}

// DelayStatus adds a delay to every ContainerStatus and PodSandboxStatus call.
func (p *Proxy) DelayStatus(delay time.Duration) { p.statusDelay.Store(int64(delay)) }

// DelayUpdates makes every UpdateContainerResources call wait before it reaches
// the runtime, so that it is slow but holds no lock.
func (p *Proxy) DelayUpdates(delay time.Duration) { p.updateDelay.Store(int64(delay)) }

// HoldUpdates makes every UpdateContainerResources call wait until release, before it
// reaches the runtime, so that several can take their locks together.
func (p *Proxy) HoldUpdates() (release func()) {
	h := &hold{released: make(chan struct{})}
	p.updateHold.Store(h)
	return sync.OnceFunc(func() { close(h.released) })
}

// Waiting is how many calls are being held.
func (p *Proxy) Waiting() int { return int(p.waiting.Load()) }

func (p *Proxy) add(h *hold) (release func()) {
	h.released = make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds[h] = struct{}{}
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.holds, h)
		close(h.released)
	})
}

func (p *Proxy) find(container *runtimeapi.ContainerStatus) *hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	for h := range p.holds {
		if h.id == container.GetId() {
			return h
		}
	}
	return nil
}

// forward serves any CRI call: each has one request and any number of replies.
// An Empty keeps the fields that it does not know, and so carries any message.
func (p *Proxy) forward(_ any, client grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(client)
	switch method {
	case runtimeapi.RuntimeService_ContainerStatus_FullMethodName:
		pause(client.Context(), &p.statusDelay)
		return p.forwardStatus(client)
	case runtimeapi.RuntimeService_PodSandboxStatus_FullMethodName:
		pause(client.Context(), &p.statusDelay)
	case runtimeapi.RuntimeService_UpdateContainerResources_FullMethodName:
		pause(client.Context(), &p.updateDelay)
		if h := p.updateHold.Load(); h != nil {
			if err := p.wait(client.Context(), h); err != nil {
				return err
			}
		}
	}
	var message proto.Message = &emptypb.Empty{}
	if err := client.RecvMsg(message); err != nil {
		return err
	}
	runtime, err := p.upstream.NewStream(client.Context(), &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	if err := runtime.SendMsg(message); err != nil {
		return err
	}
	for {
		message = &emptypb.Empty{}
		if err := runtime.RecvMsg(message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := client.SendMsg(message); err != nil {
			return err
		}
	}
}

// forwardStatus asks again after a hold, so that the answer is as of the
// release, like that of a runtime which waited for a lock.
func (p *Proxy) forwardStatus(client grpc.ServerStream) error {
	request := &runtimeapi.ContainerStatusRequest{}
	if err := client.RecvMsg(request); err != nil {
		return err
	}
	for {
		reply, err := runtimeapi.NewRuntimeServiceClient(p.upstream).ContainerStatus(client.Context(), request)
		if err != nil {
			return err
		}
		h := p.find(reply.GetStatus())
		if h == nil {
			return client.SendMsg(reply)
		}
		if err := p.wait(client.Context(), h); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, nanoseconds *atomic.Int64) {
	if delay := time.Duration(nanoseconds.Load()); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

func (p *Proxy) wait(ctx context.Context, h *hold) error {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	select {
	case <-h.released:
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}
