package conformance

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// kernel is a process watcher whose exits are the test's to make.
type kernel struct {
	mu      sync.Mutex
	watches map[string]func(pleg.ProcessExit)
	refuse  map[string]pleg.UnwatchedReason
}

func (k *kernel) Watch(ctx context.Context, id string, _ pleg.Process, exited func(pleg.ProcessExit)) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if reason := k.refuse[id]; reason != "" {
		return &pleg.UnwatchedError{Reason: reason, Err: errors.New("refused")}
	}
	k.watches[id] = exited
	context.AfterFunc(ctx, func() { k.change(func() { delete(k.watches, id) }) })
	return nil
}

func (k *kernel) change(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

func (k *kernel) exit(c *fake.Container, code int32) {
	k.change(func() { k.watches[c.ID()](pleg.ProcessExit{Code: code, CodeKnown: true}) })
}

func (k *kernel) watching() (count int) {
	k.change(func() { count = len(k.watches) })
	return count
}

// newKernel gives each container a process.
func (n *node) newKernel() *kernel {
	for _, pod := range n.Pods() {
		for i, c := range pod.Containers() {
			c.SetProcess(pleg.Process{PID: 100 + i})
		}
	}
	return &kernel{watches: map[string]func(pleg.ProcessExit){}, refuse: map[string]pleg.UnwatchedReason{}}
}

func (n *node) settleWithKernel() *kernel {
	k := n.newKernel()
	n.settleWith(pleg.Options{ProcessWatcher: k})
	return k
}

// notices returns a function that gives the exit notices from now on.
func (n *node) notices() func() []pleg.ExitNotice {
	var seen []pleg.ExitNotice
	n.gen.Observe(n.t.Context(), pleg.Observer{ExitSeen: func(notice pleg.ExitNotice) {
		n.mu.Lock()
		defer n.mu.Unlock()
		seen = append(seen, notice)
	}})
	return func() []pleg.ExitNotice {
		n.mu.Lock()
		defer n.mu.Unlock()
		return seen
	}
}

func TestAnExitIsReportedSoonAfterTheRuntimeKnowsOfIt(t *testing.T) {
	lags := map[string]time.Duration{"at once": 0, "after 55ms": 55 * time.Millisecond, "after 700ms": 700 * time.Millisecond}
	onBothForEach(t, lags, func(t *testing.T, n *node, lag time.Duration) {
		_, app, _ := n.addPod()
		k := n.settleWithKernel()
		k.exit(app, 3)
		require.Empty(t, n.after(lag), "only the runtime makes an event")
		app.Exit(3)

		assert.Equal(t, types{died}, n.after(50*time.Millisecond).types())
		assert.Equal(t, 1, k.watching())
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

func TestAnExitIsPromptWhileTheListIsBlockedAtTheLongestPeriod(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		_, culprit, _ := n.addPod()
		_, app, _ := n.addPod()
		k := n.settleWithKernel()
		n.earnMaxPeriod()
		t.Cleanup(culprit.HoldLock())
		k.exit(app, 1)
		app.Exit(1)

		assert.Equal(t, types{died}, n.after(slack).of(app))
	})
}

func TestAnExitThatTheRuntimeMissesIsAProblemAndNoEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		k := n.settleWithKernel()
		resume, calls, exitedAt := pod.Sandbox().StopShim(), n.Count(statusCalls), time.Now()
		app.Exit(42)
		k.exit(app, 42)

		require.Empty(t, n.after(10*time.Second-slack))
		n.requireState(pleg.HealthHealthy)
		require.Empty(t, n.after(2*slack))
		require.Contains(t, n.statesSeen(), pleg.HealthDegraded)
		var gone *pleg.ProcessGoneError
		require.ErrorAs(t, n.problem(pleg.ReasonProcessGone).Err, &gone)
		assert.Equal(t, app.ID(), gone.Container.ID)
		assert.Equal(t, pod.Ref(), gone.Pod)
		assert.Equal(t, exitedAt, gone.ExitedAt)
		assert.ErrorContains(t, gone, "with code 42")

		require.Empty(t, n.after(15*time.Minute))
		assert.Less(t, calls().Total, 64)
		n.requireState(pleg.HealthDegraded)
		resume()
		assert.Equal(t, types{died}, n.after(n.prompt()).types())
		n.requireState(pleg.HealthHealthy)
	})
}

func TestAStatusThatHangsIsNotTakenToSayRunning(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		k := n.settleWithKernel()
		n.inject(fake.Match{ID: app.ID()}, hang)
		k.exit(app, 1)
		n.pass(time.Minute)

		problems := n.gen.Health().Problems
		require.Len(t, problems, 1)
		assert.Equal(t, pleg.ReasonStatusStuck, problems[0].Reason)
	})
}

