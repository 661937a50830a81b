package conformance

import (
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Health overlooks nothing that lasts, and blames nothing that has ended.

func TestAContainerThatIsListedAndNeverFoundIsAProblem(t *testing.T) {
	onBothForEach(t, map[string]time.Duration{"exited": maxBackoff, "running": callTimeout + 2*maxBackoff}, func(t *testing.T, n *node, within time.Duration) {
		pod, app, _ := n.addPod()
		n.settle()
		lift := n.inject(fake.Match{ID: app.ID()}, fake.Fault{Err: status.Error(codes.NotFound, "no such id")})
		if n.gen.RequestReinspect(pod.UID()); within == maxBackoff {
			app.Exit(1)
		}
		n.pass(within)

		problem := n.problem(pleg.ReasonStatusFailing)
		assert.Equal(t, app.ID(), problem.Container.ID)
		assert.ErrorContains(t, problem.Err, "but not found")
		assert.Len(t, n.fresh(pod.UID()).Containers, 1, "the pod can still be read")

		lift()
		n.pass(maxBackoff + slack)
		n.requireState(pleg.HealthHealthy)
		n.requireConverged()
	})
}

func TestUnhealthyWhenEverySandboxStatusHangs(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 1)
		n.settle()
		lift := n.inject(only(pleg.CallPodSandboxStatus), hang)
		n.gen.RequestReinspect(pods[0].UID())
		n.pass(threshold - period)
		n.requireState(pleg.HealthDegraded)

		n.pass(2 * period)
		n.requireState(pleg.HealthUnhealthy)
		assert.Equal(t, pleg.CallPodSandboxStatus, n.problem(pleg.ReasonNoStatusAnswers).Call)

		lift()
		n.pass(period + slack)
		n.requireState(pleg.HealthHealthy)
	})
}

func TestCanariesFindTheFewPodsThatAnswer(t *testing.T) {
	onBothForEach(t, map[string]struct{ first, last, mostStuck int }{
		// Pods that came together share the mount, and a canary soon lands beyond them.
		"the newer half": {50, 100, 4},
		"a single pod":   {37, 38, 99},
	}, func(t *testing.T, n *node, answering struct{ first, last, mostStuck int }) {
		n.settle()
		var pods []*fake.Pod
		for range 100 {
			pods = append(pods, n.AddPods(1, 1)...)
			n.pass(n.prompt())
		}
		// The container that answered last is among those that will hang.
		n.gen.RequestReinspect(pods[0].UID())
		n.pass(slack)
		for i, pod := range pods {
			if i < answering.first || i >= answering.last {
				pod.Container("app").Hang()
			}
		}
		for _, pod := range pods[:3] {
			n.gen.RequestReinspect(pod.UID())
		}

		n.pass(2 * threshold)
		n.requireNeverUnhealthy()
		assert.LessOrEqual(t, len(n.gen.Health().Problems), answering.mostStuck)
	})
}

func TestHealthAnswersWhileTheLogSinkBlocks(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		n.inject(fake.Match{ID: n.addLoneContainer().ID()}, failure)
		gen, err := n.newGenerator(n.watched, pleg.Options{})
		require.NoError(t, err)
		logger := funcr.New(func(_, _ string) { <-t.Context().Done() }, funcr.Options{})
		done := make(chan error)
		go func() { done <- gen.Run(klog.NewContext(t.Context(), logger)) }()
		t.Cleanup(func() { assert.NoError(t, <-done) })

		n.pass(period)
		assert.Equal(t, pleg.HealthDegraded, gen.Health().State)
		n.pass(threshold)
		_, err = gen.Healthy()
		assert.ErrorContains(t, err, "pleg was last seen active")
	})
}

func TestAPodsErrorEndsWithItsProblem(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		lift := n.stick(pod, app.ID(), hang)
		n.inject(fake.Match{ID: sibling.ID()}, fake.Fault{Delay: period})
		n.gen.RequestReinspect(pod.UID())
		n.pass(slack)

		lift()
		n.pass(time.Millisecond)
		n.requireState(pleg.HealthHealthy)
		_, err := n.gen.Cache().Get(pod.UID())
		assert.NoError(t, err, "a slow sibling must not keep the error in the cache")
	})
}
