package conformance

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Faults seen in the field, under load.

// requireSteadyAndEmpty is how a node that was busy and has been cleared should look.
func (n *node) requireSteadyAndEmpty() {
	n.t.Helper()
	n.pass(n.nextList())
	n.requireConverged()
	assert.Equal(n.t, []pleg.HealthState{pleg.HealthHealthy}, slices.DeleteFunc(n.statesSeen(),
		func(s pleg.HealthState) bool { return s == pleg.HealthStarting }))
	assert.Empty(n.t, n.gen.Cache().List())
	assert.Empty(n.t, n.gen.Health().Inspections.Slowest)
}

// k8s#45419.
func TestFieldScalingUpAndDown(t *testing.T) {
	onBothForEach(t, map[string]int{"to 50": 50, "to 200": 200}, func(t *testing.T, n *node, replicas int) {
		n.settle()
		n.inject(fake.Match{}, fake.Fault{Delay: 20 * time.Millisecond})
		for range 5 {
			pods := n.AddPods(replicas, 1)
			require.Len(t, n.after(20*time.Second).ofType(started), 2*replicas)
			for _, pod := range pods {
				pod.Remove()
			}
			require.Len(t, n.after(20*time.Second).ofType(removed), 2*replicas)
		}
		n.requireSteadyAndEmpty()
	})
}

// k8s#45419: ten one-minute jobs a minute.
func TestFieldShortJobs(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		var jobs sync.WaitGroup
		for range 100 {
			jobs.Go(func() {
				pod := n.AddPods(1, 1)[0]
				time.Sleep(time.Minute)
				pod.Container("app").Exit(0)
				pod.Stop()
				time.Sleep(10 * time.Second)
				pod.Remove()
			})
			n.pass(6 * time.Second)
		}
		jobs.Wait()
		n.requireSteadyAndEmpty()
		assert.Equal(t, 100*2*3, n.events.count())
	})
}

// k8s#45419: the records of removed pods are freed.
func TestFieldRemovedPodsAreFreed(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		comeAndGo := func(count int) (statuses []weak.Pointer[runtimeapi.ContainerStatus]) {
			pods := n.AddPods(count, 1)
			n.pass(n.prompt())
			for _, pod := range pods {
				statuses = append(statuses, weak.Make(n.fresh(pod.UID()).Containers[0].Status))
				pod.Remove()
			}
			n.after(n.nextList())
			return statuses
		}
		early := comeAndGo(20)
		// These push the early ones out of the report's recent events.
		comeAndGo(100)

		runtime.GC()
		for _, status := range early {
			require.Nil(t, status.Value())
		}
	})
}

// k8s#88153.
func TestFieldSlowRuntime(t *testing.T) {
	const pods, perCall = 100, 3 * time.Second
	onBothForEach(t, map[string]time.Duration{"a pod a second": time.Second, "all at once": 0},
		func(t *testing.T, n *node, gap time.Duration) {
			n.settle()
			n.inject(statusCalls, fake.Fault{Delay: perCall})
			begin := time.Now()
			for range pods {
				n.addPod()
				time.Sleep(gap)
			}
			// One call at a time would take 15 minutes.
			n.until(5*time.Minute, "every pod", func() bool {
				require.Less(t, time.Since(n.gen.Health().Lists.LastGood), n.nextList(), "listing goes on")
				return n.events.heardOf() == 3*pods
			})
			assert.Less(t, n.events.take()[0].Time.Sub(begin), n.prompt()+2*perCall, "each pod is published as it is done")
			n.requireNeverUnhealthy()
			n.requireConverged()
		})
}

// k8s#80203.
func TestFieldStaticPodsUnderPressure(t *testing.T) {
	onBoth(t, func(_ *testing.T, n *node) {
		n.requireFirstUnderABacklog(fake.PodSpec{Static: true}, pleg.Options{})
	})
}

// k8s#139827.
func TestFieldOneSlowQueue(t *testing.T) {
	const pods, serialCalls = 100, 2 + 3*100
	onBothForEach(t, map[string]time.Duration{
		"20ms":  20 * time.Millisecond,
		"200ms": 200 * time.Millisecond,
		"1s":    time.Second,
		"5s":    5 * time.Second,
	}, func(t *testing.T, n *node, perCall time.Duration) {
		n.AddPods(pods, 2)
		calls := n.Count(fake.Match{})
		n.inject(fake.Match{}, fake.Fault{Delay: perCall, Queue: true})
		n.start(pleg.Options{})

		serial := serialCalls * perCall
		took := n.until(3*serial, "every pod", func() bool { return n.events.heardOf() == 3*pods })
		t.Logf("%.2f times the time and %.2f times the calls of serial inspection", float64(took)/float64(serial), float64(calls().Total)/serialCalls)
		assert.LessOrEqual(t, took, serial*12/10)
		assert.LessOrEqual(t, calls().Total, serialCalls*12/10)
		n.requireConverged()
	})
}

// k8s#72482, k8s#136408.
func TestFieldConsumerStopsReading(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settleWith(pleg.Options{SubscriberBuffer: 16})
		stalled := n.subscribe()
		n.churn(rand.New(rand.NewPCG(72482, 136408)), 200)
		n.pass(threshold)
		pod, _, _ := n.addPod()
		n.pass(n.prompt())
		n.events.take()
		n.requireOnTime(pod)
		n.requireNeverUnhealthy()
		assert.Greater(t, n.gen.Health().Events.Subscribers[1].Lag, threshold)

		stalled.read()
		synctest.Wait()
		n.requireConverged(stalled)
		assert.Zero(t, n.gen.Health().Events.Subscribers[1])
	})
}
