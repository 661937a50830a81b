package conformance

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 1 again: the bound holds however many other pods hang, fail or crawl.

const isolationBound = period + 3*inspectTimeout

// requireWithinBound has the container exit, and requires its event in time.
func (n *node) requireWithinBound(app *fake.Container) {
	n.t.Helper()
	app.Exit(1)
	require.Equal(n.t, types{died}, n.after(isolationBound).of(app))
}

func hangAndExit(pods ...*fake.Pod) {
	for _, pod := range pods {
		pod.Container("app").Hang()
		pod.Container("app").Exit(1)
	}
}

// addDead gives the pod exited containers, older than any that it gets later.
func addDead(pod *fake.Pod, count int) {
	for range count {
		dead := pod.CreateContainer(fake.ContainerSpec{Name: "dead"})
		dead.Start()
		dead.Exit(0)
	}
}

func TestHangsAfterAFreezeHoldNobodyUp(t *testing.T) {
	onBothForEach(t, map[string]bool{"running before it": true, "started during it": false}, func(t *testing.T, n *node, before bool) {
		pods := n.AddPods(20, 1)
		if before {
			n.settle()
		}
		thaw := n.inject(fake.Match{}, hang)
		if !before {
			n.start(pleg.Options{})
		}
		n.pass(30 * time.Second)
		hangAndExit(pods[:8]...)
		app := pods[8].Container("app")
		app.Exit(1)
		n.pass(30 * time.Second)

		thaw()
		assert.Equal(t, types{died}, n.after(isolationBound).of(app))
	})
}

func TestPodsBehindOneLockHoldNobodyUp(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		const slow, perCall = 100, 1500 * time.Millisecond
		pods, others := n.AddPods(slow, 1), n.AddPods(3, 1)
		lock := &sharedLock{EventRuntime: n.spy, perCall: perCall, ids: map[string]bool{}}
		n.watched = lock
		// The list that shows the exits repeats each call that is out: a window's worth at this period.
		n.settleWith(pleg.Options{MaxPeriod: period})
		for _, pod := range pods {
			lock.add(pod.Container("app").ID())
			pod.Container("app").Exit(1)
		}

		n.pass(5 * time.Second)
		for _, pod := range others {
			n.requireWithinBound(pod.Container("app"))
			n.pass(20 * time.Second)
		}
		n.pass(slow * perCall)
		n.requireConverged()
		assert.LessOrEqual(t, lock.calls(), slow+window, "the lock's queue is not buried")
	})
}

func TestOneHugePodThatHangsHoldsNobodyUp(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		huge := n.AddPods(1, 1)[0]
		addDead(huge, 599)
		critical := n.AddPod(fake.PodSpec{Static: true, Containers: []fake.ContainerSpec{{}}})
		others := n.AddPods(2, 1)
		n.settle()
		for _, container := range n.cached(huge.UID()).Containers {
			n.inject(fake.Match{ID: container.ID}, hang)
		}
		n.gen.RequestReinspect(huge.UID())
		n.pass(slack)

		n.requireOnTime(critical)
		for _, pod := range others {
			n.pass(70 * time.Second)
			n.requireOnTime(pod)
		}
		assert.LessOrEqual(t, n.gen.Health().Inspections.InFlight, maxCalls/4)
	})
}

func TestManyPodsThatMisbehaveHoldNobodyUp(t *testing.T) {
	onBothForEach(t, map[string]fake.Fault{
		"hang":                 hang,
		"ignore their context": {Hang: true, IgnoreContext: true},
		"fail slowly":          {Delay: 1900 * time.Millisecond, Err: errBroken},
		"are slow":             {Delay: 1900 * time.Millisecond},
	}, func(t *testing.T, n *node, fault fake.Fault) {
		pods, others := n.AddPods(300, 2), n.AddPods(5, 1)
		n.settle()
		for _, pod := range pods {
			for _, name := range []string{"app", "app-2"} {
				n.inject(fake.Match{ID: pod.Container(name).ID()}, fault)
				pod.Container(name).Exit(1)
			}
		}
		for i, wait := range []time.Duration{n.prompt(), 0, 30 * time.Second, time.Minute, time.Minute} {
			n.pass(wait)
			n.requireWithinBound(others[i].Container("app"))
		}
		n.requireNeverUnhealthy()
	})
}

func TestAReinspectionDoesNotWaitForABacklogOfHangs(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods, other := n.AddPods(200, 1), n.AddPods(1, 1)[0]
		n.settle()
		hangAndExit(pods...)
		n.pass(10 * time.Second)
		require.Positive(t, n.gen.Health().Inspections.Backlog)

		n.gen.RequestReinspect(other.UID())
		assert.Equal(t, types{podSync}, n.after(isolationBound).inPod(other.UID()).types())
	})
}

func TestPodsThatRecoverAreReportedWhileTheRestHang(t *testing.T) {
	onBothForEach(t, map[string]int{"one pod": 250, "every tenth": 10}, func(t *testing.T, n *node, every int) {
		pods := n.AddPods(250, 2)
		n.settle()
		var recovering []*fake.Container
		var lifts []func()
		for i, pod := range pods {
			for _, container := range []*fake.Container{pod.Container("app"), pod.Container("app-2")} {
				lift := container.Hang()
				container.Exit(1)
				if i%every == every/2 {
					recovering, lifts = append(recovering, container), append(lifts, lift)
				}
			}
		}
		n.after(5 * time.Minute)
		n.requireState(pleg.HealthUnhealthy)

		for _, lift := range lifts {
			lift()
		}
		got := n.after(threshold - period)
		for _, container := range recovering {
			require.Equal(t, types{died}, got.of(container))
		}
		n.requireState(pleg.HealthDegraded)
	})
}

