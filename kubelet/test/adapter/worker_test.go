package adapter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/utils/ptr"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// signalled returns the ids to which the kubelet would send SIGTERM.
func signalled(status *kubecontainer.PodStatus) (ids []string) {
	for _, container := range kubecontainer.ConvertPodStatusToRunningPod(rig.RuntimeName, status).Containers {
		ids = append(ids, container.ID.ID)
	}
	return ids
}

func TestOnlyATerminatingWorkerGetsTheBestKnownStatus(t *testing.T) {
	for name, fault := range map[string]func(n node){
		"a status hangs": func(n node) { n.app.Hang() },
		"a status fails": func(n node) {
			n.Inject(fake.Match{ID: n.app.ID()}, fake.Fault{Err: status.Error(codes.Internal, "broken")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
				n := newNode(t)
				sibling := n.pod.RunContainer(fake.ContainerSpec{})
				ours := n.start(t, mode)
				fault(n)
				ours.RequestReinspect(n.uid)
				time.Sleep(time.Millisecond)
				lastSync := time.Now()

				got, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, lastSync, true)
				require.NoError(t, err)
				assert.ElementsMatch(t, []string{n.app.ID(), sibling.ID()}, signalled(got))
				assert.LessOrEqual(t, time.Since(lastSync), 9*time.Second)

				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				got, err = ours.GetForWorker(ctx, n.uid, lastSync, false)
				require.Error(t, err)
				assert.Nil(t, got)
			})
		})
	}
}

// The kubelet cancels the context of a sync when its pod is deleted.
func TestADeletionEndsAWaitingSyncWithoutAStatus(t *testing.T) {
	for _, deletedAfter := range []time.Duration{time.Second, time.Minute} {
		rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
			n := newNode(t)
			n.app.Hang()
			ours, start := n.start(t, mode), time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(deletedAfter, cancel)

			got, err := ours.GetForWorker(ctx, n.uid, start, false)

			require.ErrorIs(t, err, context.Canceled)
			assert.Nil(t, got)
			assert.Equal(t, deletedAfter, time.Since(start))
		})
	}
}

func TestATerminatingWorkerWaitsForARuntimeThatIsOnlySlow(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours := n.start(t, mode)
		n.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainers}}, fake.Fault{Delay: 20 * time.Second})
		time.Sleep(time.Millisecond)
		unlisted := n.pod.RunContainer(fake.ContainerSpec{})
		start := time.Now()

		got, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, start, true)

		require.NoError(t, err)
		assert.Contains(t, signalled(got), unlisted.ID())
		assert.GreaterOrEqual(t, time.Since(start), 20*time.Second)
	})
}

func TestTheBestKnownStatusMakesUpNoExitAndMissesNoStart(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.app.Exit(7)
		started, crashed := n.pod.CreateContainer(fake.ContainerSpec{}), n.pod.RunContainer(fake.ContainerSpec{})
		crashed.Exit(1)
		crashed.Hang()
		ours := n.start(t, mode)
		started.Hang()
		started.Start()

		got, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, time.Now(), true)

		require.NoError(t, err)
		assert.ElementsMatch(t, []string{started.ID(), crashed.ID()}, signalled(got))
		assert.Equal(t, 7, got.FindContainerStatusByName(n.app.Name()).ExitCode)
		cached, err := ours.Get(n.uid)
		require.NoError(t, err)
		assert.Empty(t, signalled(cached), "other readers see no change")
	})
}

// stalls has each way in which a hook, or a sidecar's turn, would wait for the runtime.
func stalls() map[string]func(n node) (release func()) {
	return map[string]func(n node) func(){
		"its status hangs":      func(n node) func() { return n.app.Hang() },
		"its lock is held":      func(n node) func() { return n.app.HoldLock() },
		"another pod's is held": func(n node) func() { return n.Pod("other").Container("app").HoldLock() },
	}
}

// inStall calls test 10 s into a stall of a minute, with the end of a sync before it.
func inStall(t *testing.T, stall func(n node) func(), pods adapter.PodGetter, test func(t *testing.T, n node, ours *adapter.Adapter, lastSync time.Time)) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.AddPod(fake.PodSpec{UID: "other"}).RunContainer(fake.ContainerSpec{Name: "app"})
		lastSync := time.Now().Add(-time.Second)
		ours := rig.Start(t, n.Runtime, n.converter, adapter.Options{Mode: mode, Pods: pods})
		time.AfterFunc(time.Minute, stall(n))
		ours.RequestReinspect(n.uid)
		time.Sleep(10 * time.Second)
		test(t, n, ours, lastSync)
	})
}

