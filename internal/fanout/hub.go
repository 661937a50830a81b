// Package fanout turns pod updates into events and hands them to any number of
// subscribers, without ever waiting for one.
package fanout

import (
	"slices"
	"sync"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// Hub keeps each subscriber's backlog. It is safe for concurrent use.
type Hub struct {
	buffer int

	mu            sync.Mutex
	present       present
	subscriptions []*Subscription
	folded        uint64
	vanished      uint64
}

// Subscription is one subscriber's backlog. One goroutine reads it.
type Subscription struct {
	hub    *Hub
	ready  chan struct{}
	queue  []pleg.Event
	weight int
	// overflow follows queue. While it holds anything, all updates go there, which
	// keeps each container's events in order.
	overflow *fold
}

// NewHub returns a hub whose subscribers fold past the given number of events.
func NewHub(buffer int) *Hub {
	return &Hub{buffer: buffer, present: present{pods: map[string]*presentPod{}}}
}

// Publish adds the update, whose events are given, to every backlog.
func (h *Hub) Publish(update Update, events []pleg.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.present.set(update)
	for _, s := range h.subscriptions {
		if s.overflow.len() == 0 && s.weight+len(events)*weight(update.Pod) <= h.buffer {
			s.push(events)
		} else {
			h.folded += uint64(len(events))
			h.vanished += uint64(s.overflow.add(update))
		}
		if len(events) > 0 {
			select {
			case s.ready <- struct{}{}:
			default:
			}
		}
	}
}

// Subscribe opens a backlog that holds the transitions from nothing.
func (h *Hub) Subscribe(now time.Time) *Subscription {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &Subscription{hub: h, ready: make(chan struct{}, 1), overflow: h.present.transitions(now)}
	for s.overflow.len() > 0 && s.weight < h.buffer {
		s.push(s.overflow.takeOldest())
	}
	h.subscriptions = append(h.subscriptions, s)
	return s
}

// Describe fills in the report's subscribers and counts.
func (h *Hub) Describe(now time.Time, report *pleg.EventReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	report.Folded = h.folded
	report.Vanished = h.vanished
	for _, s := range h.subscriptions {
		subscriber := pleg.SubscriberReport{Pending: len(s.queue), FoldedPods: s.overflow.len()}
		if len(s.queue) > 0 {
			subscriber.Lag = now.Sub(s.queue[0].Time)
		}
		if s.overflow.len() > 0 {
			subscriber.Lag = max(subscriber.Lag, now.Sub(s.overflow.oldest()))
		}
		report.Subscribers = append(report.Subscribers, subscriber)
	}
}

// weight is how much of the buffer an event takes. It keeps its pod's status alive, so
// that of a huge pod counts for more.
func weight(pod *pleg.PodStatus) int { return 1 + len(pod.Containers)/32 }

func (s *Subscription) push(events []pleg.Event) {
	for _, event := range events {
		s.queue = append(s.queue, event)
		s.weight += weight(event.Pod)
	}
}

// Peek returns the next event, which stays in the backlog until Pop.
func (s *Subscription) Peek() (pleg.Event, bool) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for len(s.queue) == 0 {
		if s.overflow.len() == 0 {
			return pleg.Event{}, false
		}
		s.push(s.overflow.takeOldest())
	}
	return s.queue[0], true
}

// Pop drops the event that Peek returned.
func (s *Subscription) Pop() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.weight -= weight(s.queue[0].Pod)
	s.queue[0] = pleg.Event{}
	s.queue = s.queue[1:]
	if len(s.queue) == 0 {
		s.queue = nil // Frees the array that a burst grew.
	}
}

// Ready is signalled when Peek may have something new.
func (s *Subscription) Ready() <-chan struct{} { return s.ready }

// Close frees the backlog.
func (s *Subscription) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.subscriptions = slices.DeleteFunc(s.hub.subscriptions, func(other *Subscription) bool { return other == s })
}
