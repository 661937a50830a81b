package health_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

const (
	threshold = 3 * time.Minute
	// notice covers the longest period, and the time that a call needs to count as stuck.
	notice = 15 * time.Second
	// recovery covers the longest back-off.
	recovery = 35 * time.Second
)

var errBroken = errors.New("disk on fire")

func TestStartingUntilAListSucceeds(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		require.ErrorContains(t, n.expect(pleg.HealthStarting).Err, "pleg has yet to be successful")

		lift := n.Inject(listContainers, fake.Fault{Err: errBroken})
		n.start()
		n.stays(pleg.HealthStarting, 2*threshold)
		err := n.expect(pleg.HealthStarting, pleg.ReasonListFailing).Err
		assert.Regexp(t, "^pleg has yet to be successful.*disk on fire", err.Error())
		require.ErrorIs(t, err, errBroken)

		lift()
		fakenode.Pass(recovery)
		n.expect(pleg.HealthHealthy)
	})
}

func TestStartingBehindABlockedList(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		pods := n.AddPods(2, 1)
		release := pods[0].Container("app").HoldLock()
		n.start()
		fakenode.Pass(notice)
		require.ErrorContains(t, n.expect(pleg.HealthStarting, pleg.ReasonListBlocked).Err, "ListContainers")

		pods[1].Container("app").Hang()
		release()
		fakenode.Pass(notice)
		n.expect(pleg.HealthDegraded, pleg.ReasonStatusStuck)
	})
}

func TestHealthyWithoutAnEventStream(t *testing.T) {
	for _, profile := range []fake.Profile{fake.Containerd, fake.CRIO} {
		onBothPLEGs(t, fake.Options{Profile: profile, NoEventStream: true}, func(t *testing.T, n *node) {
			n.startWith(2)
			n.stays(pleg.HealthHealthy, 2*threshold)
			report := n.expect(pleg.HealthHealthy)
			assert.Equal(t, map[fakenode.Mode]pleg.StreamState{fakenode.Evented: pleg.StreamUnsupported, fakenode.Relist: pleg.StreamOff}[n.mode], report.Stream.State)
			assert.Equal(t, time.Second, report.Lists.Period)
			assert.Contains(t, get(n.checker.DebugHandler(), "/", "text/html").Body.String(), "so it polls")
		})
	}
}

func TestHealthyUnderAStalledConsumer(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		n.gen.Subscribe(t.Context())
		n.checker.Watch(t.Context())
		n.startWith(1)
		for range 4 {
			pods := n.AddPods(200, 1)
			n.stays(pleg.HealthHealthy, threshold/6)
			for _, pod := range pods {
				pod.Remove()
			}
			n.stays(pleg.HealthHealthy, threshold/6)
		}
		events := n.expect(pleg.HealthHealthy).Events
		assert.Positive(t, events.Folded)
		require.Len(t, events.Subscribers, 1)
		assert.Greater(t, events.Subscribers[0].Lag, threshold)
	})
}

// These never make Healthy false, however long they last.
func TestDegradedAndBack(t *testing.T) {
	breakStatus := func(id func(*fake.Pod) string, fault fake.Fault) func(*node, []*fake.Pod) func() {
		return func(n *node, pods []*fake.Pod) func() {
			defer pods[0].Container("app").Exit(1)
			return n.Inject(fake.Match{ID: id(pods[0])}, fault)
		}
	}
	container := func(pod *fake.Pod) string { return pod.Container("app").ID() }
	sandbox := func(pod *fake.Pod) string { return pod.Sandbox().ID() }
	stickSome := func(count int) func(*node, []*fake.Pod) func() {
		return func(_ *node, pods []*fake.Pod) func() {
			var lifts []func()
			for _, pod := range pods[:count] {
				lifts = append(lifts, stick(pod))
			}
			return func() {
				for _, lift := range lifts {
					lift()
				}
			}
		}
	}
	for name, test := range map[string]struct {
		pods, problems int
		fault          func(*node, []*fake.Pod) (lift func())
		reason         pleg.Reason
	}{
		"one stuck pod":             {5, 1, stickSome(1), pleg.ReasonStatusStuck},
		"the only pod stuck":        {1, 1, stickSome(1), pleg.ReasonStatusStuck},
		"two stuck on a quiet node": {5, 2, stickSome(2), pleg.ReasonStatusStuck},
		"the only two stuck":        {2, 2, stickSome(2), pleg.ReasonStatusStuck},
		"all but one stuck":         {5, 4, stickSome(4), pleg.ReasonStatusStuck},
		"stuck and deaf":            {5, 1, breakStatus(container, fake.Fault{Hang: true, IgnoreContext: true}), pleg.ReasonStatusStuck},
		"stuck sandbox":             {5, 1, breakStatus(sandbox, fake.Fault{Hang: true}), pleg.ReasonStatusStuck},
		"failing status":            {5, 1, breakStatus(container, fake.Fault{Err: errBroken}), pleg.ReasonStatusFailing},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
				pods := n.startWith(test.pods)
				lift := test.fault(n, pods)
				defer lift()
				fakenode.Pass(notice)
				first := n.expect(pleg.HealthDegraded, test.reason).Problems[0]

				n.stays(pleg.HealthDegraded, 3*threshold)
				problems := n.expect(pleg.HealthDegraded, test.reason).Problems
				require.Len(t, problems, test.problems)
				assert.Equal(t, first.Since, problems[0].Since, "a retry does not restart the problem")
				assert.Equal(t, test.reason, problems[0].Reason)
				assert.NotNil(t, n.Pod(problems[0].Pod.UID))
				assert.NotEmpty(t, problems[0].Container.ID)

				lift()
				fakenode.Pass(recovery)
				n.expect(pleg.HealthHealthy)
			})
		})
	}
}