func TestAPodThatStopsInStepsKeepsItsGracePeriod(t *testing.T) {
	for kind, pods := range map[string]adapter.PodGetter{
		"a hook":    everyPodHas{Containers: []v1.Container{{Lifecycle: &v1.Lifecycle{PreStop: &v1.LifecycleHandler{}}}}},
		"a sidecar": everyPodHas{InitContainers: []v1.Container{{RestartPolicy: ptr.To(v1.ContainerRestartPolicyAlways)}}},
		"no spec":   nil,
	} {
		for name, stall := range stalls() {
			t.Run(kind+"/"+name, func(t *testing.T) {
				inStall(t, stall, pods, func(t *testing.T, n node, ours *adapter.Adapter, lastSync time.Time) {
					if name == "its status hangs" {
						lastSync = time.Now()
					}
					start := time.Now()
					_, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, lastSync, true)
					require.NoError(t, err)
					assert.InDelta(t, 50, time.Since(start).Seconds(), 1)
				})
			})
		}
	}
}

func TestAPlainPodIsSignalledInAStall(t *testing.T) {
	for name, stall := range stalls() {
		t.Run(name, func(t *testing.T) {
			inStall(t, stall, everyPodHas{}, func(t *testing.T, n node, ours *adapter.Adapter, lastSync time.Time) {
				start := time.Now()
				got, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, lastSync, true)
				require.NoError(t, err)
				assert.Equal(t, []string{n.app.ID()}, signalled(got))
				assert.LessOrEqual(t, time.Since(start), 3*time.Second)
			})
		})
	}
}

// A sync would kill a container that fails its probe, and could not start the next.
func TestNoSyncBeginsInAStall(t *testing.T) {
	inStall(t, stalls()["another pod's is held"], everyPodHas{}, func(t *testing.T, n node, ours *adapter.Adapter, lastSync time.Time) {
		start := time.Now()
		_, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, lastSync, false)
		require.NoError(t, err)
		assert.Equal(t, 50*time.Second, time.Since(start))
	})
}

// updateRecorder is a kubelet's client that notes when it is sent an update.
type updateRecorder struct {
	internalapi.RuntimeService
	sentAt time.Time
}

func (u *updateRecorder) UpdateContainerResources(context.Context, string, *runtimeapi.ContainerResources) error {
	u.sentAt = time.Now()
	return nil
}

func TestNoUpdateBeginsInAStall(t *testing.T) {
	inStall(t, stalls()["another pod's is held"], everyPodHas{}, func(t *testing.T, n node, ours *adapter.Adapter, _ time.Time) {
		start := time.Now()
		client := &updateRecorder{}
		require.NoError(t, ours.WrapRuntimeService(client).UpdateContainerResources(fakenode.Quiet(t), n.app.ID(), nil))
		assert.Equal(t, 50*time.Second, client.sentAt.Sub(start))
	})
}

func TestAContainerThatStartsAsAStallBeginsGetsItsGracePeriod(t *testing.T) {
	for name, stall := range stalls() {
		t.Run(name, func(t *testing.T) {
			var started *fake.Container
			startAndStall := func(n node) func() {
				release := stall(n)
				started = n.pod.RunContainer(fake.ContainerSpec{})
				return release
			}
			inStall(t, startAndStall, everyPodHas{}, func(t *testing.T, n node, ours *adapter.Adapter, _ time.Time) {
				got, err := ours.GetForWorker(fakenode.Quiet(t), n.uid, time.Now(), true)
				require.NoError(t, err)
				assert.ElementsMatch(t, []string{n.app.ID(), started.ID()}, signalled(got))
			})
		})
	}
}

func TestAPodWhoseStatusRecoversIsWokenWithinAPeriod(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		lift := n.Inject(fake.Match{ID: n.app.ID()}, fake.Fault{Err: status.Error(codes.Internal, "broken")})
		events := rig.Record(t, n.start(t, mode))
		time.Sleep(95 * time.Second)
		events.Take()
		lift()
		time.Sleep(time.Second)
		assert.NotEmpty(t, events.Take())
	})
}
