package conformance

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 9: nothing is left behind. The bubble itself fails a test that leaks a goroutine.

func TestStoppingReleasesEverything(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		calls := n.Count(fake.Match{})
		n.settle()
		stalled := n.subscribe()
		n.stick(pod, app.ID(), hang)
		n.inject(containerList, hang)
		readers := []<-chan reading{
			n.beginRead(n.gen.Cache().WaitNewerThan, pod.UID(), time.Hour),
			n.beginRead(n.gen.Cache().GetNewerThan, "absent", time.Hour),
		}
		n.pass(period)
		require.Equal(t, 2, calls().InFlight)

		n.stop()
		assert.Zero(t, calls().InFlight)
		assert.Zero(t, n.Calls(pleg.CallGetContainerEvents).InFlight)
		for _, reader := range readers {
			require.Len(t, reader, 1)
			got := <-reader
			require.ErrorIs(t, got.err, pleg.ErrStopped)
			assert.NotNil(t, got.status)
		}
		stalled.read()
		synctest.Wait()
		assert.True(t, stalled.isClosed())
		assert.True(t, n.events.isClosed())
		n.requireState(pleg.HealthStopped)
	})
}

func TestStoppingDoesNotWaitForCallsThatIgnoreTheirContext(t *testing.T) {
	onBothForEach(t, map[string]fake.Match{
		"statuses": statusCalls,
		"list":     containerList,
		"stream":   only(pleg.CallGetContainerEvents),
	}, func(t *testing.T, n *node, calls fake.Match) {
		n.addPod()
		n.inject(calls, fake.Fault{Hang: true, IgnoreContext: true})
		n.start(pleg.Options{})
		n.pass(period)
		n.stop()
		n.requireState(pleg.HealthStopped)
	})
}

func TestStoppedGeneratorIsSafeToUse(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		n.stop()
		calls := n.Count(fake.Match{})

		for range 1000 {
			n.gen.RequestRelist(pod.UID())
			n.gen.RequestReinspect(pod.UID())
		}
		n.gen.Observe(t.Context(), pleg.Observer{})
		late := n.subscribe()
		late.read()
		require.ErrorIs(t, n.readNow(pod.UID(), time.Minute).err, pleg.ErrStopped)
		n.pass(time.Minute)
		assert.True(t, late.isClosed())
		assert.Zero(t, calls().Total)
	})
}

func TestGeneratorIsSafeToUseBeforeRun(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		calls := n.Count(fake.Match{})
		var err error
		n.gen, err = n.newGenerator(n.watched, pleg.Options{})
		require.NoError(t, err)

		n.requireState(pleg.HealthStarting)
		assert.Equal(t, pod.UID(), n.cached(pod.UID()).UID)
		for i := range 1000 {
			n.gen.RequestReinspect(strconv.Itoa(i))
		}
		reader := n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), time.Hour)
		n.pass(time.Minute)
		require.Zero(t, calls().Total)

		go func() { assert.NoError(t, n.gen.Run(t.Context())) }()
		got := <-reader
		require.NoError(t, got.err)
		assert.Len(t, got.status.Containers, 2)
	})
}
