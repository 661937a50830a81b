package conformance

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// A stall is told from slow lists, however often either comes.

func TestTheThirdStallInARowIsLikeTheFirst(t *testing.T) {
	onContainerdForEach(t, map[string]time.Duration{"20s": 20 * time.Second, "60s": time.Minute}, func(t *testing.T, n *node, held time.Duration) {
		pods := n.AddPods(10, 1)
		n.settle()
		culprit := pods[0].Container("app")
		for _, pod := range pods[1:4] {
			release := n.blockList(culprit)
			app := pod.Container("app")
			app.Exit(1)
			require.Equal(t, types{died}, n.after(10*time.Second).of(app))
			require.Equal(t, culprit.ID(), n.problem(pleg.ReasonListBlocked).Container.ID)
			n.requireState(pleg.HealthDegraded)
			n.pass(held - 10*time.Second)
			release()
			n.pass(500 * time.Millisecond)
		}
	})
}

func TestAListCompletesInEachGapOfAStall(t *testing.T) {
	onContainerdForEach(t, map[string]time.Duration{
		"shorter than CallTimeout": 115 * time.Second,
		"ending as it cancels":     callTimeout + 100*time.Millisecond,
	}, func(t *testing.T, n *node, held time.Duration) {
		culprit := n.addLoneContainer()
		n.settle()
		release := n.blockList(culprit)
		for range 6 {
			n.pass(held)
			release()
			freed := time.Now()
			n.pass(200 * time.Millisecond)
			require.False(t, n.gen.Health().Lists.LastGood.Before(freed))
			release = n.blockList(culprit)
		}
		n.requireNeverUnhealthy()
	})
}

// slowNodeLists leaves the lists of single pods quick.
type slowNodeLists struct{ pleg.EventRuntime }

func (r slowNodeLists) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	if len(filter.GetLabelSelector()) == 0 {
		select {
		case <-time.After(10 * time.Second):
		case <-ctx.Done():
		}
	}
	return r.EventRuntime.ListContainers(ctx, filter)
}

func TestQuickPodListsDoNotMakeSlowNodeListsAStall(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(250, 1)
		n.watched = slowNodeLists{n.spy}
		n.start(pleg.Options{})
		n.pass(11 * time.Second)
		calls := n.Count(statusCalls)

		for i := range 600 {
			n.gen.RequestRelist(pods[i%len(pods)].UID())
			n.pass(time.Second)
			n.requireState(pleg.HealthHealthy)
		}
		assert.Zero(t, calls().Total)
	})
}

func TestListsThatAreTooSlowAreNamed(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(3, 1)
		n.settle()
		lift := n.inject(containerList, fake.Fault{Delay: 100 * time.Second})
		n.pass(2 * time.Minute)

		unhealthy := 0
		for range 600 {
			n.pass(time.Second)
			require.ErrorContains(t, n.problem(pleg.ReasonListSlow).Err, "took 1m40s")
			if _, err := n.gen.Healthy(); err != nil {
				unhealthy++
				require.NotContains(t, err.Error(), "no list has finished")
			}
		}
		assert.Positive(t, unhealthy, "a list's start is up to 200 s old")

		lift()
		n.pass(slack)
		n.requireState(pleg.HealthHealthy)
	})
}

func TestASlowSandboxListDoesNotHideAStall(t *testing.T) {
	onContainerdForEach(t, map[string]struct{ takes, within time.Duration }{
		"1.2s": {1200 * time.Millisecond, 15 * time.Second},
		"2.5s": {2500 * time.Millisecond, 45 * time.Second},
	}, func(t *testing.T, n *node, c struct{ takes, within time.Duration }) {
		culprit, app := n.addLoneContainer(), n.addLoneContainer()
		n.settle()
		n.inject(sandboxLists, fake.Fault{Delay: c.takes})
		culprit.HoldLock()
		app.Exit(1)

		assert.Equal(t, types{died}, n.after(c.within).of(app))
		assert.Equal(t, culprit.ID(), n.problem(pleg.ReasonListBlocked).Container.ID)
	})
}

func TestASandboxThatDiesDuringAStallIsReported(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		culprit, pod := n.addLoneContainer(), n.AddPod(fake.PodSpec{})
		n.settle()
		n.blockList(culprit)

		pod.Stop()
		assert.Equal(t, types{died}, n.after(10*time.Second).of(pod.Sandbox()))
	})
}

func TestASweepPassesContainersThatAreNeverFound(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		n.settle()
		for range 3 {
			n.inject(fake.Match{ID: n.addLoneContainer().ID()}, fake.Fault{Err: status.Error(codes.NotFound, "no such id")})
		}
		n.pass(threshold)
		app := n.addLoneContainer()
		n.after(n.prompt())
		n.inject(containerList, hang)
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.gen.RequestRelist("")

		app.Exit(1)
		assert.Equal(t, types{died}, n.after(3*time.Second+slack).of(app))
	})
}