func TestAPodThatNeverRestsDoesNotStarveItsReader(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.inject(statusCalls, fake.Fault{Delay: 1500 * time.Millisecond})
		var reader <-chan reading
		var since time.Time
		for step := range 20 {
			next := app.Restart()
			app.Remove()
			if app = next; step == 3 {
				since, reader = time.Now(), n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), 5*time.Minute)
			}
			n.pass(1370 * time.Millisecond)
		}

		got := <-reader
		require.NoError(t, got.err)
		assert.Less(t, got.took, isolationBound)
		assert.True(t, got.status.ListedAt.After(since))
		for _, container := range got.status.Containers {
			assert.NotNil(t, container.Status, "%s is uninspected", container.Name)
		}
	})
}

func TestRetriesDoNotLeakAllTheCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		deaf, once := n.addLoneContainer(), n.addLoneContainer()
		n.settleWith(pleg.Options{Window: 2, CallTimeout: 5 * time.Second})
		n.inject(fake.Match{ID: deaf.ID()}, fake.Fault{Hang: true, IgnoreContext: true})
		deaf.Exit(1)
		n.pass(10 * time.Minute)
		assert.Equal(t, 64*2/2, n.gen.Health().Inspections.Abandoned)

		n.inject(fake.Match{ID: once.ID()}, fake.Fault{Hang: true, Times: 1})
		once.Exit(1)
		assert.Equal(t, types{died}, n.after(10*time.Second).of(once))
	})
}

func TestAHookThatLeaksEveryCallIsNamed(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		other := n.AddPods(1, 1)[0]
		n.settleWith(pleg.Options{MaxCalls: 512, StatusHook: func(_ context.Context, pod pleg.PodRef, _ *runtimeapi.ContainerStatus) (any, error) {
			if pod.UID != other.UID() {
				<-t.Context().Done()
			}
			return nil, nil
		}})
		comeAndGo := func(count int) {
			for range count {
				pod := n.AddPods(1, 1)[0]
				n.pass(n.prompt())
				pod.Remove()
			}
		}
		comeAndGo(450)
		n.requireWithinBound(other.Container("app"))

		comeAndGo(70)
		n.pass(threshold)
		n.requireState(pleg.HealthUnhealthy)
		assert.ErrorContains(t, n.gen.Health().Err, "StatusHook has ignored the cancellation of 512")
	})
}

func TestALeakedCallDoesNotHideALaterChange(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		deaf := fake.Fault{Hang: true, IgnoreContext: true, Times: 1}
		n.stick(pod, app.ID(), deaf)
		n.pass(callTimeout + threshold)
		for i := range 4*window + 10 {
			uid := fmt.Sprint("gone-", i)
			n.inject(fake.Match{PodUID: uid, Calls: []pleg.Call{pleg.CallContainerStatus}}, deaf)
			gone := n.AddPod(fake.PodSpec{UID: uid, Containers: []fake.ContainerSpec{{}}})
			n.pass(n.prompt())
			gone.Remove()
		}
		n.after(n.nextList())
		require.Greater(t, n.gen.Health().Inspections.Abandoned, 4*window)

		n.requireOnTime(pod)
	})
}

func TestChangesThatFindABacklogOfHangs(t *testing.T) {
	type batch struct {
		pods, containers int
		perCall          time.Duration
	}
	onBothForEach(t, map[string]batch{
		"110 pods":          {110, 1, 100 * time.Millisecond},
		"60 slower pods":    {60, 1, 200 * time.Millisecond},
		"6 in one slow pod": {1, 6, 600 * time.Millisecond},
	}, func(t *testing.T, n *node, c batch) {
		hung, healthy := n.AddPods(200, 1), n.AddPods(c.pods, c.containers)
		n.settle()
		hangAndExit(hung...)
		n.after(6 * time.Second)
		n.inject(statusCalls, fake.Fault{Delay: c.perCall})

		for _, pod := range healthy {
			for _, container := range n.cached(pod.UID()).Containers {
				pod.Container(container.Name).Exit(1)
			}
		}
		assert.Len(t, n.after(isolationBound).ofType(died), c.pods*c.containers)
	})
}

func TestASiblingOfAStuckContainerPassesABacklogOfHangs(t *testing.T) {
	onBoth(t, func(_ *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		hung := n.AddPods(200, 1)
		n.settle()
		n.stick(pod, app.ID(), hang)
		hangAndExit(hung...)
		n.pass(6 * time.Second)

		n.requireWithinBound(sibling)
	})
}

func TestAChangeTakesAContainerOutOfTheBacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(200, 1)
		for _, pod := range pods {
			n.inject(fake.Match{ID: pod.Sandbox().ID()}, hang)
		}
		var lifts []func()
		for _, pod := range pods {
			lifts = append(lifts, pod.Container("app").Hang())
		}
		n.start(pleg.Options{})
		n.pass(2*inspectTimeout + slack)
		asked := n.spy.takeAsked()
		waiting := slices.IndexFunc(pods, func(pod *fake.Pod) bool {
			return !slices.Contains(asked, pod.Container("app").ID()) && !slices.Contains(asked, pod.Sandbox().ID())
		})
		require.GreaterOrEqual(t, waiting, 0)

		lifts[waiting]()
		n.requireWithinBound(pods[waiting].Container("app"))
	})
}

func TestRetriesGoSideBySideUnderASmallMaxCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		hung, once := n.AddPods(3, 1), n.addLoneContainer()
		n.settleWith(pleg.Options{MaxCalls: window})
		hangAndExit(hung...)
		n.pass(n.prompt())
		n.inject(fake.Match{ID: once.ID()}, fake.Fault{Hang: true, Times: 1})

		once.Exit(1)
		assert.Equal(t, types{died}, n.after(callTimeout+3*period).of(once))
	})
}
