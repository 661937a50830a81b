package oddreplies

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

const (
	// longestPeriod is how long a change can go unseen if its hint is useless.
	longestPeriod = 11 * time.Second
	// longestBackoff is how long a failing call can wait for its next try.
	longestBackoff = 31 * time.Second
)

// watch is a running generator and all that it has said.
type watch struct {
	pleg.Generator
	mu     sync.Mutex
	events map[string][]pleg.Event // by container id, or sandboxKey
}

// sandboxKey keeps a sandbox apart from a container that claims its id.
func sandboxKey(id string) string { return "sandbox " + id }

func startWatch(t *testing.T, mode fakenode.Mode, runtime pleg.EventRuntime) *watch {
	generator := mode.Generator(t, runtime, pleg.Options{})
	w := &watch{Generator: generator, events: map[string][]pleg.Event{}}
	events := generator.Subscribe(t.Context())
	fakenode.Run(t, fakenode.Quiet(t), generator.Run, func(context.Context) error {
		for event := range events {
			w.record(t, event)
		}
		return nil
	})
	return w
}

func (w *watch) record(t *testing.T, event pleg.Event) {
	checkShape(t, event.Pod)
	assert.Equal(t, event.Type == pleg.PodSync, event.Container.ID == "", "the id in a %s", event.Type)
	key := event.Container.ID
	if event.Container.Sandbox {
		key = sandboxKey(key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events[key] = append(w.events[key], event)
}

// checkShape checks what a reader may take for granted in any status.
func checkShape(t *testing.T, pod *pleg.PodStatus) {
	if !assert.NotNil(t, pod) {
		return
	}
	states := []pleg.State{pleg.StateCreated, pleg.StateRunning, pleg.StateExited, pleg.StateUnknown}
	seen := map[pleg.ContainerRef]bool{}
	check := func(ref pleg.ContainerRef, state pleg.State, listedID string, hasStatus bool, statusID string) {
		assert.NotEmpty(t, ref.ID)
		assert.False(t, seen[ref], "%s is in its pod twice", ref.ID)
		seen[ref] = true
		assert.Contains(t, states, state)
		assert.Equal(t, ref.ID, listedID)
		if hasStatus {
			assert.Equal(t, ref.ID, statusID)
		}
	}
	for _, s := range pod.Sandboxes {
		check(pleg.ContainerRef{ID: s.ID, Sandbox: true}, s.State, s.Listed.GetId(), s.Status != nil, s.Status.GetId())
	}
	for _, c := range pod.Containers {
		check(pleg.ContainerRef{ID: c.ID}, c.State, c.Listed.GetId(), c.Status != nil, c.Status.GetId())
	}
}

func (w *watch) story(id string) []pleg.EventType {
	w.mu.Lock()
	defer w.mu.Unlock()
	var story []pleg.EventType
	for _, event := range w.events[id] {
		story = append(story, event.Type)
	}
	return story
}

func (w *watch) lastEvent(t *testing.T, id string) pleg.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	require.NotEmpty(t, w.events[id])
	return w.events[id][len(w.events[id])-1]
}

// requireStory checks that a container has had the given number of events from
// the sequence started, died, removed, and no others.
func (w *watch) requireStory(t *testing.T, id string, length int) {
	t.Helper()
	require.Equal(t, []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied, pleg.ContainerRemoved}[:length], w.story(id))
}

const started, died, removed = 1, 2, 3
