// Package rig sets the kubelet's PLEG and the adapter up on one in-process
// runtime, for tests that run in a testing/synctest bubble.
package rig

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// Modes are those in which there is an adapter.
func Modes() []adapter.Mode { return []adapter.Mode{adapter.ModeRelist, adapter.ModeEvented} }

// EachMode runs test in a bubble, once for each mode.
func EachMode(t *testing.T, test func(t *testing.T, mode adapter.Mode)) {
	t.Helper()
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) { test(t, adapter.Mode(mode)) })
}

// Stock returns the kubelet's PLEG on runtime, not started. Its runtime manager
// keeps its state in dir.
func Stock(t *testing.T, runtime pleg.Runtime, dir string) *stock.Stack {
	t.Helper()
	stack, err := stock.New(fakenode.Quiet(t), service{runtime: runtime, ctx: t.Context()}, stock.Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stack.Close()) })
	return stack
}

// Start returns a running adapter that has done all it can without time passing.
func Start(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, opts adapter.Options) *adapter.Adapter {
	t.Helper()
	ours, err := adapter.New(runtime, converter, opts)
	require.NoError(t, err)
	ours.Start(fakenode.Quiet(t))
	synctest.Wait()
	return ours
}

// Events reads a PLEG's channel, as the kubelet's sync loop does.
type Events struct {
	mu   sync.Mutex
	seen []kubepleg.PodLifecycleEvent
}

// Watcher is the half of a PLEG that sends events.
type Watcher interface {
	Watch() chan *kubepleg.PodLifecycleEvent
}

// Record reads the events of generator until the test ends.
func Record(t *testing.T, generator Watcher) *Events {
	events, ctx := &Events{}, t.Context()
	go func() {
		for {
			select {
			case event := <-generator.Watch():
				events.mu.Lock()
				events.seen = append(events.seen, *event)
				events.mu.Unlock()
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

// Take lets the bubble settle, and returns the events since the last Take.
func (e *Events) Take() []kubepleg.PodLifecycleEvent {
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	seen := e.seen
	e.seen = nil
	return seen
}
