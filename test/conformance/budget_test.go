package conformance

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// No guess about the runtime's load outlives its evidence, and nothing is given up for good.

var (
	statsCalls = only(pleg.CallListContainerStats)
	deaf       = fake.Fault{Hang: true, IgnoreContext: true}
)

// paced makes each call take as long as its function says. A nil one adds nothing.
type paced struct {
	pleg.EventRuntime
	status, containerList func() time.Duration
}

func wait(ctx context.Context, takes func() time.Duration) {
	if takes == nil {
		return
	}
	times.Sleep(ctx, clock.RealClock{}, takes())
}

func (p paced) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	wait(ctx, p.status)
	return p.EventRuntime.ContainerStatus(ctx, id)
}

func (p paced) PodSandboxStatus(ctx context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	wait(ctx, p.status)
	return p.EventRuntime.PodSandboxStatus(ctx, id)
}

func (p paced) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	wait(ctx, p.containerList)
	return p.EventRuntime.ListContainers(ctx, filter)
}

// between returns a source of times in that range, which is safe for concurrent use.
func between(least, most time.Duration) func() time.Duration {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
}

func TestOneSlowCallInFiftyMakesNoStartLate(t *testing.T) {
	const pods, gap, usual = 480, 125 * time.Millisecond, 1200 * time.Millisecond
	onContainerdForEach(t, map[string]time.Duration{
		"within the timeout": 1900 * time.Millisecond,
		"past it":            2500 * time.Millisecond,
		"far past it":        5 * time.Second,
	}, func(t *testing.T, n *node, slow time.Duration) {
		var calls atomic.Int64
		n.watched = paced{EventRuntime: n.spy, status: func() time.Duration {
			if calls.Add(1)%50 == 0 {
				return slow
			}
			return usual
		}}
		n.settle()
		startedAt := map[string]time.Time{}
		for range pods {
			startedAt[n.addLoneContainer().ID()] = time.Now()
			n.pass(gap)
		}

		for _, event := range n.after(time.Minute).ofType(started) {
			if at, found := startedAt[event.Container.ID]; found {
				require.LessOrEqual(t, event.Time.Sub(at), period+2*usual+slow)
				delete(startedAt, event.Container.ID)
			}
		}
		assert.Empty(t, startedAt)
	})
}

func TestPodsThatRecoverAreReportedAmongHangsAndSlowFailures(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(250, 2)
		n.settle()
		failsAfter := between(2*time.Second, 2*time.Minute)
		var recovering []*fake.Container
		var lifts []func()
		for i, pod := range pods {
			fault := hang
			if i%2 == 1 {
				fault = fake.Fault{Delay: failsAfter(), Err: errBroken}
			}
			lift := n.inject(fake.Match{PodUID: pod.UID()}, fault)
			pod.Container("app").Exit(1)
			if i%19 == 7 {
				recovering = append(recovering, pod.Container("app"))
				lifts = append(lifts, lift)
			}
		}
		n.after(5 * time.Minute)

		for _, lift := range lifts {
			lift()
		}
		got := n.after(threshold)
		require.Len(t, recovering, 13)
		for _, container := range recovering {
			assert.Equal(t, types{died}, got.of(container))
		}
	})
}

func TestAQueueOfStatusesTakesAboutItsSerialTime(t *testing.T) {
	const pods, serialCalls = 100, 300
	onContainerdForEach(t, map[string]time.Duration{"1s": time.Second, "4s": 4 * time.Second, "10s": 10 * time.Second},
		func(t *testing.T, n *node, perCall time.Duration) {
			n.settle()
			calls := n.Count(statusCalls)
			n.inject(statusCalls, fake.Fault{Delay: perCall, Queue: true})
			n.AddPods(pods, 2)

			n.until(serialCalls*perCall*12/10, "every pod", func() bool { return n.events.heardOf() == serialCalls })
			assert.LessOrEqual(t, calls().Total, serialCalls*12/10)
			n.requireConverged()
		})
}

