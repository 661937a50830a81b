package conformance

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

// A small change costs no work or memory for the whole pod or node.

func TestAnExitDoesNotReadThePodsDeadContainers(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		addDead(pod, 50)
		n.settle()
		calls := n.Count(statusCalls)

		app.Exit(1)
		require.Equal(t, types{died}, n.after(time.Minute).of(app))
		assert.Equal(t, 4, calls().Total, "the three that were live, and one recheck of the exit")

		n.gen.RequestReinspect(pod.UID())
		n.pass(slack)
		assert.Equal(t, 4+53, calls().Total, "a reinspection reads all")
	})
}

func TestSnapshotsShareAnUnchangedStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		before := n.fresh(pod.UID())

		app.Exit(1)
		after := n.fresh(pod.UID())
		assert.Same(t, n.in(before, sibling).Status, n.in(after, sibling).Status)
		assert.Same(t, before.Sandboxes[0].Status, after.Sandboxes[0].Status)
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestRestartsInAHugePodKeepTheHeapSmall(t *testing.T) {
	type history struct {
		dead, restarts int
		stalled        bool
	}
	for name, c := range map[string]history{
		"a stalled subscriber": {dead: 50, restarts: 700, stalled: true},
		"2,000 dead":           {dead: 2000, restarts: 40},
	} {
		t.Run(name, func(t *testing.T) {
			// The fake would keep its events, each with every status of the pod.
			inBubble(t, false, fake.Options{NoEventStream: true}, func(t *testing.T, n *node) {
				pod := n.AddPods(1, 1)[0]
				addDead(pod, c.dead)
				// The node's own subscriber would keep every event.
				gen, err := n.newGenerator(n.Runtime, pleg.Options{})
				require.NoError(t, err)
				if c.stalled {
					gen.Subscribe(t.Context())
				}
				done := make(chan error)
				go func() { done <- gen.Run(t.Context()) }()
				t.Cleanup(func() { assert.NoError(t, <-done) })
				n.pass(period / 2)
				app, before := pod.Container("app"), liveHeap()

				for range c.restarts {
					app = app.Restart()
					n.pass(period)
				}
				assert.Less(t, liveHeap()-before, int64(40<<20))
				assert.Len(t, gen.Cache().List()[0].Containers, 1+c.dead+c.restarts)
			})
		})
	}
}

func TestWatchingFailuresCostsInProportionToThem(t *testing.T) {
	// The work on the generator's goroutine is that of the reports that it is asked for.
	problemsReported := func(pods int) (total int) {
		inBubble(t, false, fake.Options{}, func(t *testing.T, n *node) {
			n.AddPods(pods, 1)
			n.inject(statusCalls, fake.Fault{Delay: time.Millisecond, Err: errBroken, Times: 2 * pods})
			n.start(pleg.Options{})
			reports := health.New(n.gen).Watch(t.Context())
			done := make(chan struct{})
			go func() {
				defer close(done)
				for report := range reports {
					total += len(report.Problems)
				}
			}()
			n.pass(10 * time.Second)
			n.requireState(pleg.HealthHealthy)
			n.stop()
			<-done
		})
		return total
	}
	small := problemsReported(250)
	require.Positive(t, small)
	assert.Less(t, problemsReported(1000), 6*small)
}
