package conformance

import (
	"context"
	"sync/atomic"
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

// These are the ways in which runtimes differ.

// onEachPath runs a scenario on the evented generator, with the runtime reached in each way.
func onEachPath(t *testing.T, options fake.Options, run scenario) {
	for name, connect := range map[string]func(*node){
		"in process":          func(n *node) { n.watched = n.Runtime },
		"in process, wrapped": func(*node) {},
		"over gRPC":           func(n *node) { n.overGRPC() },
		"over gRPC, wrapped":  func(n *node) { n.overGRPC(); n.watched = struct{ pleg.EventRuntime }{n.watched} },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, true, options, func(t *testing.T, n *node) {
				connect(n)
				run(t, n)
			})
		})
	}
}

func TestASharedStreamIsLeftToTheKubelet(t *testing.T) {
	for _, profile := range []fake.Profile{fake.Containerd17, fake.CRIO127} {
		t.Run(string(profile), func(t *testing.T) {
			onEachPath(t, fake.Options{Profile: profile}, func(t *testing.T, n *node) {
				kubelet, err := n.GetContainerEvents(t.Context())
				require.NoError(t, err)
				var stops atomic.Int64
				go func() {
					for event, err := kubelet.Recv(); err == nil; event, err = kubelet.Recv() {
						if event.GetContainerEventType() == runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT {
							stops.Add(1)
						}
					}
				}()
				pods := n.AddPods(20, 1)
				n.settle()
				for _, pod := range pods {
					pod.Container("app").Exit(1)
				}

				assert.Len(t, n.after(period+slack).ofType(died), 20)
				assert.EqualValues(t, 20, stops.Load())
				n.pass(time.Minute)
				assert.Equal(t, 1, n.Calls(pleg.CallGetContainerEvents).Total, "the kubelet's own")
				assert.LessOrEqual(t, n.Calls("Version").Total, 3, "once for the stream, and once a minute")
				report := n.gen.Health()
				assert.Equal(t, pleg.StreamUnsupported, report.Stream.State)
				require.ErrorIs(t, report.Stream.Err, pleg.ErrStreamShared)
				assert.ErrorContains(t, report.Stream.Err, report.RuntimeVersion)
				n.requireState(pleg.HealthHealthy)
			})
		})
	}
}

func TestASharedStreamIsOpenedOnRequest(t *testing.T) {
	onEachPath(t, fake.Options{Profile: fake.Containerd17}, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		n.settleWith(pleg.Options{AllowSharedStream: true})
		app.Exit(1)

		assert.Equal(t, types{died}, n.after(slack).of(app))
		assert.Equal(t, pleg.StreamConnected, n.gen.Health().Stream.State)
	})
}

// cri-o#9004
func TestTheStreamOfACRIOThatCanPanicStaysClosedUnlessAskedFor(t *testing.T) {
	options := fake.Options{Profile: fake.CRIO, Version: "1.32.13"}
	t.Run("by default", func(t *testing.T) {
		onEachPath(t, options, func(t *testing.T, n *node) {
			_, app, _ := n.addPod()
			n.settle()
			n.pass(3 * time.Minute)
			app.Exit(1)

			assert.Equal(t, types{died}, n.after(period+slack).of(app))
			assert.Zero(t, n.streams().Total)
			n.requireStream(pleg.StreamUnsupported)
			n.requireState(pleg.HealthHealthy)
			cause := n.gen.Health().Stream.Err
			assert.ErrorIs(t, cause, pleg.ErrStreamShared)
			assert.ErrorContains(t, cause, `cri-o "1.32.13": it can panic when a subscriber leaves`)
		})
	})
	t.Run("on request", func(t *testing.T) {
		onEachPath(t, options, func(_ *testing.T, n *node) {
			n.settleWith(pleg.Options{AllowSharedStream: true})
			n.requireStream(pleg.StreamConnected)
		})
	})
}

