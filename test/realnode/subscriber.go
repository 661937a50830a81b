package realnode

import (
	"context"
	"slices"
	"sync"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Subscriber reads the event stream as a kubelet would, and keeps what it gets.
type Subscriber struct {
	mu     sync.Mutex
	events []*runtimeapi.ContainerEventResponse
}

// Subscribe opens an event stream, and reads it until ctx or the stream ends.
// Nothing acknowledges a subscription: only its first event shows that it is open.
func (p *Pods) Subscribe(ctx context.Context) (*Subscriber, error) {
	stream, err := p.Runtime.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
	if err != nil {
		return nil, describe(err, "subscribe to", "events")
	}
	s := &Subscriber{}
	go func() {
		for {
			event, err := stream.Recv()
			if err != nil {
				return
			}
			s.mu.Lock()
			s.events = append(s.events, event)
			s.mu.Unlock()
		}
	}()
	return s, nil
}

// Events returns all that the subscriber has got so far, in order.
func (s *Subscriber) Events() []*runtimeapi.ContainerEventResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events)
}
