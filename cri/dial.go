package cri

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/plegkit/plegkit/internal/socket"
)

const (
	// gRPC adds its jitter after the cap, so the longest pause is 3 s.
	minBackoff    = 100 * time.Millisecond
	maxBackoff    = 2500 * time.Millisecond
	backoffJitter = 0.2
	// connectTimeout is how long a runtime that has accepted a connection may
	// take to greet it.
	connectTimeout = 20 * time.Second

	// Fixed windows spare a local socket gRPC's bandwidth probe, a ping after
	// most replies, and let a whole list through without a window update.
	streamWindow     = 16 << 20
	connectionWindow = 64 << 20
	readBufferSize   = 256 << 10
)

// dialFunc opens one connection to the runtime.
type dialFunc func(context.Context) (net.Conn, error)

// Dial returns a client, with the default [Options], for the runtime at an
// endpoint: "unix:///run/containerd/containerd.sock", the bare path of a Unix
// socket, or on Windows "npipe:////./pipe/containerd-containerd".
//
// It connects on the first call, so the only error is an endpoint that makes no
// sense. It reconnects until [Client.Close], pausing between 100 ms and 3 s.
func Dial(endpoint string) (*Client, error) {
	address, err := socket.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	return connect(address.Dial)
}

func connect(dial dialFunc) (*Client, error) {
	var client *Client
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			// A new connection may lead to another version of the runtime.
			client.sandboxes.unaryOnly.Store(false)
			client.containers.unaryOnly.Store(false)
			return dial(ctx)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  minBackoff,
				Multiplier: backoff.DefaultConfig.Multiplier,
				Jitter:     backoffJitter,
				MaxDelay:   maxBackoff,
			},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithInitialWindowSize(streamWindow),
		grpc.WithInitialConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(readBufferSize),
		grpc.WithUserAgent("plegkit"),
	)
	if err != nil {
		return nil, fmt.Errorf("create the gRPC client: %w", err)
	}
	if client, err = New(conn, Options{}); err != nil {
		return nil, err
	}
	client.close = sync.OnceValue(conn.Close)
	return client, nil
}
