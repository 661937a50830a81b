package driver

import (
	"context"
	"sync"
	"time"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// subscribers runs one goroutine a subscription, which is all that ever waits
// for its reader.
type subscribers struct {
	hub   *fanout.Hub
	pumps sync.WaitGroup

	// mu keeps a pump from starting while close waits for the others.
	mu     sync.Mutex
	closed chan struct{}
}

func newSubscribers(hub *fanout.Hub) *subscribers {
	return &subscribers{hub: hub, closed: make(chan struct{})}
}

func (s *subscribers) open(ctx context.Context, now time.Time) <-chan pleg.Event {
	events := make(chan pleg.Event)
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closed:
		close(events)
	default:
		subscription := s.hub.Subscribe(now)
		s.pumps.Go(func() { s.pump(ctx, subscription, events) })
	}
	return events
}

func (s *subscribers) pump(ctx context.Context, subscription *fanout.Subscription, events chan<- pleg.Event) {
	defer close(events)
	defer subscription.Close()
	for ctx.Err() == nil {
		send := events
		ready := subscription.Ready()
		event, ok := subscription.Peek()
		if ok {
			ready = nil
		} else {
			send = nil
		}
		select {
		case send <- event:
			subscription.Pop()
		case <-ready:
		case <-ctx.Done():
		case <-s.closed:
			return
		}
	}
}

func (s *subscribers) close() {
	s.mu.Lock()
	close(s.closed)
	s.mu.Unlock()
	s.pumps.Wait()
}