// The gap is another client's calls, whose answers we do not see.
func TestALongQueueDrainsAfterAGapInItsAnswers(t *testing.T) {
	const pods, serialCalls, perCall = 100, 300, 5 * time.Second
	onContainerdForEach(t, map[string]int{"20s": 4, "100s": 20, "5min": 60}, func(t *testing.T, n *node, foreignCalls int) {
		n.settle()
		calls := n.Count(statusCalls)
		n.inject(statusCalls, fake.Fault{Delay: perCall, Queue: true})
		n.AddPods(pods, 2)
		for range 3 {
			n.pass(time.Minute)
			for range foreignCalls {
				go func() { _, _ = n.ContainerStatus(t.Context(), "foreign") }()
			}
		}

		all := serialCalls + 3*foreignCalls
		n.until(time.Duration(all)*perCall*3/2, "every pod", func() bool { return n.events.heardOf() == serialCalls })
		assert.LessOrEqual(t, calls().Total, all*3/2)
		n.requireConverged()
	})
}

func TestALongQueueIsKeptShortForOtherClients(t *testing.T) {
	const perCall = 5 * time.Second
	onContainerd(t, func(t *testing.T, n *node) {
		n.settle()
		n.inject(statusCalls, fake.Fault{Delay: perCall, Queue: true})
		n.AddPods(100, 2)
		n.pass(10 * time.Minute)

		sent := time.Now()
		_, _ = n.ContainerStatus(t.Context(), "foreign")
		assert.LessOrEqual(t, time.Since(sent), (window/4+1)*perCall, "a whole window would outlast a kubelet's timeout")
	})
}

func TestARestartOfTheRuntimeEndsEveryBackOff(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		app := n.addLoneContainer()
		n.settle()
		lift := n.inject(fake.Match{ID: app.ID()}, fake.Fault{Err: errBroken})
		app.Exit(1)
		n.pass(2 * time.Minute)
		calls := n.Count(fake.Match{ID: app.ID()})
		n.until(time.Minute, "a retry", func() bool { return calls().Total > 0 })

		up := n.Down()
		lift()
		n.pass(n.nextList() + period)
		up()
		assert.Equal(t, types{died}, n.after(2*period).of(app))
	})
}

func TestAQueueStillDrainsWhenCallsInItAreNoLongerWanted(t *testing.T) {
	const perCall = 10 * time.Second
	onContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(60, 2)
		n.inject(statusCalls, fake.Fault{Delay: perCall, Queue: true})
		// The first verbose statuses are given up before the queue has shown itself.
		k, _ := n.startWithPIDs()
		n.pass(time.Minute)
		for _, pod := range pods[:20] {
			pod.Remove()
		}

		// Each of the others needs three statuses and, at worst, two more calls for PIDs.
		n.pass((40*5 + 2*window) * perCall)
		n.requireConverged()
		assert.Equal(t, 80, k.watching())
	})
}

func TestAHiccupDoesNotSendAPodBehindTheHungOnes(t *testing.T) {
	type hiccup struct {
		static bool
		fault  fake.Fault
	}
	fails := fake.Fault{Err: errBroken, Times: 1}
	crawls := fake.Fault{Delay: 1100 * time.Millisecond, Times: 1}
	failsSlowly := fake.Fault{Delay: 1100 * time.Millisecond, Err: errBroken, Times: 1}
	onContainerdForEach(t, map[string]hiccup{
		"a static pod's call fails":        {true, fails},
		"a static pod's call crawls":       {true, crawls},
		"a static pod's call fails slowly": {true, failsSlowly},
		"another pod's call fails":         {false, fails},
		"another pod's call crawls":        {false, crawls},
	}, func(t *testing.T, n *node, c hiccup) {
		hung := n.AddPods(130, 1)
		app := n.AddPod(fake.PodSpec{Static: c.static, Containers: []fake.ContainerSpec{{}}}).Container("app")
		n.settle()
		for _, pod := range hung {
			n.inject(fake.Match{PodUID: pod.UID()}, hang)
			pod.Container("app").Exit(1)
		}
		n.pass(n.prompt())
		n.inject(fake.Match{ID: app.ID()}, c.fault)

		next := app.Restart()

		got := n.after(10 * time.Second)
		assert.Equal(t, types{died}, got.of(app))
		assert.Equal(t, types{started}, got.of(next))
	})
}

