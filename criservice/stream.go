package criservice

import (
	"cmp"
	"context"
	"io"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/transport/callerr"
	"github.com/plegkit/plegkit/pleg"
)

// GetContainerEvents opens the event stream, which lasts until ctx ends. A failure to
// open it shows in the first Recv.
//
// Keep reading the stream: a subscriber that falls far behind hangs containerd 2 until
// ctx's deadline. On containerd 1.7 and CRI-O up to 1.27 a subscriber takes events from
// others, and CRI-O 1.28 to 1.32 can panic when one leaves. A generator and a diagnosis
// guard against all three, and a direct call does not.
func (c *Client) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	ctx, err := extras.StreamContext(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &stream{ctx: ctx, events: make(chan *runtimeapi.ContainerEventResponse), ended: make(chan struct{})}
	// cri-client's send ignores its context, so it returns only if somebody receives.
	stopDiscarding := context.AfterFunc(ctx, s.discard)
	go func() {
		defer close(s.ended)
		defer stopDiscarding()
		s.err = safely.Call(func() error {
			return c.service.GetContainerEvents(ctx, s.events, func(runtimeapi.RuntimeService_GetContainerEventsClient) {})
		})
	}()
	return s, nil
}

// stream turns the service's channel into Recv. The channel has no buffer, so no event
// is left in it when the call ends.
type stream struct {
	ctx    context.Context
	events chan *runtimeapi.ContainerEventResponse
	// ended is closed once the service's call has returned err.
	ended chan struct{}
	err   error
}

func (s *stream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	event, err := s.receive(s.ctx)
	if err != nil && s.ctx.Err() != nil {
		return nil, callerr.OfContext(s.ctx.Err())
	}
	return event, err
}

func (s *stream) receive(ctx context.Context) (*runtimeapi.ContainerEventResponse, error) {
	for events := s.events; ; {
		select {
		case event, open := <-events:
			if open {
				return event, nil
			}
			events = nil // The service has closed it, and its call will say why.
		case <-s.ended:
			return nil, cmp.Or(s.err, io.EOF)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *stream) discard() {
	for {
		if _, err := s.receive(context.Background()); err != nil {
			return
		}
	}
}