func TestDegradedEndsWhenTheStuckPodIsRemoved(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(_ *testing.T, n *node) {
		pod := n.startWith(2)[0]
		stick(pod)
		fakenode.Pass(notice)
		n.expect(pleg.HealthDegraded, pleg.ReasonStatusStuck)
		pod.Remove()
		fakenode.Pass(notice)
		n.expect(pleg.HealthHealthy)
	})
}

func TestDegradedByABacklog(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		n.startWith(1)
		n.Inject(statusCalls, fake.Fault{Delay: 50 * time.Millisecond, Queue: true})
		n.AddPods(200, 1)
		fakenode.Pass(5 * time.Second)
		assert.Positive(t, n.expect(pleg.HealthDegraded, pleg.ReasonBacklog).Inspections.Backlog)
		fakenode.Pass(time.Minute)
		n.expect(pleg.HealthHealthy)
	})
}

func TestDegradedByALostStream(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(_ *testing.T, n *node) {
		n.startWith(2)
		lift := n.Inject(eventStream, fake.Fault{Err: errBroken})
		n.EndStreams(errBroken)
		if n.mode == fakenode.Relist {
			n.stays(pleg.HealthHealthy, notice)
			return
		}
		n.stays(pleg.HealthDegraded, 2*threshold)
		n.expect(pleg.HealthDegraded, pleg.ReasonStreamLost)
		lift()
		fakenode.Pass(notice)
		n.expect(pleg.HealthHealthy)
	})
}

func TestUnhealthyWhenListsFailForTheThreshold(t *testing.T) {
	onList := func(fault fake.Fault) func(*node) func() {
		return func(n *node) func() { return n.Inject(listContainers, fault) }
	}
	for name, test := range map[string]struct {
		fault  func(*node) (lift func())
		reason pleg.Reason
		names  string
	}{
		"dead runtime": {func(n *node) func() { return n.Down() }, pleg.ReasonListFailing, "ListPodSandbox"},
		"failing list": {onList(fake.Fault{Err: errBroken}), pleg.ReasonListFailing, "ListContainers.*disk on fire"},
		"large list":   {onList(fake.Fault{Err: pleg.ErrTooLarge}), pleg.ReasonListTooLarge, "too large"},
		"deaf list":    {onList(fake.Fault{Hang: true, IgnoreContext: true}), pleg.ReasonListBlocked, "ListContainers"},
		"held lock":    {func(n *node) func() { return n.Pods()[2].Container("app").HoldLock() }, pleg.ReasonListBlocked, "ListContainers.*pod-3"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
				n.startWith(5)
				lift := test.fault(n)
				defer lift()
				fakenode.Pass(notice)
				lastGood := n.expect(pleg.HealthDegraded, test.reason).Lists.LastGood

				n.stays(pleg.HealthDegraded, time.Until(lastGood.Add(threshold))-time.Millisecond)
				fakenode.Pass(time.Until(lastGood.Add(threshold)) + time.Millisecond)
				report := n.expect(pleg.HealthUnhealthy, pleg.ReasonListStale, test.reason)
				assert.Regexp(t, `^pleg was last seen active 3m0\S* ago; threshold is 3m0s.*`+test.names, report.Err.Error())
				n.stays(pleg.HealthUnhealthy, threshold)

				lift()
				fakenode.Pass(recovery)
				n.expect(pleg.HealthHealthy)
			})
		})
	}
}

