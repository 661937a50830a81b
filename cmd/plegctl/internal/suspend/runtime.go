// Package suspend keeps Ctrl-Z from hanging the container runtime. A stopped
// process reads nothing, and once a subscriber's buffers are full containerd
// stops creating, starting and removing containers.
package suspend

import (
	"context"
	"errors"
	"sync"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/pleg"
)

var errSuspended = errors.New("plegctl closed the stream while it was suspended")

// Runtime has its event stream on a connection of its own. Cancelling a stream
// only queues a frame, which a stopped process might never send, whereas closing
// the socket takes effect at once.
type Runtime struct {
	*cri.Client
	endpoint string

	// mu is held for as long as the process is suspended.
	mu     sync.Mutex
	events *cri.Client
}

// NewRuntime takes over a client of the runtime at endpoint.
func NewRuntime(client *cri.Client, endpoint string) *Runtime {
	return &Runtime{Client: client, endpoint: endpoint}
}

// GetContainerEvents opens the stream, but not during [Runtime.WithoutStream].
func (r *Runtime) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	opened, err := client.GetContainerEvents(ctx)
	if err != nil {
		return nil, err
	}
	return stream{opened, r, client}, nil
}

func (r *Runtime) connect() (client *cri.Client, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events == nil {
		r.events, err = cri.Dial(r.endpoint)
	}
	return r.events, err
}

// WithoutStream closes the stream's connection, and keeps it closed while f runs.
func (r *Runtime) WithoutStream(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events != nil {
		_ = r.events.Close() // It fails only if it is closed already.
		r.events = nil
	}
	f()
}

// Close closes both connections.
func (r *Runtime) Close() {
	r.WithoutStream(func() { _ = r.Client.Close() })
}

// stream reports errSuspended, and not a runtime error, when WithoutStream closed it.
type stream struct {
	pleg.EventStream
	runtime *Runtime
	client  *cri.Client
}

func (s stream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	event, err := s.EventStream.Recv()
	if err != nil {
		s.runtime.mu.Lock()
		defer s.runtime.mu.Unlock()
		if s.runtime.events != s.client {
			return nil, errSuspended
		}
	}
	return event, err
}
