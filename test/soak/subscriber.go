package main

import (
	"fmt"
	"sync"

	"github.com/plegkit/plegkit/pleg"
)

// subscriber builds its view of the node from events alone.
type subscriber struct {
	name string
	// gate is held to keep the subscriber from reading.
	gate sync.Mutex

	mu     sync.Mutex
	view   state
	events int
	err    error // the first event that made no sense
}

func newSubscriber(name string) *subscriber {
	return &subscriber{name: name + " subscriber", view: state{}}
}

func (s *subscriber) follow(events <-chan pleg.Event) {
	for event := range events {
		s.gate.Lock()
		s.apply(event)
		s.gate.Unlock()
	}
}

func (s *subscriber) stallWhile(wait func()) {
	s.gate.Lock()
	defer s.gate.Unlock()
	wait()
}

func (s *subscriber) apply(event pleg.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events++
	id := event.Container.ID
	switch event.Type {
	case pleg.ContainerStarted:
		s.view[id] = item{podUID: event.Pod.UID, state: pleg.StateRunning, sandbox: event.Container.Sandbox}
	case pleg.ContainerDied:
		s.view[id] = item{podUID: event.Pod.UID, state: pleg.StateExited, exitCode: event.Status.GetExitCode(), sandbox: event.Container.Sandbox}
	case pleg.ContainerRemoved:
		if s.view[id].state != pleg.StateExited && s.err == nil {
			s.err = fmt.Errorf("the %s heard that %s was removed, but not that it died", s.name, id)
		}
		delete(s.view, id)
	case pleg.PodSync:
	}
}

func (s *subscriber) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events
}

func (s *subscriber) check(truth state) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	return compareHeard(s.name, s.view, truth)
}
