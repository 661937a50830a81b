package fakenode

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plegkit/plegkit/fake"
)

// Target is the gRPC target to use with the dialer that [Serve] returns.
const Target = "passthrough:///fake"

const bufferSize = 1 << 20

// Serve serves the runtime until the test ends. It does so in memory, as a socket
// would stop a bubble's clock.
func Serve(t *testing.T, runtime *fake.Runtime, options ...grpc.ServerOption) (dialer grpc.DialOption) {
	listener := bufconn.Listen(bufferSize)
	t.Cleanup(runtime.Serve(listener, options...).Close)
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	})
}

// Connect serves the runtime, and returns a connection that lasts as long as the test.
func Connect(t *testing.T, runtime *fake.Runtime, options ...grpc.ServerOption) *grpc.ClientConn {
	t.Helper()
	dialer := Serve(t, runtime, options...)
	conn, err := grpc.NewClient(Target, dialer, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return conn
}
