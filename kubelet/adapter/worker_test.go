package adapter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/internal/rig"
	"github.com/plegkit/plegkit/pleg"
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
		"its lock is held":      func(n node) { n.app.HoldLock() },
		"another pod's is held": func(n node) { n.Pod("other").Container("app").HoldLock() },
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
				n := newNode(t)
				sibling := n.pod.RunContainer(fake.ContainerSpec{})
				n.AddPod(fake.PodSpec{UID: "other"}).RunContainer(fake.ContainerSpec{Name: "app"})
				ours := n.start(t, mode)
				fault(n)
				ours.RequestReinspect(n.uid)
				time.Sleep(time.Millisecond)
				lastSync := time.Now()

				got, err := ours.GetForWorker(rig.Context(t), n.uid, lastSync, true)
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

		got, err := ours.GetForWorker(rig.Context(t), n.uid, start, true)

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

		got, err := ours.GetForWorker(rig.Context(t), n.uid, time.Now(), true)

		require.NoError(t, err)
		assert.ElementsMatch(t, []string{started.ID(), crashed.ID()}, signalled(got))
		assert.Equal(t, 7, got.FindContainerStatusByName(n.app.Name()).ExitCode)
		cached, err := ours.Get(n.uid)
		require.NoError(t, err)
		assert.Empty(t, signalled(cached), "other readers see no change")
	})
}
