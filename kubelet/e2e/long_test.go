//go:build measure

package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// These tests run one after another, so that none spoils another's times. Only those whose
// limits are half a minute or more run side by side.

const cuts = "plegkit_update_cuts_total"

// observe watches the node until the function that it returns is called. That
// fails the test unless the node was Ready throughout, and returns the time for which
// containerd's lists were blocked.
func (c *testCluster) observe() (stop func() (blocked time.Duration)) {
	const (
		pause = 50 * time.Millisecond
		// A list that takes this long counts in full, and so does the pause before it.
		slow = 250 * time.Millisecond
	)
	ctx, cancel := context.WithCancel(c.t.Context())
	var (
		wg               sync.WaitGroup
		blocked, longest time.Duration
		notReady         error
	)
	c.t.Cleanup(wg.Wait)
	began := time.Now()
	wg.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			sent := time.Now()
			if _, err := c.node.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{}); ctx.Err() == nil {
				assert.NoError(c.t, err)
			}
			if took := time.Since(sent); took >= slow {
				blocked, longest = blocked+pause+took, max(longest, took)
			}
		}, pause)
	})
	wg.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := c.Ready(ctx); err != nil && ctx.Err() == nil {
				notReady = err
			}
		}, time.Second)
	})
	return func() time.Duration {
		cancel()
		wg.Wait()
		watched := time.Since(began)
		share := blocked.Seconds() / watched.Seconds()
		c.measured("lists were blocked for %.1f s of %.0f s (%.1f%%), at most %.1f s at a time; cuts: %v",
			blocked.Seconds(), watched.Seconds(), 100*share, longest.Seconds(), c.metric(c.t, cuts))
		assert.NoError(c.t, notReady, "the node must stay Ready")
		return blocked
	}
}

func TestLongHeldResize(t *testing.T) {
	eachMode(t, setup{timed: true}, func(t *testing.T, c *testCluster) {
		held := c.holdAResize()
		stop := c.observe()
		held.checkTheNodeWorks()
		time.Sleep(6*time.Minute - time.Since(held.began))
		blocked := stop()
		assert.Positive(t, blocked, "the hold must have blocked lists")
		assert.Less(t, blocked, 90*time.Second)

		// As under stock, the pod's worker goes on when the call's deadline has killed runc.
		deleted := time.Now()
		c.delete("culprit")
		c.await(deleted, goal{"the wedged pod's deletion", 2*time.Minute + afterCut, c.gone("culprit")})
	})
}

func TestLongHeldResizeThatIsReleased(t *testing.T) {
	eachMode(t, setup{timed: true}, func(_ *testing.T, c *testCluster) {
		held := c.holdAResize()
		held.checkTheNodeWorks()
		held.release()
	})
}

// probedPod would be killed by one failure of its probe, which checkStarts would show.
func probedPod() v1.PodSpec {
	spec := resizablePod()
	spec.Containers[0].LivenessProbe = &v1.Probe{
		ProbeHandler:  v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"true"}}},
		PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 1,
	}
	return spec
}

func TestLongSlowResizes(t *testing.T) {
	const margin = 5 * time.Second
	eachMode(t, setup{timed: true}, func(t *testing.T, c *testCluster) {
		c.run(probedPod(), "slow")
		for i, seconds := range []int{4, 8, 20, 30, 90} {
			takes := time.Duration(seconds) * time.Second
			limit := takes + 2*time.Second
			blockedLimit := limit
			wantCuts := c.metric(t, cuts)
			if takes > 10*time.Second {
				limit = 2*takes + margin
				blockedLimit = takes + 10*time.Second + margin
				wantCuts++
			}
			require.NoError(t, c.node.SlowUpdates(c.appID("slow"), takes))
			stop := c.observe()
			began := time.Now()
			millicores := int64(50 + 10*i)
			c.resize("slow", millicores)
			c.await(began, goal{fmt.Sprintf("a resize of %v", takes), limit, c.resized("slow", millicores)})
			assert.Less(t, stop(), blockedLimit)
			assert.Equal(t, wantCuts, c.metric(t, cuts))
		}
		events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, event := range events.Items {
			assert.NotContains(t, []string{"Unhealthy", "ResizeError", "FailedSync"}, event.Reason, event.Message)
		}

		// A deletion waits for runc, as under stock, and not for a retry.
		const takes = 20 * time.Second
		require.NoError(t, c.node.SlowUpdates(c.appID("slow"), takes))
		began := time.Now()
		c.resize("slow", 200)
		time.Sleep(time.Second)
		c.delete("slow")
		c.await(began, goal{"a deletion during a resize of 20s", takes + 2*margin, c.gone("slow")})
	})
}

