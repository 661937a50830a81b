package cri

import (
	"context"
	"errors"
	"net"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// script answers calls by method name, and Unimplemented to the rest.
type script map[string]func(grpc.ServerStream) error

// replies sends the messages and ends the call.
func replies(messages ...proto.Message) func(grpc.ServerStream) error {
	return repliesThen(nil, messages...)
}

func repliesThen(end error, messages ...proto.Message) func(grpc.ServerStream) error {
	return func(stream grpc.ServerStream) error {
		for _, message := range messages {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
		return end
	}
}

func endless(message proto.Message) func(grpc.ServerStream) error {
	return func(stream grpc.ServerStream) error {
		for {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
	}
}

// raw is a message that encodes as the given bytes.
func raw(encoded []byte) proto.Message {
	message := new(emptypb.Empty)
	message.ProtoReflect().SetUnknown(encoded)
	return message
}

// containerList encodes alike as a unary reply and as a batch.
func containerList(items ...*runtimeapi.Container) proto.Message {
	return &runtimeapi.ListContainersResponse{Containers: items}
}

func sandboxList(items ...*runtimeapi.PodSandbox) proto.Message {
	return &runtimeapi.ListPodSandboxResponse{Items: items}
}

// scriptedRuntime is a gRPC server in memory, so that it runs in fake time.
type scriptedRuntime struct {
	mu       sync.Mutex
	server   *grpc.Server
	listener *bufconn.Listener
	calls    []string
	requests []*emptypb.Empty
	dials    []time.Time
}

func newRuntime(t *testing.T) *scriptedRuntime {
	runtime := new(scriptedRuntime)
	t.Cleanup(runtime.stop)
	return runtime
}

// dialScript returns a client like Dial's, on a runtime that is up.
func dialScript(t *testing.T, answers script, options ...grpc.ServerOption) (*Client, *scriptedRuntime) {
	runtime := newRuntime(t)
	runtime.start(answers, options...)
	return runtime.dialed(t), runtime
}

func (r *scriptedRuntime) newServer(answers script, options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		request := new(emptypb.Empty)
		if err := stream.RecvMsg(request); err != nil {
			return err
		}
		r.mu.Lock()
		r.calls, r.requests = append(r.calls, path.Base(method)), append(r.requests, request)
		r.mu.Unlock()
		if answer := answers[path.Base(method)]; answer != nil {
			return answer(stream)
		}
		return status.Error(codes.Unimplemented, "unknown method")
	}))...)
}

// start replaces the server that is running, if one is.
func (r *scriptedRuntime) start(answers script, options ...grpc.ServerOption) {
	r.stop()
	server, listener := r.newServer(answers, options...), bufconn.Listen(256<<10)
	go func() { _ = server.Serve(listener) }()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server, r.listener = server, listener
}

func (r *scriptedRuntime) stop() {
	r.mu.Lock()
	server := r.server
	r.server, r.listener = nil, nil
	r.mu.Unlock()
	if server != nil {
		server.Stop()
	}
}

func (r *scriptedRuntime) dial(ctx context.Context) (net.Conn, error) {
	r.mu.Lock()
	listener := r.listener
	r.dials = append(r.dials, time.Now())
	r.mu.Unlock()
	if listener == nil {
		return nil, errors.New("connection refused")
	}
	return listener.DialContext(ctx)
}

func (r *scriptedRuntime) dialed(t *testing.T) *Client {
	client, err := connect(r.dial)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// embedded returns a client on a connection with gRPC's defaults.
func (r *scriptedRuntime) embedded(t *testing.T, options Options, dialOptions ...grpc.DialOption) *Client {
	conn, err := grpc.NewClient("passthrough:///runtime", append(dialOptions,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return r.dial(ctx) }))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	client, err := New(conn, options)
	require.NoError(t, err)
	return client
}

// takeCalls returns the methods called since it was last called.
func (r *scriptedRuntime) takeCalls() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

func (r *scriptedRuntime) lastRequest(t *testing.T, into proto.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	require.NoError(t, proto.Unmarshal(r.requests[len(r.requests)-1].ProtoReflect().GetUnknown(), into))
}

func (r *scriptedRuntime) dialTimes() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.dials)
}

func requireItems[T proto.Message](t *testing.T, want, got []T) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, proto.Equal(want[i], got[i]), "item %d: %v", i, got[i])
	}
}
