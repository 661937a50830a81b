package containerd

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
	"github.com/plegkit/plegkit/test/realnode"
)

// mode chooses a generator.
type mode string

const (
	relistMode  mode = "relist"
	eventedMode mode = "evented"
)

// inBothModes runs a test with each generator, on a node of its own.
func inBothModes(t *testing.T, options realnode.Options, test func(*testing.T, mode, *realnode.Node)) {
	t.Parallel()
	for _, mode := range []mode{relistMode, eventedMode} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, mode, realnode.ForTest(t, options))
		})
	}
}

// onEachRelease runs a test with the options for each release of containerd that has a stream.
func onEachRelease(t *testing.T, test func(*testing.T, realnode.Options)) {
	t.Parallel()
	for _, release := range []release{release24, release23, release17} {
		t.Run(release.name, func(t *testing.T) { test(t, release.real) })
	}
}

// watcher is a running generator and all the events that it has sent.
type watcher struct {
	pleg.Generator
	t    *testing.T
	mode mode

	mu     sync.Mutex
	events []pleg.Event
}

// watch starts a watcher, and waits until it is healthy.
func watch(t *testing.T, mode mode, endpoint string, options pleg.Options) *watcher {
	t.Helper()
	w := startWatcher(t, mode, endpoint, options)
	w.awaitState(pleg.HealthHealthy)
	return w
}

func startWatcher(t *testing.T, mode mode, endpoint string, options pleg.Options) *watcher {
	t.Helper()
	client, err := cri.Dial(endpoint)
	require.NoError(t, err)
	w := &watcher{t: t, mode: mode}
	if mode == eventedMode {
		w.Generator, err = evented.New(client, options)
	} else {
		w.Generator, err = relist.New(client, options)
	}
	require.NoError(t, err)

	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.Verbosity(4)))
	ctx, stop := context.WithCancel(klog.NewContext(t.Context(), logger))
	events := w.Subscribe(ctx)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(ctx)) })
	running.Go(func() {
		for event := range events {
			w.record(event)
		}
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
		assert.NoError(t, client.Close())
	})
	return w
}

func (w *watcher) record(event pleg.Event) {
	// The cache must be at least as far on as the event. A container that is
	// missing there has gone further still.
	cached, _ := w.Cache().Get(event.Pod.UID)
	for _, container := range cached.Containers {
		if container.ID == event.Container.ID {
			assert.Contains(w.t, map[pleg.EventType][]pleg.State{
				pleg.ContainerStarted: {pleg.StateRunning, pleg.StateExited},
				pleg.ContainerDied:    {pleg.StateExited},
			}[event.Type], container.State, "the cache at %s of %s", event.Type, container.Name)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

func (w *watcher) seen() []pleg.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events)
}

// await waits for an event of a container or sandbox.
func (w *watcher) await(kind pleg.EventType, id string) (event pleg.Event) {
	w.t.Helper()
	require.Eventually(w.t, func() bool {
		events := w.seen()
		i := slices.IndexFunc(events, func(e pleg.Event) bool { return e.Type == kind && e.Container.ID == id })
		if i >= 0 {
			event = events[i]
		}
		return i >= 0
	}, patience, tick, "no %s for %s", kind, id)
	return event
}

func (w *watcher) awaitAll(kind pleg.EventType, ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		w.await(kind, id)
	}
}

func (w *watcher) awaitExit(id string, code int32) pleg.Event {
	w.t.Helper()
	event := w.await(pleg.ContainerDied, id)
	assert.Equal(w.t, exited, event.Status.GetState())
	assert.Equal(w.t, code, event.Status.GetExitCode())
	return event
}

func (w *watcher) awaitReport(check func(*assert.CollectT, pleg.Report)) {
	w.t.Helper()
	require.EventuallyWithT(w.t, func(c *assert.CollectT) { check(c, w.Health()) }, patience, tick)
}

func (w *watcher) awaitState(state pleg.HealthState) {
	w.t.Helper()
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
		assert.Equal(c, state, report.State, "problems: %v", report.Problems)
	})
}

// awaitProblem waits for a problem that names this container, or none if the id
// is empty.
func (w *watcher) awaitProblem(reason pleg.Reason, id string) (problem pleg.Problem) {
	w.t.Helper()
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
		i := slices.IndexFunc(report.Problems, func(p pleg.Problem) bool { return p.Reason == reason && p.Container.ID == id })
		require.GreaterOrEqual(c, i, 0, "no %s of %q among %v", reason, id, report.Problems)
		problem = report.Problems[i]
	})
	return problem
}

// awaitStream waits until an evented generator's stream is in this state.
func (w *watcher) awaitStream(state pleg.StreamState) {
	w.t.Helper()
	if w.mode == relistMode {
		state = pleg.StreamOff
	}
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) { assert.Equal(c, state, report.Stream.State) })
}

func (w *watcher) assertHealthy() {
	w.t.Helper()
	healthy, err := w.Healthy()
	assert.True(w.t, healthy, "%v", err)
}

// fresh returns a pod's status as of now.
func (w *watcher) fresh(uid string) *pleg.PodStatus {
	w.t.Helper()
	status, err := w.Cache().GetNewerThan(patient(w.t), uid, time.Now())
	require.NoError(w.t, err)
	return status
}

// history is the events of each container and sandbox, by id. A PodSync stands
// under its pod's UID.
type history map[string][]pleg.EventType

var (
	started   = []pleg.EventType{pleg.ContainerStarted}
	died      = []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied}
	wholeLife = []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied, pleg.ContainerRemoved}
)

// finalHistory waits for another list of the node, and so for any event that a
// generator might make up from it, and returns all that was sent.
func (w *watcher) finalHistory() history {
	w.t.Helper()
	now := time.Now()
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
		assert.True(c, report.Lists.LastGood.After(now))
		assert.Zero(c, report.Inspections.Backlog+report.Inspections.InFlight)
		if recent := report.Events.Recent; len(recent) > 0 {
			last := recent[len(recent)-1]
			assert.True(c, slices.ContainsFunc(w.seen(), func(e pleg.Event) bool {
				return e.Type == last.Type && e.Container == last.Container && e.Time.Equal(last.Time)
			}), "the last event is still on its way")
		}
	})
	all := history{}
	for _, event := range w.seen() {
		key := event.Container.ID
		if event.Type == pleg.PodSync {
			key = event.Pod.UID
		}
		all[key] = append(all[key], event.Type)
	}
	return all
}
