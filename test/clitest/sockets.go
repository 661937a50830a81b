package clitest

import (
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
)

func listen(t *testing.T) *net.UnixListener {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: SocketPath(t)})
	require.NoError(t, err)
	return listener
}

// DeadSocket returns the file that a runtime leaves behind when it is killed.
func DeadSocket(t *testing.T) string {
	t.Helper()
	listener := listen(t)
	path := listener.Addr().String()
	listener.SetUnlinkOnClose(false)
	require.NoError(t, listener.Close())
	return path
}

// ServeWithoutCRI returns a socket that has gRPC and no CRI, like that of
// Docker's containerd.
func ServeWithoutCRI(t *testing.T) string {
	t.Helper()
	listener, server := listen(t), grpc.NewServer()
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// ServeWithoutGRPC returns a socket that has only HTTP/1, like Docker's own.
func ServeWithoutGRPC(t *testing.T) string {
	t.Helper()
	listener, server := listen(t), &http.Server{Handler: http.NotFoundHandler()}
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}