func TestARuntimeThatIsReplacedInPlaceIsAskedAgain(t *testing.T) {
	onEachPath(t, fake.Options{Version: "v2.1.0"}, func(t *testing.T, n *node) {
		n.addPod()
		n.settle()
		requireRuntime := func(version string, stream pleg.StreamState) {
			t.Helper()
			report := n.gen.Health()
			require.Equal(t, "containerd "+version, report.RuntimeName+" "+report.RuntimeVersion)
			require.Equal(t, stream, report.Stream.State)
		}
		requireRuntime("v2.1.0", pleg.StreamConnected)

		n.RestartAs(fake.Options{Profile: fake.Containerd17, Version: "v1.7.30"})
		n.pass(5 * time.Second)
		requireRuntime("v1.7.30", pleg.StreamUnsupported)
		assert.Zero(t, n.Calls(pleg.CallGetContainerEvents).InFlight)

		// With no stream to break and no list in flight, nothing tells of this restart.
		n.RestartAs(fake.Options{Version: "v2.2.0"})
		n.pass(time.Minute + 2*period)
		requireRuntime("v2.2.0", pleg.StreamConnected)
	})
}

func TestLeftoverSandboxesOfCRIDockerdWedgeNoPod(t *testing.T) {
	onEachPath(t, fake.Options{Profile: fake.CRIDockerd}, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		pod.Sandbox().RemoveLeavingCheckpoint()

		assert.Equal(t, types{died, removed}, n.after(time.Minute).of(pod.Sandbox()))
		assert.Empty(t, n.gen.Cache().List())
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

func TestAContainerThatIsRemovedAfterItsListRaisesNoAlarm(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Delay: 100 * time.Millisecond})
		app.Exit(1)
		reader := n.beginRead(n.gen.Cache().GetNewerThan, pod.UID(), time.Minute)
		n.pass(50 * time.Millisecond)
		app.Remove()

		require.NoError(t, (<-reader).err)
		assert.Equal(t, types{died, removed}, n.after(n.nextList()).of(app))
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

func TestARuntimeThatIsDownIsNoPodsFault(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 1)
		n.settle()
		n.earnMaxPeriod()
		// The stream has a connection of its own, which works.
		lift := n.inject(fake.Match{}, fake.Fault{Err: status.Error(codes.Unavailable, "connection refused")})
		for _, pod := range pods {
			pod.Container("app").Exit(1)
		}
		for range 150 {
			n.pass(100 * time.Millisecond)
			problems := n.gen.Health().Problems
			require.Len(t, problems, 1)
			require.Equal(t, pleg.ReasonListFailing, problems[0].Reason)
		}
		lift()

		assert.Len(t, n.after(period+slack).ofType(died), len(pods))
		assert.Empty(t, n.logged("Status cannot be read"))
	})
}

func TestWhatCRIONeverAnnouncesIsNotMissed(t *testing.T) {
	inBubble(t, true, fake.Options{Profile: fake.CRIO}, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		other, _, lost := n.addPod()
		n.settle()
		n.earnMaxPeriod()
		pod.Remove()

		assert.Equal(t, types{died, removed}, n.after(2*maxPeriod).of(app))
		assert.Zero(t, n.gen.Health().Stream.Missed)
		n.requirePeriod(maxPeriod)

		t.Cleanup(n.InjectStream(fake.StreamFault{Drop: 1}))
		lost.Remove()
		assert.Len(t, n.after(2*maxPeriod).inPod(other.UID()), 2)
		assert.EqualValues(t, 1, n.gen.Health().Stream.Missed, "a container's own removal is announced")
	})
}

func TestContainerdsWorkaroundsAreSpentOnNoOtherRuntime(t *testing.T) {
	onOtherProfiles(t, func(t *testing.T, n *node) {
		n.AddPods(5, 2)
		n.settle()
		calls := n.Count(statusCalls)
		n.inject(containerList, hang)
		n.pass(time.Minute)

		n.problem(pleg.ReasonListBlocked)
		assert.Zero(t, calls().Total)
		assert.Zero(t, n.Calls(pleg.CallListContainerStats).Total)
	}, fake.CRIO, fake.CRIDockerd)
}

func TestALateReasonIsFoundWhateverTheExitCode(t *testing.T) {
	onBothForEach(t, map[string]int32{"0": 0, "1": 1, "143": 143}, func(t *testing.T, n *node, code int32) {
		_, app, _ := n.addPod()
		n.settle()
		app.Exit(code)
		require.Equal(t, types{died}, n.after(period+slack).types())
		app.SetReason("OOMKilled")

		late := n.after(2 * time.Second)
		require.Equal(t, types{podSync}, late.types())
		assert.Equal(t, "OOMKilled", n.in(late[0].Pod, app).Status.GetReason())
	})
}

