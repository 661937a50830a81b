package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Targeted relists. The period is long and the stream silent, so that only a request can find a change.

func (n *node) settleOnRequestsAlone() {
	n.t.Helper()
	n.InjectStream(fake.StreamFault{Drop: 1})
	n.settleWith(pleg.Options{Period: time.Hour, HealthThreshold: 24 * time.Hour})
}

func TestRequestRelistListsOnePod(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		_, other, _ := n.addPod()
		n.settleOnRequestsAlone()
		lists := n.Count(containerList)
		app.Exit(1)
		other.Exit(1)

		n.gen.RequestRelist(pod.UID())
		got := n.after(slack)
		assert.Equal(t, types{died}, got.of(app))
		assert.Len(t, got, 1)
		assert.Equal(t, fake.Counts{Total: 1, Filtered: 1, Peak: 1}, lists())

		inspections := n.Count(statusCalls)
		n.gen.RequestRelist(pod.UID())
		assert.Empty(t, n.after(slack))
		assert.Zero(t, inspections().Total, "the list showed no change")
	})
}

func TestRequestRelistFindsNewAndRemovedPods(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.addPod()
		n.settleOnRequestsAlone()
		pod, app, _ := n.addPod()
		n.gen.RequestRelist(pod.UID())
		assert.Equal(t, types{started}, n.after(slack).of(app))

		pod.Remove()
		n.gen.RequestRelist(pod.UID())
		assert.Equal(t, types{died, removed}, n.after(slack).of(app))
		n.requireConverged()
	})
}

func TestRequestReinspectEndsInAnEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settleOnRequestsAlone()

		app.Resize(&runtimeapi.LinuxContainerResources{CpuShares: 512})
		n.gen.RequestReinspect(pod.UID())
		got := n.after(slack)
		require.Equal(t, types{podSync}, got.types())
		assert.EqualValues(t, 512, n.in(got[0].Pod, app).Status.GetResources().GetLinux().GetCpuShares())

		app.Exit(0)
		n.gen.RequestReinspect(pod.UID())
		assert.Equal(t, types{died}, n.after(slack).types())
	})
}

func TestManyRequestsBecomeOneListAndNoneIsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		// The kubelet's queue holds 200.
		pods := n.AddPods(300, 1)
		n.settleOnRequestsAlone()
		lists := n.Count(containerList)
		n.inject(containerList, fake.Fault{Delay: 10 * time.Millisecond})
		// The rest arrive while the first one's list is out. An idle generator would
		// start on as many as it had seen, which is up to Go's scheduler.
		n.gen.RequestReinspect(pods[0].UID())
		n.pass(time.Millisecond)
		for _, pod := range pods[1:] {
			n.gen.RequestReinspect(pod.UID())
		}
		got := n.after(time.Second)
		for _, pod := range pods {
			require.Equal(t, types{podSync}, got.inPod(pod.UID()).types())
		}
		assert.Equal(t, fake.Counts{Total: 2, Filtered: 1, Peak: 1}, lists())
	})
}

func TestRequestsThatJustMissTheNodesListGetListsOfTheirPods(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(20, 1)
		n.settleOnRequestsAlone()
		lists := n.Count(containerList)
		n.inject(containerList, fake.Fault{Delay: 10 * time.Millisecond})
		n.gen.RequestReinspect(pods[0].UID())
		n.pass(time.Millisecond)
		for _, pod := range pods[1:17] {
			n.gen.RequestReinspect(pod.UID())
		}
		n.pass(10 * time.Millisecond)
		for _, pod := range pods[17:] {
			n.gen.RequestReinspect(pod.UID())
		}
		got := n.after(time.Second)
		for _, pod := range pods {
			require.Equal(t, types{podSync}, got.inPod(pod.UID()).types())
		}
		assert.Equal(t, fake.Counts{Total: 1 + 1 + 3, Filtered: 1 + 3, Peak: 1}, lists())
	})
}

func TestRequestOutlivesAListThatIsOutOrFails(t *testing.T) {
	onBothForEach(t, map[string]fake.Fault{
		"is out": {Delay: time.Second, AnswerEarly: true, Times: 1},
		"fails":  {Delay: time.Second, Err: errBroken, Times: 2},
	}, func(t *testing.T, n *node, fault fake.Fault) {
		pod, app, _ := n.addPod()
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.settleWith(pleg.Options{Period: 20 * time.Second})
		n.inject(containerList, fault)
		n.gen.RequestRelist(pod.UID())
		n.pass(slack)

		app.Exit(1)
		n.gen.RequestReinspect(pod.UID())
		limit := time.Second + slack
		if fault.Err != nil {
			limit = 3 * maxBackoff
		}
		assert.Equal(t, types{died}, n.after(limit).of(app))
	})
}

func TestRequestsInALoopArePaced(t *testing.T) {
	const span = 10 * time.Second
	onBothForEach(t, map[string]func(*node, string){
		"reader":    func(n *node, uid string) { n.fresh(uid) },
		"relist":    func(n *node, uid string) { n.gen.RequestRelist(uid) },
		"reinspect": func(n *node, uid string) { n.gen.RequestReinspect(uid) },
	}, func(t *testing.T, n *node, request func(*node, string)) {
		pod, _, _ := n.addPod()
		n.settle()
		lists := n.Count(containerList)
		for end := time.Now().Add(span); time.Now().Before(end); n.pass(time.Millisecond) {
			request(n, pod.UID())
		}
		assert.Greater(t, lists().Total, int(span/pacedRead))
		assert.LessOrEqual(t, lists().Total, int(span/(20*time.Millisecond)))
	})
}

func TestRequestsDoNotStarveTheNodesList(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		busy, _, _ := n.addPod()
		_, app, _ := n.addPod()
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.settleWith(pleg.Options{MaxPeriod: period})
		n.inject(containerList, fake.Fault{Delay: 50 * time.Millisecond})
		app.Exit(1)
		n.until(period+slack, "the exit", func() bool {
			n.gen.RequestRelist(busy.UID())
			return n.events.count() > 0
		})
	})
}

func TestPodsListKeepsUnlabelledSandboxes(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{Unlabelled: true, Containers: []fake.ContainerSpec{{}}})
		n.settle()
		n.gen.RequestRelist(pod.UID())
		assert.Len(t, n.fresh(pod.UID()).Sandboxes, 1)
		assert.Empty(t, n.after(n.nextList()))

		// Nor may a list that cannot see the sandbox prove it fresh.
		n.InjectStream(fake.StreamFault{Drop: 1})
		pod.Sandbox().Die()
		got := n.readNow(pod.UID(), n.nextList())
		require.NoError(t, got.err)
		assert.Equal(t, n.truth(), states(got.status))
	})
}
