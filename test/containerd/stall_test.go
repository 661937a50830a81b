package containerd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

func TestHeldStatusStallsNoOtherContainer(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		proxy := node.ProxyForTest(t)
		w := watch(t, mode, proxy.Endpoint(), pleg.Options{})
		stuckPod := runPod(t, node.Pods, "stuck")
		stuck, sibling := runExitable(t, node, stuckPod, "held"), runExitable(t, node, stuckPod, "sibling")
		w.awaitAll(pleg.ContainerStarted, stuck.ID, sibling.ID)

		release := proxy.HoldStatus(stuck.ID)
		require.NoError(t, stuck.Exit(patient(t), 9))
		problem := w.awaitProblem(pleg.ReasonStatusStuck, stuck.ID)
		assert.Equal(t, "stuck", problem.Pod.Name)
		assert.Equal(t, "held", problem.Container.Name)
		assert.Equal(t, pleg.CallContainerStatus, problem.Call)

		otherPod := runPod(t, node.Pods, "other")
		other := runExitable(t, node, otherPod, "app")
		w.await(pleg.ContainerStarted, other.ID)
		require.NoError(t, other.Exit(patient(t), 7))
		w.awaitExit(other.ID, 7)
		assert.Len(t, w.fresh(otherPod.UID).Containers, 1)
		require.NoError(t, sibling.Exit(patient(t), 8))
		w.awaitExit(sibling.ID, 8)

		best, err := w.Cache().GetNewerThan(patient(t), stuckPod.UID, time.Now())
		var named *pleg.InspectError
		require.ErrorAs(t, err, &named)
		assert.ErrorIs(t, err, pleg.ErrStuck)
		assert.Equal(t, stuck.ID, named.Container.ID)
		assert.Len(t, best.Containers, 2)
		assert.Equal(t, pleg.HealthDegraded, w.Health().State)
		w.assertHealthy()
		assert.Equal(t, 1, proxy.Waiting(), "calls do not pile up on a stuck container")
		for _, event := range w.seen() {
			assert.False(t, event.Container.ID == stuck.ID && event.Type != pleg.ContainerStarted, "%s came before its status", event.Type)
		}

		release()
		w.awaitExit(stuck.ID, 9)
		w.awaitState(pleg.HealthHealthy)
		got := w.finalHistory()
		delete(got, stuckPod.UID) // Recovery may add a PodSync.
		assert.Equal(t, history{stuckPod.SandboxID: started, stuck.ID: died, sibling.ID: died, otherPod.SandboxID: started, other.ID: died}, got)
	})
}

func TestHeldRuncUpdateIsSweptAround(t *testing.T) { onEachRelease(t, heldRuncUpdateIsSweptAround) }

func heldRuncUpdateIsSweptAround(t *testing.T, options realnode.Options) {
	inBothModes(t, options, func(t *testing.T, mode mode, node *realnode.Node) {
		w := watch(t, mode, node.Endpoint(), pleg.Options{})
		stuckPod, otherPod := runPod(t, node.Pods, "resized"), runPod(t, node.Pods, "other")
		stuck := runContainer(t, node.Pods, stuckPod, "held")
		first, second := runExitable(t, node, otherPod, "first"), runExitable(t, node, otherPod, "second")
		w.awaitAll(pleg.ContainerStarted, stuck, first.ID, second.ID)

		release, err := node.HoldUpdate(patient(t), stuck)
		require.NoError(t, err)
		require.NoError(t, first.Exit(patient(t), 7))
		w.awaitExit(first.ID, 7)

		problem := w.awaitProblem(pleg.ReasonListBlocked, stuck)
		assert.Equal(t, pleg.CallListContainers, problem.Call)
		assert.Equal(t, "resized", problem.Pod.Name)
		assert.Equal(t, "held", problem.Container.Name)
		w.assertHealthy()

		// This one exits after a sweep has already met the culprit.
		require.NoError(t, second.Exit(patient(t), 8))
		w.awaitExit(second.ID, 8)
		assert.Len(t, w.Cache().List(), 2)

		require.NoError(t, release())
		w.awaitState(pleg.HealthHealthy)
		assert.Equal(t, pleg.StateRunning, w.fresh(stuckPod.UID).Containers[0].State)
		later := runContainer(t, node.Pods, otherPod, "later")
		w.await(pleg.ContainerStarted, later)
		got := w.finalHistory()
		assert.Equal(t, []pleg.EventType{pleg.PodSync}, got[stuckPod.UID], "recovery wakes the stuck pod")
		delete(got, stuckPod.UID)
		assert.Equal(t, history{
			stuckPod.SandboxID: started, stuck: started,
			otherPod.SandboxID: started, first.ID: died, second.ID: died, later: started,
		}, got)
	})
}

// The same flood hangs containerd when its stream is not read: see
// unreadStreamHangsTheRuntime.
func TestSubscriberThatNeverReadsLeavesContainerdWorking(t *testing.T) {
	t.Parallel()
	node := realnode.ForTest(t, realnode.Options{})
	w := watch(t, eventedMode, node.Endpoint(), pleg.Options{SubscriberBuffer: 4})
	w.Subscribe(t.Context())
	w.awaitStream(pleg.StreamConnected)

	// These events fill the subscriber's buffer before the flood begins.
	pod := runPod(t, node.Pods, "web")
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		w.await(pleg.ContainerStarted, runContainer(t, node.Pods, pod, name))
	}
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) { assert.NotZero(c, report.Events.Folded) })
	for round := range floodRounds {
		require.NoError(t, floodOnce(patient(t), node.Pods, pod), "round %d", round)
	}

	later := runPod(t, node.Pods, "later")
	app := runContainer(t, node.Pods, later, "app")
	w.await(pleg.ContainerStarted, app)
	require.NoError(t, node.RemovePod(patient(t), later))
	w.awaitAll(pleg.ContainerRemoved, app, later.SandboxID)
	w.awaitState(pleg.HealthHealthy)
	stream := w.Health().Stream
	assert.Equal(t, pleg.StreamConnected, stream.State)
	assert.EqualValues(t, 1, stream.Connections, "the stream stayed open throughout")
}
