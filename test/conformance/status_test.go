package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// A pod's status is grouped and ordered as the kubelet's is.

func TestOrderAndActiveContainers(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, oldApp, oldSibling := n.addPod()
		first := pod.Sandbox()
		first.Stop()
		// The higher attempt comes first, although the clock makes it the older.
		n.StepClock(-time.Hour)
		second := pod.AddSandbox()
		n.StepClock(2 * time.Hour)
		finished := pod.RunContainer(fake.ContainerSpec{Name: "init"})
		finished.Exit(0)
		app := oldApp.Restart()
		n.settle()

		type row struct {
			id, name, sandbox string
			state             pleg.State
			active            bool
		}
		status := n.fresh(pod.UID())
		var got []row
		for _, c := range status.Containers {
			got = append(got, row{c.ID, c.Name, c.SandboxID, c.State, c.Active})
			assert.Equal(t, c.ID, c.Listed.GetId())
			assert.True(t, proto.Equal(n.Container(c.ID).Status(), c.Status))
		}
		assert.Equal(t, []row{
			{app.ID(), "app", second.ID(), pleg.StateRunning, true},
			{finished.ID(), "init", second.ID(), pleg.StateExited, true},
			{oldSibling.ID(), "app-2", first.ID(), pleg.StateExited, false},
			{oldApp.ID(), "app", first.ID(), pleg.StateExited, false},
		}, got)
		require.Len(t, status.Sandboxes, 2)
		assert.Equal(t, second.ID(), status.Sandboxes[0].ID)
		assert.Equal(t, []string{second.Status().GetNetwork().GetIp()}, status.IPs)

		second.Die()
		for _, c := range n.fresh(pod.UID()).Containers {
			assert.False(t, c.Active, "no sandbox is ready")
		}
	})
}

func TestPodIPs(t *testing.T) {
	type ips struct {
		spec fake.PodSpec
		want []string
	}
	onBothForEach(t, map[string]ips{
		"one":            {fake.PodSpec{IPs: []string{"10.0.0.7"}}, []string{"10.0.0.7"}},
		"dual stack":     {fake.PodSpec{IPs: []string{"fd00::7", "10.0.0.7"}}, []string{"fd00::7", "10.0.0.7"}},
		"host network":   {fake.PodSpec{HostNetwork: true}, nil},
		"one unparsable": {fake.PodSpec{IPs: []string{"10.0.0.7", "bogus"}}, nil},
	}, func(t *testing.T, n *node, c ips) {
		pod := n.AddPod(c.spec)
		n.settle()
		assert.Equal(t, c.want, append([]string(nil), n.fresh(pod.UID()).IPs...))
	})
}

func TestAnOlderReadySandboxLendsNoIP(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{})
		pod.AddSandbox().Stop()
		n.settle()
		assert.Empty(t, n.fresh(pod.UID()).IPs)
	})
}

func TestUnlabelledContainersFormOnePod(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(2, 1)
		stray := pods[0].RunContainer(fake.ContainerSpec{Unlabelled: true})
		pods[1].RunContainer(fake.ContainerSpec{Unlabelled: true})
		n.settle()
		assert.Len(t, n.fresh(pods[0].UID()).Containers, 1)
		assert.Len(t, n.cached("").Containers, 2)

		stray.Exit(1)
		require.Equal(t, types{died}, n.after(n.prompt()).inPod("").of(stray))
		assert.Equal(t, pleg.StateExited, n.in(n.readNow("", n.nextList()).status, stray).State)
		n.requireConverged()
	})
}

func TestListIsOrderedByUID(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		for _, uid := range []string{"c", "a", "d", "b"} {
			n.AddPod(fake.PodSpec{UID: uid})
		}
		n.settle()
		var uids []string
		for _, status := range n.gen.Cache().List() {
			uids = append(uids, status.UID)
		}
		assert.Equal(t, []string{"a", "b", "c", "d"}, uids)
	})
}

func TestAStatusNeverChangesOnceHandedOut(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		status := n.fresh(pod.UID())
		before, listedAt := states(status), status.ListedAt

		app.Restart()
		n.pass(n.nextList())
		pod.Remove()
		n.pass(n.nextList())
		assert.Equal(t, before, states(status))
		assert.Equal(t, listedAt, status.ListedAt)
	})
}

func TestLateOOMReasonGetsAPodSync(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, oom, killed := n.addPod()
		n.settle()
		oom.Exit(137)
		n.until(n.prompt(), "the exit", func() bool { return n.events.count() > 0 })
		require.Equal(t, "Error", n.events.take()[0].Status.GetReason())

		oom.SetReason("OOMKilled")
		require.Equal(t, types{podSync}, n.after(10*time.Second).types())
		assert.Equal(t, "OOMKilled", n.in(n.cached(pod.UID()), oom).Status.GetReason())

		// A plain kill is looked at again a few times, and brings no PodSync.
		calls := n.Count(fake.Match{ID: killed.ID()})
		killed.Exit(137)
		assert.Equal(t, types{died}, n.after(10*time.Minute).types())
		assert.LessOrEqual(t, calls().Total, 10)
	})
}
