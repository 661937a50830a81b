package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

const longestDeferral = 15 * time.Second

// beginSync says what a kubelet's pod worker would.
func (n *node) beginSync(pod *fake.Pod) (end func()) {
	var workers extras.PodWorkers
	n.gen.Observe(extras.WithPodWorkers(n.t.Context(), &workers), pleg.Observer{})
	workers.SetSyncing(pod.UID(), true)
	n.pass(0)
	return func() { workers.SetSyncing(pod.UID(), false) }
}

func TestAPodThatIsBeingSyncedIsReadOnceAtTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(2, 1)
		n.start(pleg.Options{})
		n.after(period)
		end := n.beginSync(pods[0])
		calls := n.Count(statusCalls)

		late := pods[0].CreateContainer(fake.ContainerSpec{})
		n.pass(2 * period)
		late.Start()
		assert.Empty(t, n.after(maxPeriod).of(late))
		assert.Zero(t, calls().Total)

		end()
		assert.Equal(t, types{started}, n.after(slack).of(late))
		assert.Equal(t, 3, calls().Total, "the sandbox and two containers")
		n.requireConverged()
	})
}

func TestASyncHoldsBackNoOtherPodNoReaderAndNothingForLong(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(3, 1)
		n.start(pleg.Options{})
		n.after(period)
		read := pods[0].Container("app")
		forgotten := pods[1].Container("app")
		other := pods[2].Container("app")
		n.beginSync(pods[0])
		n.beginSync(pods[1])
		for _, app := range []*fake.Container{read, forgotten, other} {
			app.Exit(1)
		}
		assert.Equal(t, types{died}, n.after(n.prompt()).of(other))

		asked := time.Now()
		status, err := n.gen.Cache().GetNewerThan(t.Context(), pods[0].UID(), asked)
		require.NoError(t, err)
		assert.Equal(t, pleg.StateExited, status.Containers[0].State)
		assert.Less(t, time.Since(asked), slack)

		assert.Equal(t, types{died}, n.after(longestDeferral).of(forgotten))
	})
}

func TestAPodThatIsBeingSyncedIsStillNamedAsTheCulprit(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		pod := n.AddPods(3, 1)[1]
		n.start(pleg.Options{})
		n.beginSync(pod)
		pod.RunContainer(fake.ContainerSpec{})
		n.pass(n.prompt())
		t.Cleanup(pod.Container("app").HoldLock())

		n.pass(n.nextList() + 3*time.Second + inspectTimeout + slack)

		problems := n.gen.Health().Problems
		require.NotEmpty(t, problems)
		assert.Equal(t, pleg.ReasonListBlocked, problems[0].Reason)
		assert.Equal(t, pod.Container("app").ID(), problems[0].Container.ID)
	})
}

func TestAnExitIsLookedForLessOftenWhileManyPodsAreSynced(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(51, 1)
		k, _ := n.startWithPIDs()
		n.after(period + slack)
		for _, pod := range pods[1:] {
			n.beginSync(pod)
		}
		app := pods[0].Container("app")
		calls := n.Count(fake.Match{ID: app.ID()})

		k.exit(app, 0)
		n.pass(time.Second)
		assert.LessOrEqual(t, calls().Total, 1)

		app.Exit(0)
		assert.Equal(t, types{died}, n.after(n.prompt()).of(app))
	})
}

func TestAReaderWithNewsIsNotPaced(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		k, _ := n.startWithPIDs()
		n.pass(period + slack)
		_, err := n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), time.Now())
		require.NoError(t, err)

		pod.Container("app").Exit(0)
		k.exit(pod.Container("app"), 0)
		n.pass(slack / 2)
		asked := time.Now()
		_, err = n.gen.Cache().GetNewerThan(t.Context(), pod.UID(), asked)
		require.NoError(t, err)
		assert.Less(t, time.Since(asked), time.Millisecond)
	})
}

// The runtime says that it runs, and has yet to notice that it no longer does.
func TestAContainerThatExitsBeforeItIsWatchedDoesNotWaitForAList(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		n.startWithPIDs()
		n.pass(period + slack)
		n.InjectStream(fake.StreamFault{Drop: 1})
		runUnseen := func() *fake.Container {
			job := pod.RunContainer(fake.ContainerSpec{})
			job.SetProcess(pleg.Process{})
			n.gen.RequestRelist(pod.UID())
			n.pass(50 * time.Millisecond)
			return job
		}

		job := runUnseen()
		job.Exit(0)
		assert.Equal(t, types{started, died}, n.after(100*time.Millisecond).of(job))

		n.pass(time.Minute)
		lasting := runUnseen()
		calls := n.Count(fake.Match{ID: lasting.ID()})
		n.pass(30 * time.Second)
		assert.Equal(t, 4, calls().Total, "and one that goes on running is left alone")
	})
}
