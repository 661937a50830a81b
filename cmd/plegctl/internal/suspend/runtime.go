// Package suspend keeps Ctrl-Z from hanging the container runtime. A stopped
// process reads nothing, and once a subscriber's buffers are full containerd
// stops creating, starting and removing containers.
package suspend

import (
	"errors"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/internal/connection"
)

var errSuspended = errors.New("plegctl closed the connection while it was suspended")

// Runtime is a client that can close its socket for a while. Cancelling the event
// stream only queues a frame, which a stopped process might never send, whereas
// closing the socket takes effect at once.
//
// The stream shares that socket with the other calls. On one of its own it could
// be back first after an outage, and tell of containers that cannot be read yet.
type Runtime struct {
	*cri.Client
	conn *connection.Conn
}

// NewRuntime returns a client that takes over conn.
func NewRuntime(conn *connection.Conn) (*Runtime, error) {
	client, err := cri.New(conn, cri.Options{})
	if err != nil {
		return nil, err
	}
	return &Runtime{Client: client, conn: conn}, nil
}

// Close closes the connection.
func (r *Runtime) Close() {
	_ = r.conn.Close() // It fails only if it is closed already.
}