func TestLongHarmlessUpdate(t *testing.T) {
	const delay = 30 * time.Second
	eachMode(t, setup{timed: true, proxied: true}, func(t *testing.T, c *testCluster) {
		c.run(resizablePod(), "slow")
		c.proxy.DelayUpdates(delay)
		began := time.Now()
		c.resize("slow", 50)
		c.await(began, goal{"the resize", delay + 10*time.Second, c.resized("slow", 50)})
		assert.Greater(t, time.Since(began), delay)
		c.eventually("a count of no cuts", c.serves("/metrics", "(?m)^"+cuts+" 0$"))
	})
}

// wedgeTwenty runs twenty pods and wedges their updates.
func (c *testCluster) wedgeTwenty(spec v1.PodSpec) (names []string) {
	for i := range 20 {
		names = append(names, fmt.Sprint("wedged-", i))
	}
	c.run(spec, names...)
	// The CPU manager updates each container once, within its period of 10 s.
	time.Sleep(15 * time.Second)
	for _, name := range names {
		c.wedge(name)
	}
	return names
}

// checkNewPodsRun calls update every 10 s, for longer than the 3 minutes after which
// a stalled node turns NotReady. Meanwhile it adds a pod every 30 s.
func (c *testCluster) checkNewPodsRun(wantCuts float64, update func(round int64)) {
	const rounds, period = 27, 10 * time.Second
	stop, began := c.observe(), time.Now()
	var wg sync.WaitGroup
	defer wg.Wait()
	for round := range int64(rounds) {
		update(round)
		if round%3 == 0 {
			name, created := fmt.Sprint("new-", round/3), time.Now()
			c.create(name, plainPod())
			wg.Go(func() { c.reach(created, goal{name, 30 * time.Second, c.runs(name)}) })
		}
		time.Sleep(time.Duration(round+1)*period - time.Since(began))
	}
	stop()
	assert.GreaterOrEqual(c.t, c.metric(c.t, cuts), wantCuts)
}

func TestLongTwentyWedgedResizes(t *testing.T) {
	t.Parallel()
	eachMode(t, setup{timed: true}, func(_ *testing.T, c *testCluster) {
		names := c.wedgeTwenty(resizablePod())
		c.checkNewPodsRun(20, func(round int64) {
			for _, name := range names {
				c.resize(name, 11+round)
			}
		})
	})
}

// The CPU manager needs no prompting: once a pod has taken a CPU for itself, it
// tries every 10 s to move the others off that CPU, one after another.
func TestLongTwentyWedgedUnderTheCPUManager(t *testing.T) {
	t.Parallel()
	const config = "cpuManagerPolicy: static\nreservedSystemCPUs: '0'\n"
	eachMode(t, setup{timed: true, config: config}, func(_ *testing.T, c *testCluster) {
		c.wedgeTwenty(plainPod())
		exclusive := plainPod()
		exclusive.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse("64Mi")}
		c.create("exclusive", exclusive)
		// It waits 2 min for each.
		c.checkNewPodsRun(2, func(int64) {})
	})
}

func TestLongHeldStatus(t *testing.T) {
	eachMode(t, setup{timed: true, proxied: true}, heldStatus)
}

func TestLongStallOfAnotherClient(t *testing.T) {
	eachMode(t, setup{timed: true}, func(_ *testing.T, c *testCluster) {
		c.anotherClientsStall(func(began time.Time) {
			// Nothing can start, so the node must not claim to be Ready.
			c.await(began, goal{"NotReady, naming the culprit", patience, func(t *assert.CollectT) {
				assert.ErrorContains(t, c.Ready(c.t.Context()), "culprit")
			}})
			c.await(time.Now(), goal{"/metrics while NotReady", 5 * time.Second, c.serves("/metrics", `(?m)^plegkit_`)})
		})
		c.eventually("the node to be Ready again", func(t *assert.CollectT) { assert.NoError(t, c.Ready(c.t.Context())) })
	})
}
