package conformance

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 8: do no harm to the runtime.

func TestUnchangedNodeCostsOnlyLists(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(10, 2)
		n.settle()
		inspections, lists := n.Count(statusCalls), n.Count(sandboxLists)
		assert.Empty(t, n.after(5*time.Minute))
		assert.Zero(t, inspections().Total)
		assert.LessOrEqual(t, lists().Total, 300)
	})
}

func TestChangeInspectsItsOwnPodSideBySide(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(10, 2)
		pod, app, sibling := n.addPod()
		n.settle()
		n.spy.takeAsked()
		calls := n.Count(statusCalls)
		n.inject(statusCalls, fake.Fault{Delay: 50 * time.Millisecond})

		app.Exit(1)
		n.pass(n.prompt())
		assert.ElementsMatch(t, []string{pod.Sandbox().ID(), app.ID(), sibling.ID()}, n.spy.takeAsked())
		if n.evented {
			assert.Equal(t, 2, calls().Peak, "the announced container first, then the rest")
		} else {
			assert.Equal(t, 3, calls().Peak)
		}
	})
}

func TestAnAnnouncedExitWaitsForNoSibling(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		_, app, sibling := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: sibling.ID()}, hang)

		app.Exit(1)
		assert.Equal(t, types{died}, n.after(slack).of(app))
		n.pass(inspectTimeout)
		assert.Equal(t, sibling.ID(), n.problem(pleg.ReasonStatusStuck).Container.ID)
	})
}

func TestWindowBoundsCallsInFlight(t *testing.T) {
	onBothForEach(t, map[string]int{"default": 0, "one": 1, "five": 5}, func(t *testing.T, n *node, option int) {
		n.AddPods(40, 2)
		calls := n.Count(statusCalls)
		n.inject(statusCalls, fake.Fault{Delay: 20 * time.Millisecond})
		n.settleWith(pleg.Options{Window: option})
		assert.Equal(t, cmp.Or(option, window), calls().Peak)
	})
}

func TestBurstOf250PodsIsInspectedSideBySide(t *testing.T) {
	const serial = 750 * 20 * time.Millisecond
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(250, 2)
		n.inject(statusCalls, fake.Fault{Delay: 20 * time.Millisecond})
		n.start(pleg.Options{})
		assert.Len(t, n.after(serial/10), 750)
	})
}

func TestListsNeverStack(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(5, 1)
		n.settle()
		lists := n.Count(containerList)
		n.inject(containerList, hang)
		for i := range 300 {
			n.gen.RequestRelist(pods[i%len(pods)].UID())
			n.pass(time.Second)
		}
		assert.Equal(t, 1, lists().Peak)
		assert.Equal(t, 3, lists().Total, "each is cancelled after CallTimeout")
	})
}

// containerd stops every subscriber, and then itself, for one that does not read.
func TestStreamIsDrainedWhateverElseIsStuck(t *testing.T) {
	const pods, eventsPerPod = 200, 6
	onContainerd(t, func(t *testing.T, n *node) {
		n.settleWith(pleg.Options{SubscriberBuffer: 1})
		n.subscribe()
		n.inject(fake.Match{}, hang)
		neighbour, err := n.GetContainerEvents(t.Context())
		require.NoError(t, err)

		n.AddPods(pods, 2)
		begin := time.Now()
		for range pods * eventsPerPod {
			_, err := neighbour.Recv()
			require.NoError(t, err)
		}
		assert.Zero(t, time.Since(begin))
	})
}
