package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Faults seen in the field, in status calls. Each test cites its report: k8s is
// github.com/kubernetes/kubernetes, the others are containerd/containerd and cri-o/cri-o.

// k8s#45419, k8s#94829: a dead NFS mount, or runc stuck in created.
func TestFieldOneStatusNeverReturns(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		others := n.AddPods(10, 2)
		n.settle()
		app.Hang()
		app.Exit(1)
		for _, other := range others {
			n.requireOnTime(other)
			n.pass(time.Minute)
		}
		n.requireNeverUnhealthy()
		problem := n.problem(pleg.ReasonStatusStuck)
		assert.Equal(t, pod.Ref(), problem.Pod)
		assert.Equal(t, pleg.ContainerRef{ID: app.ID(), Name: "app"}, problem.Container)
		assert.Greater(t, time.Since(problem.Since), 10*time.Minute)
	})
}

// A Windows pod with a 10 Mi limit never left created, and a new pod then took
// over 3 minutes to start.
func TestFieldPodNeverLeavesCreated(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		starved := n.AddPod(fake.PodSpec{Name: "starved"})
		n.inject(fake.Match{PodUID: starved.UID(), Calls: []pleg.Call{pleg.CallContainerStatus}},
			fake.Fault{Delay: 100 * time.Second, Err: status.Error(codes.DeadlineExceeded, "timed out")})
		container := starved.CreateContainer(fake.ContainerSpec{Name: "iis"})
		for range 5 {
			n.pass(55 * time.Second)
			pod, _, _ := n.addPod()
			require.Equal(t, types{started, started, started}, n.after(n.prompt()).inPod(pod.UID()).types())
		}
		got := n.readNow(starved.UID(), time.Minute)
		for _, part := range []string{"ContainerStatus", "iis", container.ID(), "default/starved"} {
			require.ErrorContains(t, got.err, part)
		}
		assert.Equal(t, pleg.StateCreated, n.in(got.status, container).State)
	})
}

// cri-o#3455.
func TestFieldUnchangedSiblingBlocks(t *testing.T) {
	onBothWith(t, fake.Options{Profile: fake.CRIO}, func(t *testing.T, n *node) {
		_, app, sibling := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: sibling.ID()}, fake.Fault{Delay: 10 * time.Minute, IgnoreContext: true})
		app.Exit(2)
		got := n.after(n.prompt() + inspectTimeout)
		require.Equal(t, types{died}, got.types())
		assert.EqualValues(t, 2, got[0].Status.GetExitCode())
	})
}

// cri-o#2584.
func TestFieldEveryContainerStatusHangs(t *testing.T) {
	onBothWith(t, fake.Options{Profile: fake.CRIO}, func(_ *testing.T, n *node) {
		pods := n.AddPods(10, 2)
		n.settle()
		lift := n.inject(only(pleg.CallContainerStatus), hang)
		for _, pod := range pods[:5] {
			pod.Container("app").Exit(1)
		}
		n.pass(threshold - 10*time.Second)
		n.requireState(pleg.HealthDegraded)
		n.pass(10*time.Second + n.prompt())
		n.requireState(pleg.HealthUnhealthy)
		n.problem(pleg.ReasonNoStatusAnswers)

		lift()
		n.pass(maxBackoff + slack)
		n.requireState(pleg.HealthHealthy)
		n.requireConverged()
	})
}

// cri-o#2584, the other side: a few pods on a dead mount are not a dead runtime.
func TestFieldTwoStuckPodsOnAQuietNode(t *testing.T) {
	onBothForEach(t, map[string]int{"alone": 0, "among others": 5}, func(_ *testing.T, n *node, others int) {
		stuck := n.AddPods(2, 2)
		n.AddPods(others, 2)
		n.settle()
		for _, pod := range stuck {
			n.inject(fake.Match{PodUID: pod.UID()}, hang)
			pod.Container("app").Exit(1)
		}
		n.pass(5 * threshold)
		n.requireState(pleg.HealthDegraded)
		n.requireNeverUnhealthy()
	})
}