func TestAListThatRecoversInTimeIsOnlyDegraded(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		n.startWith(2)
		reports := n.checker.Watch(t.Context())
		up := n.Down()
		fakenode.Pass(threshold - time.Minute)
		up()
		fakenode.Pass(threshold)
		assert.Equal(t, []pleg.HealthState{pleg.HealthHealthy, pleg.HealthDegraded, pleg.HealthHealthy}, statesSoFar(reports))
	})
}

func TestUnhealthyWhenEveryContainerStatusHangs(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		pods := n.startWith(10)
		lift := n.Inject(containerStatus, fake.Fault{Hang: true})
		// One change is enough: the generator must find out by itself that the other pods hang too.
		stick(pods[0])
		fakenode.Pass(notice)
		n.stays(pleg.HealthDegraded, threshold-2*notice)
		fakenode.Pass(2 * notice)
		require.ErrorContains(t, n.expect(pleg.HealthUnhealthy, pleg.ReasonNoStatusAnswers).Err, "ContainerStatus")

		lift()
		fakenode.Pass(recovery)
		n.expect(pleg.HealthDegraded, pleg.ReasonStatusStuck)
	})
}

func TestAFailingHookIsNotADeadRuntime(t *testing.T) {
	for name, test := range map[string]struct {
		hook   func(context.Context) error
		state  pleg.HealthState
		reason pleg.Reason
	}{
		"error": {func(context.Context) error { return errBroken }, pleg.HealthDegraded, pleg.ReasonStatusFailing},
		"panic": {func(context.Context) error { panic(errBroken) }, pleg.HealthDegraded, pleg.ReasonStatusFailing},
		"but one that hangs looks like it": {
			func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, pleg.HealthUnhealthy, pleg.ReasonNoStatusAnswers,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPLEGs(t, fake.Options{}, func(_ *testing.T, n *node) {
				n.configure(pleg.Options{StatusHook: func(ctx context.Context, _ pleg.PodRef, _ *runtimeapi.ContainerStatus) (any, error) {
					return nil, test.hook(ctx)
				}})
				n.AddPods(5, 1)
				n.start()
				fakenode.Pass(threshold + notice)
				n.expect(test.state, test.reason)
				n.stays(test.state, 2*threshold)
			})
		})
	}
}

func TestStoppedFromEveryState(t *testing.T) {
	for state, reach := range map[pleg.HealthState]func(*node){
		pleg.HealthStarting:  func(n *node) { n.Down(); n.start() },
		pleg.HealthHealthy:   func(n *node) { n.startWith(1) },
		pleg.HealthDegraded:  func(n *node) { stick(n.startWith(1)[0]); fakenode.Pass(notice) },
		pleg.HealthUnhealthy: func(n *node) { n.startWith(1); n.Down(); fakenode.Pass(threshold + notice) },
	} {
		t.Run(string(state), func(t *testing.T) {
			onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
				reach(n)
				n.expect(state)
				n.stop()
				require.ErrorIs(t, n.expect(pleg.HealthStopped).Err, pleg.ErrStopped)
				n.stays(pleg.HealthStopped, 2*threshold)
			})
		})
	}
}

func TestABlockedListNamesItsCulpritAndLetsExitsThrough(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		pods := n.AddPods(250, 2)
		n.Inject(statusCalls, fake.Fault{Delay: 3 * time.Millisecond})
		n.start()
		fakenode.Pass(time.Minute)
		held := pods[0].Container("app")
		release := held.HoldLock()
		defer release()
		pods[249].Container("app-2").Exit(7)

		fakenode.Pass(notice + 10*time.Second)
		report := n.expect(pleg.HealthDegraded, pleg.ReasonListBlocked)
		assert.Equal(t, held.ID(), report.Problems[0].Container.ID)
		last := report.Events.Recent[len(report.Events.Recent)-1]
		assert.Equal(t, pleg.ContainerDied, last.Type)
		assert.EqualValues(t, 7, last.Status.GetExitCode())
		assert.WithinRange(t, last.Time, report.Lists.RunningSince, report.Lists.RunningSince.Add(10*time.Second))

		release()
		fakenode.Pass(notice)
		n.expect(pleg.HealthHealthy)
	})
}