func TestTheReportSaysWhyContainersAreNotWatched(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		containers := n.AddPods(1, 5)[0].Containers()
		k := n.newKernel()
		containers[0].SetProcess(pleg.Process{})
		k.refuse[containers[1].ID()], k.refuse[containers[2].ID()] = pleg.UnwatchedDenied, pleg.UnwatchedDenied
		k.refuse[containers[3].ID()] = pleg.UnwatchedNoDescriptors
		n.settleWith(pleg.Options{ProcessWatcher: k})
		unwatched := func() map[pleg.UnwatchedReason]int {
			counts := map[pleg.UnwatchedReason]int{}
			for _, report := range n.gen.Health().Processes.Unwatched {
				counts[report.Reason] = report.Count
			}
			return counts
		}
		assert.Equal(t, 1, n.gen.Health().Processes.Watched)
		assert.Equal(t, map[pleg.UnwatchedReason]int{pleg.UnwatchedDenied: 2, pleg.UnwatchedNoPID: 1, pleg.UnwatchedNoDescriptors: 1}, unwatched())
		n.requireState(pleg.HealthHealthy)

		k.change(func() { clear(k.refuse) })
		n.pass(time.Minute)
		assert.Equal(t, 2, n.gen.Health().Processes.Watched, "only a lack of descriptors passes")
		assert.Equal(t, 5, n.Calls(pleg.CallContainerStatus).Verbose)

		containers[0].Exit(1)
		assert.Equal(t, types{died}, n.after(n.prompt()).types())
		assert.Equal(t, map[pleg.UnwatchedReason]int{pleg.UnwatchedDenied: 2}, unwatched())
	})
}

func TestWatchesAreSetUpGentlyAndEndWithTheGenerator(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		n.AddPods(50, 2)
		k := n.settleWithKernel()
		calls := n.Count(statusCalls)
		n.pass(time.Minute)

		assert.Equal(t, 100, k.watching())
		assert.Equal(t, 100, n.Calls(pleg.CallContainerStatus).Verbose)
		assert.Zero(t, calls().Total)
		n.stop()
		assert.Zero(t, k.watching())
	})
}

func TestEachWitnessGivesNoticeOfAnExit(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		k := n.settleWithKernel()
		notices := n.notices()
		k.exit(app, 7)
		n.pass(time.Millisecond)
		app.Exit(7)
		n.pass(n.nextList())
		pod.Sandbox().Die()
		n.pass(n.nextList())

		var sources []pleg.ExitSource
		for _, notice := range notices() {
			sources = append(sources, notice.Source)
			assert.Equal(t, pod.Ref(), notice.Pod)
			assert.Equal(t, pleg.ContainerRef{ID: app.ID(), Name: "app"}, notice.Container)
			assert.Equal(t, notice.Source != pleg.ExitSeenByList, notice.Exit == pleg.ProcessExit{Code: 7, CodeKnown: true})
		}
		assert.Equal(t, []pleg.ExitSource{pleg.ExitSeenByKernel, pleg.ExitSeenByStream, pleg.ExitSeenByList}, sources)
	})
}

func TestTheCulpritIsNamedFromAColdStart(t *testing.T) {
	for name, withStuckShim := range map[string]bool{"alone": false, "beside a stuck shim": true} {
		t.Run(name, func(t *testing.T) {
			onEachContainerd(t, func(t *testing.T, n *node) {
				pods := n.AddPods(20, 2)
				culprit := pods[7].Container("app-2")
				release := culprit.HoldLock()
				if withStuckShim {
					t.Cleanup(pods[3].Sandbox().StopShim())
				}
				n.start(pleg.Options{})
				require.Empty(t, n.after(10*time.Second))

				blocked := n.problem(pleg.ReasonListBlocked)
				assert.Equal(t, pods[7].Ref(), blocked.Pod)
				assert.Equal(t, culprit.ID(), blocked.Container.ID)
				assert.ErrorContains(t, n.gen.Health().Err, culprit.ID())
				assert.Empty(t, n.gen.Cache().List(), "no list is pieced together")
				if withStuckShim {
					assert.Equal(t, pods[3].Sandbox().ID(), n.problem(pleg.ReasonShimStuck).Container.ID)
				}

				release()
				assert.Len(t, n.after(slack).ofType(started), 60)
				n.requireState(pleg.HealthHealthy)
			})
		})
	}
}
