package containerd

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/test/realnode"
)

func kernelWatcher(tb testing.TB) pleg.ProcessWatcher {
	watcher, err := procwatch.New(procwatch.Options{})
	require.NoError(tb, err)
	return watcher
}

func withProcesses(tb testing.TB) pleg.Options {
	return pleg.Options{ProcessWatcher: realnode.FromOutside{ProcessWatcher: kernelWatcher(tb)}}
}

func (w *watcher) awaitWatched(count int) {
	w.t.Helper()
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
		assert.Equal(c, pleg.ProcessReport{Enabled: true, Watched: count}, report.Processes)
	})
}

// kernelNotices returns a function that gives the exits that the kernel has told since.
func (w *watcher) kernelNotices() func() map[string]pleg.ProcessExit {
	var notices sync.Map
	w.Observe(w.t.Context(), pleg.Observer{ExitSeen: func(notice pleg.ExitNotice) {
		if notice.Source == pleg.ExitSeenByKernel {
			notices.Store(notice.Container.ID, notice.Exit)
		}
	}})
	return func() map[string]pleg.ProcessExit {
		exits := map[string]pleg.ProcessExit{}
		for id, exit := range notices.Range {
			exits[id.(string)] = exit.(pleg.ProcessExit)
		}
		return exits
	}
}

func (w *watcher) sawDeath(id string) bool {
	return slices.ContainsFunc(w.seen(), func(e pleg.Event) bool { return e.Type == pleg.ContainerDied && e.Container.ID == id })
}

func TestAnExitBehindAStoppedShimIsNamed(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		pod, otherPod := runPod(t, node.Pods, "frozen"), runPod(t, node.Pods, "other")
		app, other := runExitable(t, node, pod, "app"), runExitable(t, node, otherPod, "app")
		early := watch(t, mode, node.Endpoint(), withProcesses(t))
		early.awaitWatched(2)
		notices := early.kernelNotices()

		resume, err := node.StopShim(patient(t), pod)
		require.NoError(t, err)
		toldToExit := time.Now()
		require.NoError(t, app.Exit(patient(t), 42))
		exit := pleg.ProcessExit{Code: 42, CodeKnown: true}
		require.Eventually(t, func() bool { return len(notices()) > 0 }, patience, tick)
		assert.Equal(t, map[string]pleg.ProcessExit{app.ID: exit}, notices())
		// This one finds a zombie.
		late := watch(t, mode, node.Endpoint(), withProcesses(t))

		for _, w := range []*watcher{early, late} {
			problem := w.awaitProblem(pleg.ReasonProcessGone, app.ID)
			var gone *pleg.ProcessGoneError
			require.ErrorAs(t, problem.Err, &gone)
			if w == early {
				named := time.Since(toldToExit)
				t.Logf("measured: the report named the container %v after its exit", named.Round(time.Millisecond))
				assert.Less(t, named, 15*time.Second)
				assert.WithinRange(t, gone.ExitedAt, toldToExit, time.Now())
			}
			assert.Equal(t, exit, gone.Exit)
			assert.Equal(t, "frozen", problem.Pod.Name)
			assert.Equal(t, "app", problem.Container.Name)
			assert.Equal(t, pleg.HealthDegraded, w.Health().State)
			w.assertHealthy()
		}

		require.NoError(t, other.Exit(patient(t), 7))
		for _, w := range []*watcher{early, late} {
			w.awaitExit(other.ID, 7)
			assert.Equal(t, pleg.StateRunning, w.fresh(pod.UID).Containers[0].State, "only the runtime ends a container")
			assert.False(t, w.sawDeath(app.ID))
		}

		require.NoError(t, resume())
		for _, w := range []*watcher{early, late} {
			w.awaitExit(app.ID, 42)
			w.awaitState(pleg.HealthHealthy)
			w.awaitWatched(0)
			assert.Equal(t, history{pod.SandboxID: started, app.ID: died, otherPod.SandboxID: started, other.ID: died}, w.finalHistory())
		}
	})
}

func TestTheKernelBringsExitsWhileTheListIsBlocked(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		held := runContainer(t, node.Pods, runPod(t, node.Pods, "resized"), "held")
		app := runExitable(t, node, runPod(t, node.Pods, "other"), "app")
		// With no list there is no sweep, and the stall silences the stream. So only
		// the kernel can bring an exit, and no time needs judging.
		options := withProcesses(t)
		options.Period, options.MaxPeriod, options.HealthThreshold = time.Hour, time.Hour, 24*time.Hour
		unswept := watch(t, mode, node.Endpoint(), options)
		usual := watch(t, mode, node.Endpoint(), withProcesses(t))
		options.ProcessWatcher = nil
		control := watch(t, mode, node.Endpoint(), options)
		unswept.awaitWatched(2)
		usual.awaitWatched(2)
		control.await(pleg.ContainerStarted, app.ID)

		release, err := node.HoldUpdate(patient(t), held)
		require.NoError(t, err)
		usual.awaitProblem(pleg.ReasonListBlocked, held)
		require.NoError(t, app.Exit(patient(t), 7))
		event := usual.awaitExit(app.ID, 7)
		t.Logf("measured: the event came %v after the exit", event.Time.Sub(time.Unix(0, event.Status.GetFinishedAt())).Round(time.Millisecond))
		unswept.awaitExit(app.ID, 7)
		assert.False(t, control.sawDeath(app.ID), "something but the kernel told of the exit")

		require.NoError(t, release())
		usual.awaitState(pleg.HealthHealthy)
	})
}

func TestAWatcherWithoutTheNodesPIDsChangesNothing(t *testing.T) {
	t.Parallel()
	node := realnode.ForTest(t, realnode.Options{})
	pod := runPod(t, node.Pods, "web")
	app := runExitable(t, node, pod, "app")
	w := watch(t, eventedMode, node.Endpoint(), pleg.Options{ProcessWatcher: kernelWatcher(t)})
	notices := w.kernelNotices()
	w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
		require.Len(c, report.Processes.Unwatched, 1)
		assert.Equal(c, pleg.UnwatchedNotVisible, report.Processes.Unwatched[0].Reason)
		assert.Equal(c, 1, report.Processes.Unwatched[0].Count)
		assert.Zero(c, report.Processes.Watched)
		assert.Equal(c, pleg.HealthHealthy, report.State)
	})

	require.NoError(t, app.Exit(patient(t), 7))
	w.awaitExit(app.ID, 7)
	assert.Equal(t, history{pod.SandboxID: started, app.ID: died}, w.finalHistory())
	assert.Empty(t, notices())
}
