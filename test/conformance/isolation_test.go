package conformance

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 1: a status call that hangs or fails delays no other pod.

var errBroken = status.Error(codes.Internal, "broken")

// waysToStick are the ways in which a status can be unreadable.
var waysToStick = map[string]fake.Fault{
	"hangs":               hang,
	"ignores its context": {Hang: true, IgnoreContext: true},
	"fails":               {Err: errBroken},
	"fails slowly":        {Delay: 5 * time.Second, Err: errBroken},
}

// requireOnTime has a pod's container exit, and requires both the event and a fresh status on time.
func (n *node) requireOnTime(pod *fake.Pod) {
	n.t.Helper()
	app := pod.Container("app")
	app.Exit(1)
	require.Equal(n.t, types{died}, n.after(n.prompt()).of(app))
	require.Equal(n.t, pleg.StateExited, n.in(n.fresh(pod.UID()), app).State)
}

func TestIsolationOfOtherPods(t *testing.T) {
	onBothForEach(t, waysToStick, func(t *testing.T, n *node, fault fake.Fault) {
		pods := n.AddPods(6, 2)
		n.settle()
		n.inject(fake.Match{ID: pods[0].Container("app").ID()}, fault)
		n.inject(fake.Match{ID: pods[1].Sandbox().ID()}, fault)
		pods[0].Container("app").Exit(1)
		pods[1].Stop()

		// As the failure begins, once it is known, after the calls are cancelled, and past the threshold.
		for i, wait := range []time.Duration{0, inspectTimeout, callTimeout, threshold} {
			n.pass(wait)
			n.requireOnTime(pods[2+i])
		}
		n.requireState(pleg.HealthDegraded)
		n.requireNeverUnhealthy()
	})
}

func TestIsolationOfSiblings(t *testing.T) {
	onBothForEach(t, waysToStick, func(t *testing.T, n *node, fault fake.Fault) {
		pod, app, sibling := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fault)
		n.inject(fake.Match{ID: pod.Sandbox().ID()}, fault)

		sibling.Exit(1)
		require.Equal(t, types{died}, n.after(n.prompt()+inspectTimeout).of(sibling))
		for range 3 {
			next := sibling.Restart()
			require.Equal(t, types{started}, n.after(n.prompt()+inspectTimeout).of(next))
			sibling = next
		}
	})
}

func TestIsolationFromAWholeWindowOfNewHangs(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		stuck := n.AddPods(window, 1)
		_, app, _ := n.addPod()
		n.settle()
		for _, pod := range stuck {
			pod.Container("app").Hang()
			pod.Container("app").Exit(1)
		}
		n.pass(n.prompt())

		app.Exit(1)
		require.Equal(t, types{died}, n.after(inspectTimeout+slack).of(app))
	})
}

func TestIsolationFromManyKnownStuckContainers(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		stuck, others := n.AddPods(3*window, 1), n.AddPods(8, 1)
		n.settle()
		for _, pod := range stuck {
			pod.Container("app").Hang()
			pod.Container("app").Exit(1)
		}
		// The calls are cancelled and sent again several times over these minutes.
		for _, pod := range others {
			n.pass(41 * time.Second)
			n.requireOnTime(pod)
		}
		n.requireNeverUnhealthy()
	})
}

func TestIsolationAt250Pods(t *testing.T) {
	onBothForEach(t, map[string]int{"1 hanging": 1, "25 hanging": 25}, func(t *testing.T, n *node, hanging int) {
		pods := n.AddPods(250, 2)
		n.settle()
		for _, pod := range pods[:hanging] {
			pod.Container("app").Hang()
			pod.Container("app").Exit(1)
		}
		for i, wait := range []time.Duration{0, period, inspectTimeout, callTimeout, threshold} {
			n.pass(wait)
			n.requireOnTime(pods[100+i])
		}
		require.Len(t, n.gen.Health().Problems, hanging)
		n.requireState(pleg.HealthDegraded)
		n.requireNeverUnhealthy()
	})
}

// When some of the hung calls come back, as when one of several mounts recovers,
// the runtime is not saturated and the rest must not count against the window.
func TestIsolationWhileSomeHungCallsAnswerLate(t *testing.T) {
	onBothForEach(t, map[string][]time.Duration{
		"one late answer":  {10 * time.Second},
		"two late answers": {5 * time.Second, 25 * time.Second},
	}, func(t *testing.T, n *node, delays []time.Duration) {
		stuck := n.AddPods(25+len(delays), 2)
		_, app, _ := n.addPod()
		n.settle()
		for i, pod := range stuck {
			fault := hang
			if i < len(delays) {
				fault = fake.Fault{Delay: delays[i], Times: 1}
			}
			n.inject(fake.Match{ID: pod.Container("app-2").ID()}, fault)
			n.gen.RequestReinspect(pod.UID())
		}
		n.pass(slices.Max(delays) + slack)

		app.Exit(1)
		took := n.until(time.Minute, "the exit", func() bool { return len(n.events.take().of(app)) > 0 })
		assert.LessOrEqual(t, took, n.prompt())
	})
}
