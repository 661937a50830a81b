package conformance

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// spy stands between generator and fake. It fails the test when a container has
// two uncancelled calls out, remembers the order of the calls, and counts stream events.
type spy struct {
	pleg.EventRuntime
	t        *testing.T
	received atomic.Int64

	mu    sync.Mutex
	out   map[string]context.Context
	asked []string
}

func (s *spy) enter(ctx context.Context, id string) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, id)
	// A call for a PID may be out beside a plain one.
	if extras.VerboseFor(ctx, id) != nil {
		id += ", verbose"
	}
	if earlier := s.out[id]; earlier != nil {
		assert.Error(s.t, earlier.Err(), "a second uncancelled call for %s", id)
	}
	s.out[id] = ctx
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.out[id] == ctx {
			delete(s.out, id)
		}
	}
}

// takeAsked returns the ids of the status calls since it was last called.
func (s *spy) takeAsked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := s.asked
	s.asked = nil
	return asked
}

func (s *spy) PodSandboxStatus(ctx context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	defer s.enter(ctx, id)()
	return s.EventRuntime.PodSandboxStatus(ctx, id)
}

func (s *spy) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	defer s.enter(ctx, id)()
	return s.EventRuntime.ContainerStatus(ctx, id)
}

func (s *spy) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	stream, err := s.EventRuntime.GetContainerEvents(ctx)
	if err != nil {
		return nil, err
	}
	return countedStream{stream, &s.received}, nil
}

type countedStream struct {
	pleg.EventStream
	received *atomic.Int64
}

func (c countedStream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	event, err := c.EventStream.Recv()
	if err == nil {
		c.received.Add(1)
	}
	return event, err
}
