package conformance

import (
	"context"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

const (
	started = pleg.ContainerStarted
	died    = pleg.ContainerDied
	removed = pleg.ContainerRemoved
	podSync = pleg.PodSync
)

type (
	events []pleg.Event
	types  []pleg.EventType
)

// identified is a container or a sandbox of the fake.
type identified interface{ ID() string }

func (es events) where(wanted func(pleg.Event) bool) events {
	return slices.DeleteFunc(slices.Clone(es), func(e pleg.Event) bool { return !wanted(e) })
}

func (es events) about(item identified) events {
	return es.where(func(e pleg.Event) bool { return e.Container.ID == item.ID() })
}

func (es events) inPod(uid string) events {
	return es.where(func(e pleg.Event) bool { return e.Pod.UID == uid })
}

func (es events) ofType(kind pleg.EventType) events {
	return es.where(func(e pleg.Event) bool { return e.Type == kind })
}

func (es events) types() types {
	var kinds types
	for _, e := range es {
		kinds = append(kinds, e.Type)
	}
	return kinds
}

// of returns the types of the events about one container or sandbox.
func (es events) of(item identified) types { return es.about(item).types() }

// subscriber is a subscription that checks each event as it arrives.
type subscriber struct {
	node    *node
	channel <-chan pleg.Event

	mu      sync.Mutex
	untaken events
	// last is each container's latest event.
	last   map[string]pleg.EventType
	closed bool
	// mayRepeat allows for a container that passes through the unknown state,
	// and so rightly starts or dies twice.
	mayRepeat bool
}

// subscribe opens a subscription that nobody reads until read is called.
func (n *node) subscribe() *subscriber { return n.subscribeUntil(context.Background()) }

func (n *node) subscribeUntil(ctx context.Context) *subscriber {
	return &subscriber{node: n, channel: n.gen.Subscribe(ctx), last: map[string]pleg.EventType{}}
}

func (s *subscriber) read() {
	go func() {
		for event := range s.channel {
			s.record(event)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
	}()
}

func (s *subscriber) record(event pleg.Event) {
	t := s.node.t
	s.mu.Lock()
	defer s.mu.Unlock()
	if !assert.NotNil(t, event.Pod) {
		return
	}
	s.untaken = append(s.untaken, event)
	if event.Type == podSync {
		assert.Zero(t, event.Container)
		return
	}
	mayFollow := map[pleg.EventType]types{started: {""}, died: {"", started}, removed: {died}}[event.Type]
	if last := s.last[event.Container.ID]; !slices.Contains(mayFollow, last) && (!s.mayRepeat || last == removed) {
		t.Errorf("%s after %q for %+v", event.Type, last, event.Container)
	}
	s.last[event.Container.ID] = event.Type
	s.checkCacheCameFirst(event)
}

func (s *subscriber) checkCacheCameFirst(event pleg.Event) {
	n, id := s.node, event.Container.ID
	status, _ := n.gen.Cache().Get(event.Pod.UID)
	state, cached := states(status)[id]
	switch {
	case !cached && n.Container(id) != nil:
		n.t.Errorf("%s for %+v, which the runtime has and the cache has not", event.Type, event.Container)
	case !cached:
	case event.Type == removed, state == pleg.StateCreated, event.Type == died && state == pleg.StateRunning:
		n.t.Errorf("%s for %+v while the cache says %s", event.Type, event.Container, state)
	}
}

func (s *subscriber) take() events {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.untaken
	s.untaken = nil
	return taken
}

func (s *subscriber) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.untaken)
}

// heardOf returns how many containers and sandboxes have had an event.
func (s *subscriber) heardOf() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.last)
}

func (s *subscriber) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *subscriber) allowRepeats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mayRepeat = true
}

// view is the node as the events tell it.
func (s *subscriber) view() map[string]pleg.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := map[string]pleg.State{}
	for id, last := range s.last {
		if state, present := map[pleg.EventType]pleg.State{started: pleg.StateRunning, died: pleg.StateExited}[last]; present {
			view[id] = state
		}
	}
	return view
}

// states returns the state of each sandbox and container, by id.
func states(pods ...*pleg.PodStatus) map[string]pleg.State {
	all := map[string]pleg.State{}
	for _, pod := range pods {
		for _, sandbox := range pod.Sandboxes {
			all[sandbox.ID] = sandbox.State
		}
		for _, container := range pod.Containers {
			all[container.ID] = container.State
		}
	}
	return all
}

// truth is states for the runtime itself.
func (n *node) truth() map[string]pleg.State {
	all := map[string]pleg.State{}
	for _, pod := range n.Pods() {
		for _, sandbox := range pod.Sandboxes() {
			all[sandbox.ID()] = pleg.StateExited
			if sandbox.Status().GetState() == runtimeapi.PodSandboxState_SANDBOX_READY {
				all[sandbox.ID()] = pleg.StateRunning
			}
		}
		for _, container := range pod.Containers() {
			all[container.ID()] = containerStates[container.Status().GetState()]
		}
	}
	return all
}

var containerStates = map[runtimeapi.ContainerState]pleg.State{
	runtimeapi.ContainerState_CONTAINER_CREATED: pleg.StateCreated,
	runtimeapi.ContainerState_CONTAINER_RUNNING: pleg.StateRunning,
	runtimeapi.ContainerState_CONTAINER_EXITED:  pleg.StateExited,
	runtimeapi.ContainerState_CONTAINER_UNKNOWN: pleg.StateUnknown,
}

// requireConverged holds the cache and the subscribers to the runtime's true state.
func (n *node) requireConverged(others ...*subscriber) {
	n.t.Helper()
	truth := n.truth()
	require.Equal(n.t, truth, states(n.gen.Cache().List()...), "the cache")
	for _, s := range append(others, n.events) {
		view := s.view()
		for id, state := range truth {
			if state == pleg.StateCreated || state == pleg.StateUnknown {
				view[id] = state // No event tells of these.
			}
		}
		require.Equal(n.t, truth, view, "a subscriber")
	}
}