// k8s#107749.
func TestFieldSandboxStatusBlocksBehindCNI(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		other, _, _ := n.addPod()
		n.settle()
		lift := n.inject(fake.Match{ID: pod.Sandbox().ID()}, hang)
		pod.Stop()
		got := n.after(n.prompt() + inspectTimeout)
		assert.Equal(t, types{died}, got.of(app))
		assert.Empty(t, got.of(pod.Sandbox()))

		n.pass(threshold)
		n.requireOnTime(other)
		n.requireBlames(n.readNow(pod.UID(), slack).err, pod, pod.Sandbox())
		assert.Equal(t, pleg.CallPodSandboxStatus, n.problem(pleg.ReasonStatusStuck).Call)
		n.requireNeverUnhealthy()

		lift()
		assert.Equal(t, types{died}, n.after(maxBackoff+slack).of(pod.Sandbox()))
	})
}

// k8s#75299.
func TestFieldCallIgnoresCancellation(t *testing.T) {
	const maxCalls = 16
	onBothForEach(t, map[string]int{"one container": 1, "more than the cap": 2 * maxCalls}, func(t *testing.T, n *node, count int) {
		stuck := n.AddPods(count, 1)
		other, _, _ := n.addPod()
		n.settleWith(pleg.Options{Window: 4, MaxCalls: maxCalls})
		calls := n.Count(statusCalls)
		var lifts []func()
		for _, pod := range stuck {
			lifts = append(lifts, n.inject(fake.Match{ID: pod.Container("app").ID()}, fake.Fault{Hang: true, IgnoreContext: true}))
			pod.Container("app").Exit(1)
		}
		n.pass(time.Hour)
		report := n.gen.Health().Inspections
		assert.Positive(t, report.Abandoned)
		assert.Equal(t, calls().InFlight, report.InFlight)
		assert.LessOrEqual(t, calls().Peak, maxCalls)
		if count == 1 {
			// One container's abandoned calls must not use up the cap.
			n.requireOnTime(other)
		}

		for _, lift := range lifts {
			lift()
		}
		n.pass(maxBackoff + slack)
		assert.Zero(t, n.gen.Health().Inspections.Abandoned)
		n.requireConverged()
	})
}

// k8s#84214.
func TestFieldStatusFailsForever(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, sibling := n.addPod()
		n.settle()
		calls := n.Count(fake.Match{ID: app.ID()})
		lift := n.inject(fake.Match{ID: app.ID()}, fake.Fault{Err: errBroken})
		app.Exit(1)
		sibling.Exit(1)
		assert.Equal(t, types{died}, n.after(n.prompt()).of(sibling))

		assert.Empty(t, n.after(10*time.Minute))
		assert.InDelta(t, 25, calls().Total, 5, "after 1, 2, 4, 8 and 16 s, and then every 30 s")
		assert.Len(t, n.logged(app.ID()), 1)
		require.ErrorIs(t, n.problem(pleg.ReasonStatusFailing).Err, errBroken)

		lift()
		n.pass(maxBackoff + slack)
		assert.Len(t, n.logged(app.ID()), 2, "once more when it ends")
	})
}

// k8s#107670.
func TestFieldRemovedBetweenListAndStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		n.InjectStream(fake.StreamFault{Drop: 1})
		answer := n.inject(fake.Match{ID: app.ID()}, hang)
		app.Exit(1)
		reader := n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), time.Minute)
		n.until(slack, "the status call", func() bool { return n.Calls(pleg.CallContainerStatus).InFlight > 0 })
		app.Remove()
		answer()

		got := <-reader
		require.NoError(t, got.err)
		assert.Equal(t, pleg.StateRunning, n.in(got.status, sibling).State)
		assert.NotContains(t, states(got.status), app.ID())
		assert.Equal(t, types{died, removed}, n.after(slack).of(app), "NotFound asks for a list")
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
		assert.Empty(t, n.logged(app.ID()))
	})
}

