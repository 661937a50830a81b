package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// When the container list hangs, known containers are swept by id.

// blockList holds a container's lock, and returns once a list waits for it.
func (n *node) blockList(held *fake.Container) (release func()) {
	n.t.Helper()
	release = held.HoldLock()
	n.until(n.nextList(), "a blocked list", func() bool { return n.Calls(pleg.CallListContainers).InFlight > 0 })
	return release
}

func TestSweepReportsAnExitWithin10sAt250Pods(t *testing.T) {
	onContainerdForEach(t, map[string]time.Duration{
		"exit as the list blocks": 0,
		"exit during the sweep":   4 * time.Second,
		"exit between sweeps":     7 * time.Second,
		"exit minutes later":      130 * time.Second,
	}, func(t *testing.T, n *node, wait time.Duration) {
		pods := n.AddPods(250, 2)
		n.settle()
		// What a status call takes on a real containerd in this state.
		n.inject(statusCalls, fake.Fault{Delay: 2 * time.Millisecond})
		held := pods[125].Container("app")
		n.blockList(held)
		n.pass(wait)

		// Whatever the order of the sweep, some of these come after the held one.
		var exited []*fake.Container
		for i := 0; i < len(pods); i += 31 {
			exited = append(exited, pods[i].Container("app"))
			pods[i].Container("app").Exit(3)
		}
		got := n.after(10 * time.Second)
		for _, container := range exited {
			require.Equal(t, types{died}, got.of(container))
			assert.EqualValues(t, 3, got.about(container)[0].Status.GetExitCode())
		}
		assert.Equal(t, held.ID(), n.problem(pleg.ReasonListBlocked).Container.ID)
	})
}

func TestSweepIsGentle(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 2)
		finished := pods[0].Container("app")
		finished.Exit(0)
		n.settle()
		n.inject(statusCalls, fake.Fault{Delay: 2 * time.Millisecond})
		calls, callsToFinished := n.Count(only(pleg.CallContainerStatus)), n.Count(fake.Match{ID: finished.ID()})
		lift := n.inject(containerList, hang)

		assert.Empty(t, n.after(time.Minute))
		assert.Equal(t, 1, calls().Peak)
		assert.InDelta(t, 19*11, calls().Total, 19*2, "19 live containers every 5 s")
		assert.Zero(t, callsToFinished().Total)

		lift()
		n.pass(period)
		total := calls().Total
		n.pass(time.Minute)
		assert.Equal(t, total, calls().Total, "sweeps end with the blockage")
	})
}

func TestSweepGivesUpAfterThreeTimeouts(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		n.AddPods(50, 2)
		n.settle()
		calls := n.Count(only(pleg.CallContainerStatus))
		n.inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainers, pleg.CallContainerStatus}}, hang)
		n.until(n.nextList(), "a blocked list", func() bool { return n.Calls(pleg.CallListContainers).InFlight > 0 })
		n.pass(3*time.Second + 3*inspectTimeout + 4*time.Second)
		assert.Equal(t, 3, calls().Total)
	})
}

func TestNoSweepWhenTheSandboxListIsSlowToo(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(10, 2)
		n.settle()
		calls := n.Count(statusCalls)
		n.inject(sandboxLists, fake.Fault{Delay: 2 * time.Second})
		n.inject(containerList, fake.Fault{Delay: 20 * time.Second})
		n.pass(25 * time.Second)
		assert.Zero(t, calls().Total)
	})
}

func TestARuntimeThatStandsStillHasNoCulprit(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		n.AddPods(10, 2)
		n.settle()
		n.inject(containerList, hang)
		n.inject(statusCalls, hang)
		n.inject(only("Version"), hang)
		n.pass(n.nextList() + 15*time.Second)

		require.NotEmpty(t, n.problem(pleg.ReasonStatusStuck).Container.ID)
		assert.Zero(t, n.problem(pleg.ReasonListBlocked).Container)
	})
}
