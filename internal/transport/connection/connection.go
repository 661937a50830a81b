// Package connection keeps a gRPC connection to whichever runtime listens at a
// local address. The client and plegctl's greeting share it.
package connection

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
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
)

// DialFunc opens one socket to the runtime.
type DialFunc func(context.Context) (net.Conn, error)

// Conn connects on its first call, and reconnects until it is closed.
type Conn struct {
	*grpc.ClientConn
	dial DialFunc

	// latest is the last socket that gRPC was given. It may be closed.
	latest atomic.Pointer[socket]
}

// New returns a connection that opens its sockets with dial.
func New(dial DialFunc) (*Conn, error) {
	c := &Conn{dial: dial}
	var err error
	c.ClientConn, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(c.connect),
		grpc.WithUnaryInterceptor(c.interceptUnary),
		grpc.WithStreamInterceptor(c.interceptStream),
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
		grpc.WithUserAgent("plegkit"),
	)
	if err != nil {
		return nil, fmt.Errorf("create the gRPC client: %w", err)
	}
	return c, nil
}

func (c *Conn) connect(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	s := newSocket(conn, c.dropIfReplaced)
	c.latest.Store(s)
	return s, nil
}

func (c *Conn) interceptUnary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	c.expectReply()
	return invoke(ctx, method, request, reply, conn, options...)
}

func (c *Conn) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	c.expectReply()
	return open(ctx, desc, conn, method, options...)
}

func (c *Conn) expectReply() {
	if s := c.latest.Load(); s != nil {
		s.expectReply()
	}
}