// k8s#138024, k8s#121003: the older status would have the kubelet start it twice.
func TestFieldContainerStartsBeforeTheReaderAsks(t *testing.T) {
	type late struct {
		call  pleg.Call
		delay time.Duration
		times int
	}
	onBothForEach(t, map[string]late{
		"late list":           {pleg.CallListContainers, 500 * time.Millisecond, 1},
		"late status":         {pleg.CallContainerStatus, 500 * time.Millisecond, 1},
		"status past timeout": {pleg.CallContainerStatus, 20 * time.Second, 1},
		// The pod is published, at InspectTimeout, between the two answers.
		"repeat late too": {pleg.CallContainerStatus, 1500 * time.Millisecond, 2},
	}, func(t *testing.T, n *node, c late) {
		pod := n.AddPod(fake.PodSpec{})
		n.settle()
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.inject(only(c.call), fake.Fault{Delay: c.delay, AnswerEarly: true, Times: c.times})
		app := pod.CreateContainer(fake.ContainerSpec{})
		n.gen.RequestRelist(pod.UID())
		n.until(slack, "the late call", func() bool { return n.Calls(c.call).InFlight > 0 })

		app.Start()
		got := <-n.beginRead(n.gen.Cache().WaitNewerThan, pod.UID(), time.Minute)
		require.NoError(t, got.err)
		assert.Equal(t, pleg.StateRunning, n.in(got.status, app).State)
		assert.Equal(t, types{started}, n.after(time.Minute).of(app))
	})
}

// k8s#82754.
func TestFieldReadySandboxHasNoIPYet(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		late, never := n.AddPod(fake.PodSpec{NoIPs: true}), n.AddPod(fake.PodSpec{NoIPs: true})
		host := n.AddPod(fake.PodSpec{HostNetwork: true})
		neverCalls := n.Count(fake.Match{PodUID: never.UID()})
		require.Len(t, n.after(n.prompt()), 3)
		hostCalls := n.Count(fake.Match{PodUID: host.UID()})

		late.Sandbox().SetIPs("10.0.0.9")
		got := n.after(10 * time.Minute)
		require.Equal(t, types{podSync}, got.types())
		assert.Equal(t, []string{"10.0.0.9"}, got[0].Pod.IPs)
		assert.Greater(t, neverCalls().Total, 1)
		assert.LessOrEqual(t, neverCalls().Total, 12)
		assert.Zero(t, hostCalls().Total)
	})
}

// k8s#47265.
func TestFieldStoppedSandboxLosesItsIP(t *testing.T) {
	onContainerdForEach(t, map[string]fake.Fault{
		"plainly":       {},
		"after a fault": {Err: errBroken, Times: 2},
	}, func(t *testing.T, n *node, fault fake.Fault) {
		ips := []string{"10.0.0.7", "fd00::7"}
		pod := n.AddPod(fake.PodSpec{IPs: ips, Containers: []fake.ContainerSpec{{}}})
		n.settle()
		n.inject(fake.Match{ID: pod.Sandbox().ID()}, fault)
		pod.Stop()
		require.Empty(t, pod.Sandbox().Status().GetNetwork().GetIp())

		got := n.after(10 * time.Second)
		require.Equal(t, types{died}, got.of(pod.Sandbox()))
		for _, event := range got {
			assert.Equal(t, ips, event.Pod.IPs)
		}
		pod.Container("app").Remove()
		assert.Equal(t, ips, n.fresh(pod.UID()).IPs)

		pod.AddSandbox().SetIPs("10.0.0.8")
		n.pass(slack)
		assert.Equal(t, []string{"10.0.0.8"}, n.fresh(pod.UID()).IPs)
	})
}