func TestAFailedStartIsFoundWithoutWaitingForAList(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		n.earnMaxPeriod()
		created := pod.CreateContainer(fake.ContainerSpec{})
		n.pass(n.prompt())
		created.FailStart("no such file")

		assert.Equal(t, types{died}, n.after(2*period).of(created))
	})
}

func TestADeadSandboxIsReadAgainWhenARecheckFoundItsPodsChange(t *testing.T) {
	inBubble(t, false, fake.Options{}, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{})
		created := pod.CreateContainer(fake.ContainerSpec{})
		pod.Sandbox().Die()
		n.start(pleg.Options{})
		n.pass(slack)
		pod.Sandbox().Stop()
		created.FailStart("no such file")
		n.pass(period)

		assert.Empty(t, n.fresh(pod.UID()).Sandboxes[0].Status.GetNetwork().GetIp())
	})
}

func TestRechecksOfAStateThatLastsAreBounded(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		calls := n.Count(fake.Match{ID: pod.CreateContainer(fake.ContainerSpec{}).ID()})
		n.settle()
		n.pass(10 * time.Minute)

		assert.InDelta(t, 1+6, calls().Total, 1, "the stream may replay its creation")
	})
}

func TestTheLatestAttemptComesFirstAfterTheClockGoesBack(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		n.settle()
		n.StepClock(-time.Hour)
		latest := pod.Container("app").Restart()

		containers := n.fresh(pod.UID()).Containers
		require.Len(t, containers, 2)
		assert.Equal(t, latest.ID(), containers[0].ID)
	})
}

func TestUnlabelledPodsNeverCarryAnothersNameOrIP(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.start(pleg.Options{})
		owners := map[string]*fake.Pod{}
		ips := map[*fake.Pod]string{}
		for _, noUID := range []bool{true, false, true} {
			pod := n.AddPod(fake.PodSpec{Unlabelled: true, NoUID: noUID, Containers: []fake.ContainerSpec{{Unlabelled: true}}})
			owners[pod.Sandbox().ID()], owners[pod.Container("app").ID()] = pod, pod
			ips[pod] = pod.Sandbox().Status().GetNetwork().GetIp()
			n.pass(n.nextList())
		}
		for pod := range ips {
			pod.Remove()
			n.pass(n.nextList())
		}

		all := n.events.take().where(func(e pleg.Event) bool { return e.Type != podSync })
		require.Len(t, all, 3*len(owners))
		for _, event := range all {
			owner := owners[event.Container.ID]
			assert.Contains(t, []string{"", owner.Ref().Name}, event.Pod.Name)
			assert.Subset(t, []string{ips[owner]}, event.Pod.IPs)
		}
	})
}

func TestOpeningEventsAreMarked(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, crashed := n.addPod()
		crashed.Exit(1)
		n.start(pleg.Options{})
		initial := func(e pleg.Event) bool { return e.Initial }
		opening := n.after(slack)
		require.Len(t, opening, 3)
		assert.Equal(t, opening, opening.where(initial))

		app.Exit(1)
		pod.RunContainer(fake.ContainerSpec{})
		later := n.after(n.prompt())
		require.Len(t, later, 2)
		assert.Empty(t, later.where(initial))

		late := n.subscribe()
		late.read()
		n.pass(slack)
		assert.Len(t, late.take().where(initial), 4)
	})
}

// blindRuntime hides the caller's context from the runtime, and so all but plain CRI.
type blindRuntime struct{ pleg.EventRuntime }

func (b blindRuntime) ListPodSandbox(_ context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return b.EventRuntime.ListPodSandbox(context.Background(), filter)
}

func TestARuntimeThatCannotBeAskedIsStillSwept(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		n.watched = blindRuntime{n.watched}
		_, culprit, _ := n.addPod()
		n.settle()
		t.Cleanup(culprit.HoldLock())
		n.pass(n.nextList() + 3*time.Second + inspectTimeout)

		assert.Empty(t, n.gen.Health().RuntimeName)
		assert.Equal(t, culprit.ID(), n.problem(pleg.ReasonListBlocked).Container.ID)
	})
}
