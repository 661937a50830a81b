package driver

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/pleg"
)

func start(t *testing.T, runtime *fake.Runtime) pleg.Generator {
	t.Helper()
	generator, err := New(runtime, runtime, pleg.Options{})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- generator.Run(klog.NewContext(t.Context(), klog.Logger{})) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	synctest.Wait()
	return generator
}

func TestAnObserverMayCallTheGeneratorAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		generator := start(t, runtime)
		ctx, cancel := context.WithCancel(t.Context())
		states := make(chan pleg.HealthState, 100)
		generator.Observe(ctx, pleg.Observer{ListDone: func(pleg.ListTiming) { states <- generator.Health().State }})

		assert.Equal(t, pleg.HealthHealthy, <-states)
		cancel()
		time.Sleep(time.Minute)
		assert.Empty(t, states)
	})
}

func TestAnObserverThatBlocksTurnsTheGeneratorUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		generator := start(t, fake.New(fake.Options{}))
		generator.Observe(t.Context(), pleg.Observer{ListDone: func(pleg.ListTiming) { <-t.Context().Done() }})

		time.Sleep(4 * time.Minute)

		healthy, err := generator.Healthy()
		assert.False(t, healthy)
		assert.ErrorContains(t, err, "pleg was last seen active")
	})
}

func TestTheWindowNarrowsWhenOnlyContainerStatusIsSaturated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus}}, fake.Fault{Delay: time.Second, Queue: true})
		runtime.AddPods(200, 1)
		generator := start(t, runtime)

		time.Sleep(20 * time.Second)
		assert.Equal(t, 8, generator.Health().Inspections.Window)

		time.Sleep(230 * time.Second)
		calls := runtime.Calls(pleg.CallContainerStatus)
		assert.Equal(t, 200, calls.Total)
		assert.Less(t, calls.Peak, 3*32)
		assert.Equal(t, pleg.HealthHealthy, generator.Health().State)
	})
}

func TestAQueueDeeperThanCallTimeoutDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perCall, calls = 5 * time.Second, 300
		runtime := fake.New(fake.Options{})
		statuses := fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}}
		runtime.Inject(statuses, fake.Fault{Delay: perCall, Queue: true})
		sent := runtime.Count(statuses)
		runtime.AddPods(calls/3, 2)
		generator := start(t, runtime)

		time.Sleep(3 * calls * perCall)

		assert.Equal(t, pleg.HealthHealthy, generator.Health().State)
		assert.Less(t, sent().Total, calls*5/2)
	})
}

func TestTheMailboxCoalescesAndIsBounded(t *testing.T) {
	box, now := newMailbox(), time.Now()
	box.request(engine.Request{PodUID: "p", ReaderWaits: true, NewerThan: now})
	box.request(engine.Request{PodUID: "p", Reinspect: true})
	box.request(engine.Request{PodUID: "p", ReaderWaits: true, NewerThan: now.Add(-time.Second)})
	for i := range 2 * maxSignals {
		box.signal(signals.Signal{ContainerID: strconv.Itoa(i), Kinds: signals.Created})
	}
	box.signal(signals.Signal{ContainerID: "0", PodUID: "p", Kinds: signals.Started})

	inputs := box.take()

	assert.Equal(t, []engine.Request{{PodUID: "p", Reinspect: true, ReaderWaits: true, NewerThan: now}}, inputs.Requests)
	assert.Len(t, inputs.News.Signals, maxSignals)
	assert.Equal(t, signals.Signal{ContainerID: "0", PodUID: "p", Kinds: signals.Created | signals.Started}, inputs.News.Signals[0])
	assert.True(t, inputs.News.Overflowed)
	assert.Equal(t, &engine.Inputs{}, box.take())
}
