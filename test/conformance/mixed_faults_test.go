package conformance

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// These are faults that look like other faults, and must not be treated as them.

var failure = fake.Fault{Err: status.Error(codes.Internal, "broken")}

func (n *node) addLoneContainer() *fake.Container { return n.AddPods(1, 1)[0].Container("app") }

func (n *node) untilEventOf(container *fake.Container, eventType pleg.EventType) time.Duration {
	n.t.Helper()
	return n.until(time.Minute, "the event", func() bool { return len(n.events.take().ofType(eventType).of(container)) > 0 })
}

func TestHangsAfterACancelledCallAreNoQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.addLoneContainer().Hang()
		n.start(pleg.Options{})
		n.pass(callTimeout + 5*time.Second)
		for range 40 {
			n.addLoneContainer().Hang()
		}
		n.pass(10 * time.Second)

		assert.LessOrEqual(t, n.untilEventOf(n.addLoneContainer(), pleg.ContainerStarted), period+slack)
	})
}

func TestHangsAfterALateAnswerAreNoQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(50, 1)
		n.settle()
		hangAndExit := func(pod *fake.Pod) (lift func()) {
			defer pod.Container("app").Exit(0)
			return pod.Container("app").Hang()
		}
		lift := hangAndExit(pods[0])
		hangAndExit(pods[1])
		n.pass(25 * time.Second)
		lift()
		n.pass(time.Second)
		for _, pod := range pods[10:45] {
			hangAndExit(pod)
		}
		n.pass(5 * inspectTimeout)

		pods[49].Container("app").Exit(0)
		assert.LessOrEqual(t, n.untilEventOf(pods[49].Container("app"), pleg.ContainerDied), n.prompt())
	})
}

func TestOneFailedCallDoesNotQueueBehindTheHungOnes(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		healthy := n.addLoneContainer()
		for range 100 {
			n.addLoneContainer().Hang()
		}
		n.start(pleg.Options{})
		n.pass(callTimeout + 8*time.Second)
		n.inject(fake.Match{ID: healthy.ID()}, fake.Fault{Err: failure.Err, Times: 1})

		healthy.Exit(0)
		assert.LessOrEqual(t, n.untilEventOf(healthy, pleg.ContainerDied), n.prompt()+period)
	})
}

func TestADeadMountUnderMostPodsIsNoDeadRuntime(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(30, 1)
		n.settle()
		for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(len(pods))[:18] {
			pods[i].Container("app").Hang()
			if i%6 == 0 {
				n.gen.RequestReinspect(pods[i].UID())
			}
		}

		n.pass(5 * threshold)
		n.requireState(pleg.HealthDegraded)
		n.requireNeverUnhealthy()
	})
}

func TestAListThatIsAlwaysSlowIsNotBlocked(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.AddPods(10, 1)
		n.inject(containerList, fake.Fault{Delay: 3500 * time.Millisecond})
		n.start(pleg.Options{})
		n.pass(20 * time.Second)
		statuses, changes := n.Count(statusCalls), len(n.statesSeen())

		n.pass(time.Minute)
		assert.Zero(t, statuses().Total)
		assert.Len(t, n.statesSeen(), changes)
	})
}

func TestSlowListsOnDemandLeaveTheRuntimeMostlyIdle(t *testing.T) {
	const listTakes, span = 300 * time.Millisecond, time.Minute
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 1)
		n.settle()
		n.inject(containerList, fake.Fault{Delay: listTakes})
		lists := n.Count(containerList)

		for range span / (50 * time.Millisecond) {
			for _, pod := range pods {
				n.gen.RequestRelist(pod.UID())
			}
			n.pass(50 * time.Millisecond)
		}
		assert.Less(t, time.Duration(lists().Total)*listTakes, span/2)
	})
}

func TestARequestCutsABackOffShort(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		lift := n.inject(fake.Match{ID: app.ID()}, failure)
		n.start(pleg.Options{})
		n.pass(2*maxBackoff + 2*time.Second)
		lift()

		n.gen.RequestReinspect(pod.UID())
		n.pass(period + slack)
		_, err := n.gen.Cache().Get(pod.UID())
		require.NoError(t, err)
	})
}

func TestOldKillsGetNoRecheck(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.addLoneContainer().Exit(137)
		n.pass(time.Hour)
		n.settle()

		n.pass(time.Minute)
		assert.Equal(t, 1, n.Calls(pleg.CallContainerStatus).Total)
	})
}
