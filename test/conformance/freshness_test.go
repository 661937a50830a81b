package conformance

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 4: GetNewerThan never overstates how fresh a status is.

func TestFreshStatusShowsEveryEarlierChange(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		n.InjectStream(fake.StreamFault{Drop: 0.5})
		pod := n.AddPod(fake.PodSpec{})
		app := pod.CreateContainer(fake.ContainerSpec{})
		for _, step := range []func(){func() {}, app.Start, func() { app.Exit(1) }, app.Remove, pod.Stop, pod.Remove} {
			step()
			require.Equal(t, n.truth(), states(n.fresh(pod.UID())))
		}
	})
}

func TestStatusIsStampedWithTheStartOfItsList(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.inject(fake.Match{}, fake.Fault{Delay: 200 * time.Millisecond})
		begin := time.Now()
		n.start(pleg.Options{})
		got := n.after(period).inPod(pod.UID())
		require.NotEmpty(t, got)
		assert.WithinDuration(t, begin, got[0].Pod.ListedAt, time.Millisecond)
	})
}

func TestListThatBeganEarlierProvesNothingFresh(t *testing.T) {
	onBothForEach(t, map[string]bool{"known pod": true, "absent pod": false}, func(t *testing.T, n *node, known bool) {
		if known {
			n.AddPod(fake.PodSpec{UID: "uid"})
		}
		n.settle()
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.inject(containerList, fake.Fault{Delay: 500 * time.Millisecond, AnswerEarly: true})
		n.until(n.nextList(), "a list", func() bool { return n.Calls(pleg.CallListContainers).InFlight > 0 })

		// The list that is out will end after the request, and show no change.
		n.AddPod(fake.PodSpec{UID: "uid", Containers: []fake.ContainerSpec{{}}})
		got := n.readNow("uid", time.Minute)
		require.NoError(t, got.err)
		assert.Equal(t, n.truth(), states(got.status))
	})
}

func TestFreshEnoughStatusNeedsNoCall(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		since := time.Now()
		n.settle()
		calls, begin := n.Count(fake.Match{}), time.Now()

		status, err := n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), since)
		require.NoError(t, err)
		assert.Len(t, status.Containers, 2)
		assert.Zero(t, time.Since(begin))
		n.pass(slack)
		assert.Zero(t, calls().Total)
	})
}

func TestNothingIsFreshBeforeTheFirstList(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		lift := n.inject(containerList, hang)
		n.start(pleg.Options{})

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		status, err := n.gen.Cache().GetNewerThan(ctx, pod.UID(), time.Time{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotNil(t, status)

		lift()
		status, err = n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), time.Time{})
		require.NoError(t, err)
		assert.Len(t, status.Containers, 2)
	})
}

func TestAbsenceTakesAListToo(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		status := n.fresh("absent")
		assert.Equal(t, pleg.PodRef{UID: "absent"}, status.PodRef)
		assert.Empty(t, states(status))
		assert.Empty(t, n.gen.Cache().List())

		n.Down()
		assert.ErrorIs(t, n.readNow("absent", time.Minute).err, context.DeadlineExceeded)
	})
}

func TestFreshnessWaitsForTheInspection(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Delay: 900 * time.Millisecond})
		app.Exit(5)

		got := n.readNow(pod.UID(), time.Minute)
		require.NoError(t, got.err)
		assert.EqualValues(t, 5, n.in(got.status, app).Status.GetExitCode())
	})
}

func TestFreshnessIncludesARequestedReinspection(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		// An answer from before the second resize is still on its way when that is requested.
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Delay: 900 * time.Millisecond, AnswerEarly: true})
		for _, shares := range []int64{200, 300} {
			app.Resize(&runtimeapi.LinuxContainerResources{CpuShares: shares})
			n.gen.RequestReinspect(pod.UID())
			n.pass(slack)
		}

		got := n.readNow(pod.UID(), time.Minute)
		require.NoError(t, got.err)
		assert.EqualValues(t, 300, n.in(got.status, app).Status.GetResources().GetLinux().GetCpuShares())
	})
}

func TestNeitherHintsNorSweepsGrantFreshness(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.inject(containerList, hang)
		reader := n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), time.Minute)
		n.pass(slack)
		app.Exit(1)

		assert.ErrorIs(t, (<-reader).err, context.DeadlineExceeded)
		assert.Equal(t, types{died}, n.events.take().of(app))
	})
}

func TestUninspectedPodShowsItsListedStates(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		sibling.Exit(0)
		n.inject(statusCalls, hang)
		n.start(pleg.Options{})
		require.Empty(t, n.after(slack))

		status := n.cached(pod.UID())
		assert.Equal(t, pod.Ref(), status.PodRef)
		assert.Equal(t, n.truth(), states(status))
		assert.Nil(t, n.in(status, app).Status)

		// Even the oldest time asks for an inspected status.
		status, err := n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), time.Time{})
		require.ErrorIs(t, err, pleg.ErrStuck)
		assert.Equal(t, n.truth(), states(status))
	})
}

func TestWaitingForATimeToCome(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		lists, later := n.Count(sandboxLists), time.Now().Add(20*time.Second)

		_, err := n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), later)
		require.NoError(t, err)
		assert.Positive(t, time.Since(later))
		assert.LessOrEqual(t, time.Since(later), n.nextList())
		assert.Less(t, lists().Total, 30, "no list can satisfy the reader before its time")
	})
}

func TestLaterReinspectionsDoNotStarveAReader(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		n.inject(statusCalls, fake.Fault{Delay: 700 * time.Millisecond})
		var reader <-chan reading
		for step := range 25 {
			n.gen.RequestReinspect(pod.UID())
			if step == 3 {
				reader = n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), time.Minute)
			}
			n.pass(300 * time.Millisecond)
		}
		got := <-reader
		require.NoError(t, got.err)
		assert.Less(t, got.took, 2*inspectTimeout+period)
	})
}
