package cri

import (
	"context"
	"net"
	"sync"

	"github.com/plegkit/plegkit/internal/transport/connection"
	"github.com/plegkit/plegkit/internal/transport/socket"
)

// Dial returns a client, with the default [Options], for the runtime at an
// endpoint: "unix:///run/containerd/containerd.sock", the bare path of a Unix
// socket, or on Windows "npipe:////./pipe/containerd-containerd".
//
// It connects on the first call, so the only error is an endpoint that makes no
// sense. It reconnects until [Client.Close], pausing between 100 ms and 3 s. It
// also leaves a connection that has been silent for 10 s since a call, if the
// endpoint greets a new one: the old runtime is then stopped, and another has
// taken its place.
func Dial(endpoint string) (*Client, error) {
	address, err := socket.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	return connect(address.Dial)
}

func connect(dial connection.DialFunc) (*Client, error) {
	var client *Client
	conn, err := connection.New(func(ctx context.Context) (net.Conn, error) {
		// A new connection may lead to another version of the runtime.
		client.sandboxes.unaryOnly.Store(false)
		client.containers.unaryOnly.Store(false)
		return dial(ctx)
	})
	if err != nil {
		return nil, err
	}
	if client, err = New(conn, Options{}); err != nil {
		return nil, err
	}
	client.close = sync.OnceValue(conn.Close)
	return client, nil
}
