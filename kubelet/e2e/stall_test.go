package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

// The stories here are told twice: once untimed, on every change, and once with
// their limits, in long_test.go.

const (
	recoveredEvent = "PLEGRecovered"
	// afterCut is how soon into a held resize the node must work again.
	afterCut = 15 * time.Second
	// afterRelease covers the guard's head start for waiting calls, and its retry.
	afterRelease = 10 * time.Second
)

// named is the goals that events on a pod and on the node name the pod's
// container "app", the call and the reason.
func (c *testCluster) named(pod string, call pleg.Call, reason pleg.Reason, limit time.Duration) []goal {
	event, words := "PLEG"+string(reason), []string{"default/" + pod, "container app", string(call), string(reason)}
	return []goal{
		{"the event on the pod", limit, c.hasEvent("Pod", pod, v1.EventTypeWarning, event, words...)},
		{"the event on the node", limit, c.hasEvent("Node", nodeName, v1.EventTypeWarning, event, words...)},
	}
}

func (c *testCluster) awaitAllClear(pod string) {
	c.t.Helper()
	c.eventually("the pod's all-clear", c.hasEvent("Pod", pod, v1.EventTypeNormal, recoveredEvent))
	c.eventually("the node's all-clear", c.hasEvent("Node", nodeName, v1.EventTypeNormal, recoveredEvent))
}

func (c *testCluster) wedge(pod string) *realnode.Wedge {
	wedge, err := c.node.WedgeUpdates(c.appID(pod))
	require.NoError(c.t, err)
	return wedge
}

// heldResize is a resize of the pod "culprit" that waits in "runc update".
type heldResize struct {
	*testCluster
	wedge *realnode.Wedge
	began time.Time
}

func (c *testCluster) holdAResize() heldResize {
	c.run(resizablePod(), "culprit", "bystander", "leaver", "neighbour")
	held := heldResize{testCluster: c, wedge: c.wedge("culprit"), began: time.Now()}
	c.resize("culprit", 50)
	require.NoError(c.t, held.wedge.Reached(c.t.Context()))
	return held
}

func (h heldResize) checkTheNodeWorks() {
	h.crash("bystander")
	h.create("new", plainPod())
	h.delete("leaver")
	h.resize("neighbour", 50)
	h.await(h.began, append(h.named("culprit", pleg.CallUpdateContainerResources, pleg.ReasonUpdateCut, afterCut),
		goal{"the bystander's restart", afterCut, h.restarted("bystander")},
		goal{"the new pod", afterCut, h.runs("new")},
		goal{"the deletion", afterCut, h.gone("leaver")},
		goal{"another container's resize", afterCut, h.resized("neighbour", 50)},
	)...)
	h.eventually("the cut to be counted", h.serves("/metrics", `(?m)^plegkit_update_cuts_total [1-9]`))
	h.eventually("the cut to be shown", h.serves("/debug/pleg", string(pleg.ReasonUpdateCut), h.appID("culprit")))
	assert.NoError(h.t, h.Ready(h.t.Context()))
}

func (h heldResize) release() {
	require.EqualValues(h.t, 10, h.app(h.t, "culprit").Resources.Requests.Cpu().MilliValue(), "the hold must have lasted")
	require.NoError(h.t, h.wedge.Release())
	h.await(time.Now(), goal{"the released resize", afterRelease, h.resized("culprit", 50)})
	h.awaitAllClear("culprit")
}

func TestAHeldResizeStopsNoOtherPod(t *testing.T) {
	t.Parallel()
	eachMode(t, setup{}, func(_ *testing.T, c *testCluster) {
		held := c.holdAResize()
		held.checkTheNodeWorks()
		c.checkDebugPageIsPrivate()
		held.release()
	})
}

// witnessedPod has a second container, which tells of its SIGTERM.
func witnessedPod() v1.PodSpec {
	spec := resizablePod()
	spec.Containers = append(spec.Containers, witness())
	spec.TerminationGracePeriodSeconds = ptr.To(int64(5))
	return spec
}

// deleteWhileStuck deletes a pod whose worker already waits for a status.
func (c *testCluster) deleteWhileStuck(pod string) {
	c.touch(pod)
	// Nothing shows that a worker waits. If it is late, the test is only easier.
	time.Sleep(2 * time.Second)
	deleted := time.Now()
	c.delete(pod)
	c.await(deleted, goal{"SIGTERM for the other container", 15 * time.Second, c.gotSIGTERM(pod)})
}

// heldStatus has the proxy hold the status of one container in each of two pods.
// One pod is deleted meanwhile, and the other recovers.
func heldStatus(t *testing.T, c *testCluster) {
	c.run(witnessedPod(), "culprit", "leaver")
	release := c.proxy.HoldStatus(c.appID("culprit"))
	began := time.Now()
	c.crash("culprit")
	c.await(began, c.named("culprit", pleg.CallContainerStatus, pleg.ReasonStatusStuck, 10*time.Second)...)

	leaver := c.appID("leaver")
	releaseLeaver := c.proxy.HoldStatus(leaver)
	// Unlike a crash, this must lead to no further start.
	require.NoError(t, c.node.KillContainer(t.Context(), leaver))
	c.eventually("the leaver to be stuck", c.serves("/debug/pleg", leaver))
	c.deleteWhileStuck("leaver")
	assert.Equal(t, 1, c.starts(t)["culprit.app"], "a stuck pod must not be synced on a guess")

	release()
	releaseLeaver()
	c.eventually("the culprit's restart", c.restarted("culprit"))
	c.eventually("the leaver to go", c.gone("leaver"))
	c.awaitAllClear("culprit")
}

func TestAPodWithAHeldStatusIsNamedAndCanBeStopped(t *testing.T) {
	t.Parallel()
	eachMode(t, setup{proxied: true}, heldStatus)
}

// anotherClientsStall has the test itself take a container's lock, where the guard
// cannot end the stall. It calls meanwhile before it lets go.
func (c *testCluster) anotherClientsStall(meanwhile func(began time.Time)) {
	c.run(witnessedPod(), "culprit", "leaver")
	// In a stall, a pod is signalled only if a list has come since its last sync.
	const relists = "kubelet_pleg_relist_duration_seconds_count"
	before := c.metric(c.t, relists)
	c.eventually("two more lists", func(t *assert.CollectT) { assert.GreaterOrEqual(t, c.metric(t, relists), before+2) })
	id, began := c.appID("culprit"), time.Now()
	release, err := c.node.HoldUpdate(c.t.Context(), id)
	require.NoError(c.t, err)
	c.await(began, c.named("culprit", pleg.CallListContainers, pleg.ReasonListBlocked, 10*time.Second)...)
	c.await(time.Now(), goal{"/metrics", 5 * time.Second, c.serves("/metrics", `(?m)^plegkit_stuck_containers 1`)})
	c.deleteWhileStuck("leaver")
	meanwhile(began)

	require.NoError(c.t, release())
	c.eventually("the leaver to go", c.gone("leaver"))
	c.awaitAllClear("culprit")
}

func TestAnotherClientsStallIsNamedAndMetricsAnswer(t *testing.T) {
	t.Parallel()
	eachMode(t, setup{}, func(_ *testing.T, c *testCluster) { c.anotherClientsStall(func(time.Time) {}) })
}
