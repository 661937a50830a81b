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

// What the event stream earns and forfeits. The relisting generator runs the
// same scenarios, and must be untouched by them.

func (n *node) requirePeriod(evented time.Duration) {
	n.t.Helper()
	want := period
	if n.evented {
		want = evented
	}
	require.Equal(n.t, want, n.gen.Health().Lists.Period)
}

func (n *node) requireStream(evented pleg.StreamState) {
	n.t.Helper()
	if n.isEvented && !n.evented {
		require.Equal(n.t, pleg.StreamUnsupported, n.gen.Health().Stream.State)
		return
	}
	if !n.evented {
		require.Equal(n.t, pleg.StreamOff, n.gen.Health().Stream.State)
		require.Zero(n.t, n.Calls(pleg.CallGetContainerEvents).Total)
		return
	}
	require.Equal(n.t, evented, n.gen.Health().Stream.State)
}

func TestHintAboutAKnownContainerNeedsNoList(t *testing.T) {
	for name, fault := range map[string]fake.StreamFault{"with its sandbox": {}, "without": {NoPayload: true}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
				pod, app, _ := n.addPod()
				created := pod.CreateContainer(fake.ContainerSpec{})
				n.settleWith(pleg.Options{Period: time.Minute})
				n.InjectStream(fault)
				lists := n.Count(sandboxLists)

				created.Start()
				assert.Equal(t, types{started}, n.after(slack).of(created))
				app.Exit(1)
				assert.Equal(t, types{died}, n.after(slack).of(app))
				pod.Stop()
				assert.Equal(t, types{died}, n.after(slack).of(pod.Sandbox()))
				assert.Zero(t, lists().Total)

				// Any other hint takes a list, and is as prompt.
				pod.Remove()
				assert.Len(t, n.after(slack).ofType(removed), 4)
				n.addPod()
				assert.Len(t, n.after(slack).ofType(started), 3)
			})
		})
	}
}

func TestPeriodStretchesFromTheStartOnContainerd(t *testing.T) {
	onContainerd(t, func(_ *testing.T, n *node) {
		n.addPod()
		n.settle()
		n.pass(time.Minute)
		n.requirePeriod(maxPeriod)
	})
}

func TestContainerdsStreamMustEarnThePeriodOnceItHasMissedAChange(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		mend := n.InjectStream(fake.StreamFault{Drop: 1})
		n.settle()
		n.pass(time.Minute)

		app.Exit(1)
		assert.Equal(t, types{died}, n.after(n.nextList()).of(app))
		n.pass(time.Minute)
		n.requirePeriod(period)

		mend()
		n.earnMaxPeriod()
	})
}

// CRI-O's version does not tell whether its stream works.
func TestPeriodIsEarnedByARealChange(t *testing.T) {
	onBothWith(t, fake.Options{Profile: fake.CRIO}, func(t *testing.T, n *node) {
		n.settle()
		n.pass(time.Minute)
		n.requireStream(pleg.StreamConnected)
		n.requirePeriod(period)

		n.addPod()
		var periods []time.Duration
		for range 300 {
			periods = append(periods, n.gen.Health().Lists.Period/time.Second)
			n.pass(100 * time.Millisecond)
		}
		n.requirePeriod(maxPeriod)
		if n.evented {
			assert.Equal(t, []time.Duration{1, 2, 4, 8, 10}, slices.Compact(periods))
			lists := n.Count(sandboxLists)
			n.pass(100 * time.Second)
			assert.Equal(t, 10, lists().Total)
			assert.Zero(t, n.gen.Health().Stream.Missed)
		}
	})
}

func TestPeriodIsNotEarnedByOldNews(t *testing.T) {
	onBothWith(t, fake.Options{Profile: fake.CRIO}, func(_ *testing.T, n *node) {
		deliver := n.InjectStream(fake.StreamFault{Hold: true})
		n.AddPods(3, 2)
		n.settle()
		n.pass(time.Minute)
		deliver()
		n.pass(time.Minute)
		n.requirePeriod(period)
	})
}

