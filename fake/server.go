package fake

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Server serves a [Runtime] over gRPC: CRI's RuntimeService, and enough of its
// ImageService for crictl.
type Server struct {
	grpc     *grpc.Server
	endpoint string
	closed   chan struct{}
	served   chan struct{}
	once     sync.Once
}

// Listen serves the runtime on a new Unix socket at path. Most systems limit
// that path to about 100 bytes.
func (r *Runtime) Listen(path string) (*Server, error) {
	r.mu.Lock()
	invalid := r.invalid
	r.mu.Unlock()
	if invalid != nil {
		return nil, invalid
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("serving the fake runtime: %w", err)
	}
	listener, err := net.Listen("unix", absolute)
	if err != nil {
		return nil, fmt.Errorf("serving the fake runtime: %w", err)
	}
	return r.Serve(listener), nil
}

// Serve serves the runtime on listener, in the background, until the server is
// closed. With gRPC's bufconn for a listener it works inside a synctest bubble.
// The options override the profile's, such as its cap on messages.
func (r *Runtime) Serve(listener net.Listener, options ...grpc.ServerOption) *Server {
	s := &Server{
		endpoint: endpointOf(listener.Addr()),
		closed:   make(chan struct{}),
		served:   make(chan struct{}),
	}
	r.mu.Lock()
	maxMessageSize := r.traits.maxMessageSize
	r.mu.Unlock()
	s.grpc = grpc.NewServer(append([]grpc.ServerOption{
		grpc.MaxSendMsgSize(maxMessageSize),
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.WaitForHandlers(true),
	}, options...)...)
	service := &service{runtime: r, closed: s.closed}
	s.grpc.RegisterService(service.describe(), service)
	runtimeapi.RegisterImageServiceServer(s.grpc, imageService{service: service})
	go func() {
		defer close(s.served)
		// Serve fails only when the listener does, which clients see for themselves.
		_ = s.grpc.Serve(&trackedListener{Listener: listener, runtime: r})
	}()
	return s
}

// Endpoint returns the address in the form that CRI clients take, such as
// "unix:///tmp/fake.sock" or "npipe:////./pipe/fake".
func (s *Server) Endpoint() string { return s.endpoint }

func endpointOf(address net.Addr) string {
	if address.Network() == "pipe" {
		return "npipe://" + strings.ReplaceAll(address.String(), `\`, "/")
	}
	return address.Network() + "://" + address.String()
}

// Close closes the listener and the connections, and waits for the handlers,
// hung ones included. The runtime keeps its state and can be served again.
func (s *Server) Close() {
	s.once.Do(func() {
		close(s.closed)
		s.grpc.Stop()
		<-s.served
	})
}

type serverClosedKey struct{}

// serverClosed returns the channel that releases a handler which ignores its
// context, and nil for a call that came through no server.
func serverClosed(ctx context.Context) <-chan struct{} {
	closed, _ := ctx.Value(serverClosedKey{}).(<-chan struct{})
	return closed
}

// trackedListener lets [Runtime.Down] drop connections and turn new ones away.
type trackedListener struct {
	net.Listener
	runtime *Runtime
}

func (l *trackedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if tracked := l.runtime.track(conn); tracked != nil {
			return tracked, nil
		}
		_ = conn.Close() // Nothing was written to it.
	}
}

type trackedConn struct {
	net.Conn
	runtime *Runtime
}

// track returns nil while the runtime is down.
func (r *Runtime) track(conn net.Conn) *trackedConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outages > 0 {
		return nil
	}
	tracked := &trackedConn{Conn: conn, runtime: r}
	r.conns[tracked] = struct{}{}
	return tracked
}

func (c *trackedConn) Close() error {
	c.runtime.mu.Lock()
	delete(c.runtime.conns, c)
	c.runtime.mu.Unlock()
	return c.Conn.Close()
}