func TestUnevenListsAreNoStall(t *testing.T) {
	const pods = 110
	onContainerd(t, func(t *testing.T, n *node) {
		n.AddPods(pods, 2)
		n.watched = paced{EventRuntime: n.spy, containerList: between(200*time.Millisecond, 6200*time.Millisecond)}
		n.start(pleg.Options{})
		n.pass(time.Minute)
		statuses := n.Count(statusCalls)
		stats := n.Count(statsCalls)

		n.pass(10 * time.Minute)

		assert.LessOrEqual(t, statuses().Total, 3*pods, "at most one sweep")
		assert.Zero(t, stats().Total)
	})
}

func TestOnlyAGeneratorWithNoListSurveysTheShims(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		culprit := n.AddPods(10, 1)[3].Container("app")
		n.settle()
		for range 60 {
			release := culprit.HoldLock()
			n.pass(8 * time.Second)
			release()
			n.pass(2 * time.Second)
		}
		assert.Zero(t, n.Calls(pleg.CallListContainerStats).Total)
	})
}

func TestStatisticsThatNeverReturnDoNotPileUp(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(110, 1)
		release := pods[0].Container("app").HoldLock()
		n.inject(statsCalls, deaf)
		n.start(pleg.Options{})

		n.pass(time.Hour)
		assert.Equal(t, len(pods), n.Calls(pleg.CallListContainerStats).InFlight)
		release()
		assert.Len(t, n.after(period+slack).ofType(started), 2*len(pods))
	})
}

// slowToLeave has statistics that take a moment to heed their context.
type slowToLeave struct {
	*fake.Runtime
	out atomic.Int64
}

func (s *slowToLeave) ListContainerStats(ctx context.Context, _ *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	s.out.Add(1)
	defer s.out.Add(-1)
	<-ctx.Done()
	time.Sleep(100 * time.Millisecond)
	return nil, ctx.Err()
}

func TestRunOutlivesASurveysCalls(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		t.Cleanup(n.AddPods(5, 1)[0].Container("app").HoldLock())
		runtime := &slowToLeave{Runtime: n.Runtime}
		n.watched = runtime
		n.start(pleg.Options{})
		n.pass(4 * time.Second)
		require.Positive(t, runtime.out.Load())

		n.stop()

		assert.Zero(t, runtime.out.Load())
	})
}

func TestCallsThatNeverReturnAreStillRetried(t *testing.T) {
	type leak struct {
		containers int
		lasts      time.Duration
	}
	onContainerdForEach(t, map[string]leak{
		"one container for 5 h": {1, 5 * time.Hour},
		"70 for 5 min":          {70, 5 * time.Minute},
	}, func(t *testing.T, n *node, c leak) {
		leaking := &leaky{EventRuntime: n.spy, done: t.Context().Done()}
		n.watched = leaking
		pods := n.AddPods(c.containers, 1)
		n.settleWith(pleg.Options{Period: 3 * time.Second})
		leaking.statuses.Store(true)
		for _, pod := range pods {
			pod.Container("app").Exit(1)
		}
		n.pass(c.lasts)

		leaking.statuses.Store(false)

		assert.Len(t, n.after(threshold).ofType(died), c.containers)
		n.requireState(pleg.HealthHealthy)
	})
}

func TestListsThatNeverReturnAreStillRetried(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		leaking := &leaky{EventRuntime: n.spy, done: t.Context().Done()}
		n.watched = leaking
		n.settle()
		leaking.lists.Store(true)
		n.pass(5 * time.Hour)

		leaking.lists.Store(false)

		n.pass(threshold)
		n.requireState(pleg.HealthHealthy)
	})
}

// leaky keeps for good each call that is made while it is told to.
type leaky struct {
	pleg.EventRuntime
	statuses, lists atomic.Bool
	done            <-chan struct{}
}

func (l *leaky) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	if l.statuses.Load() {
		<-l.done
		return nil, errBroken
	}
	return l.EventRuntime.ContainerStatus(ctx, id)
}

func (l *leaky) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	if l.lists.Load() {
		<-l.done
		return nil, errBroken
	}
	return l.EventRuntime.ListPodSandbox(ctx, filter)
}

func TestAVersionThatHangsIsAskedAgain(t *testing.T) {
	inBubble(t, false, fake.Options{}, func(t *testing.T, n *node) {
		n.inject(only("Version"), fake.Fault{Hang: true, Times: 1})
		n.settle()
		n.pass(callTimeout + period)
		assert.Equal(t, "containerd", n.gen.Health().RuntimeName)
	})
}