func TestMaxPeriodOption(t *testing.T) {
	onBoth(t, func(_ *testing.T, n *node) {
		n.settleWith(pleg.Options{MaxPeriod: 3 * time.Second})
		n.addPod()
		n.pass(time.Minute)
		n.requirePeriod(3 * time.Second)
	})
}

func TestDroppedEventIsMadeGoodWithin10s(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		n.settle()
		n.earnMaxPeriod()
		// The worst moment is just after a list.
		lists := n.Count(sandboxLists)
		n.until(n.nextList(), "a list", func() bool { return lists().Total > 0 })

		lift := n.InjectStream(fake.StreamFault{Drop: 1})
		app.Exit(1)
		lift()
		defer n.inject(statusCalls, fake.Fault{Delay: 100 * time.Millisecond})()
		assert.Equal(t, types{died}, n.after(10*time.Second).of(app), "the status's own time counts")

		n.pass(2*time.Second + slack)
		n.requirePeriod(period)
		if n.evented {
			assert.EqualValues(t, 1, n.gen.Health().Stream.Missed)
		}
		n.pass(time.Minute)
		n.requirePeriod(period)
		n.earnMaxPeriod()
	})
}

func TestHintThatTrailsAListIsNotMissed(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.earnMaxPeriod()

		deliver := n.InjectStream(fake.StreamFault{Hold: true})
		app.Exit(1)
		n.gen.RequestRelist(pod.UID())
		require.Equal(t, types{died}, n.after(1500*time.Millisecond).of(app))
		deliver()
		n.pass(5 * time.Second)
		n.requirePeriod(maxPeriod)
		assert.Zero(t, n.gen.Health().Stream.Missed)
	})
}

func TestLostStreamIsRetriedForever(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(2, 1)
		n.settle()
		n.earnMaxPeriod()
		attempts := n.Count(only(pleg.CallGetContainerEvents))
		lift := n.inject(only(pleg.CallGetContainerEvents), fake.Fault{Err: errBroken})
		n.EndStreams(errBroken)

		app := pods[0].Container("app")
		app.Exit(1)
		assert.Equal(t, types{died}, n.after(period+slack).of(app))
		n.pass(10 * time.Minute)
		n.requirePeriod(period)
		n.requireStream(pleg.StreamLost)
		if n.evented {
			assert.InDelta(t, 200, attempts().Total, 60, "one every 3 s")
			n.problem(pleg.ReasonStreamLost)
		}

		lift()
		n.pass(5 * time.Second)
		n.requireStream(pleg.StreamConnected)
		n.requireState(pleg.HealthHealthy)
		n.requireOnTime(pods[1])
	})
}

// requirePollingQuietly is how to live with a runtime that has no stream.
func (n *node) requirePollingQuietly() {
	_, app, _ := n.addPod()
	n.settle()
	lists := n.Count(sandboxLists)
	n.pass(5 * time.Minute)
	assert.InDelta(n.t, 300, lists().Total, 1)
	app.Exit(1)
	assert.Equal(n.t, types{died}, n.after(period+slack).of(app))

	n.requireStream(pleg.StreamUnsupported)
	assert.NotContains(n.t, n.statesSeen(), pleg.HealthDegraded)
	n.requireState(pleg.HealthHealthy)
	if n.evented {
		assert.Len(n.t, n.logged("stream"), 1)
		attempts := n.Calls(pleg.CallGetContainerEvents).Total
		assert.Greater(n.t, attempts, 5)
		assert.Less(n.t, attempts, 130, "at most one every 3 s")
	}
}

func TestRuntimeWithoutAStream(t *testing.T) {
	onBothWith(t, fake.Options{NoEventStream: true}, func(_ *testing.T, n *node) { n.requirePollingQuietly() })
}

func TestRuntimeThatGainsAStream(t *testing.T) {
	onContainerd(t, func(_ *testing.T, n *node) {
		pod, _, _ := n.addPod()
		upgrade := n.inject(only(pleg.CallGetContainerEvents), fake.Fault{Err: status.Error(codes.Unimplemented, "unknown method")})
		n.settle()
		n.pass(time.Minute)
		n.requireStream(pleg.StreamUnsupported)

		upgrade()
		n.pass(5 * time.Second)
		n.requireStream(pleg.StreamConnected)
		n.requireOnTime(pod)
	})
}
