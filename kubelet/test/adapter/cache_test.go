package adapter_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
)

func TestAMissIsAnEmptyStatus(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		ours := newNode(t).start(t, mode)
		got, err := ours.Get("other")
		require.NoError(t, err)
		assert.Equal(t, &kubecontainer.PodStatus{ID: "other"}, got)
		got, err = ours.GetNewerThan("other", time.Now())
		require.NoError(t, err)
		assert.Equal(t, &kubecontainer.PodStatus{ID: "other"}, got)
	})
}

func TestAPodWorkerMayChangeItsStatus(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours := n.start(t, mode)
		first, err := ours.GetNewerThan(n.uid, time.Time{})
		require.NoError(t, err)
		ip := first.IPs[0]
		first.IPs[0], first.ContainerStatuses[0].Name, first.SandboxStatuses[0] = "changed", "changed", nil

		second, err := ours.Get(n.uid)
		require.NoError(t, err)
		assert.Equal(t, []string{ip}, second.IPs)
		assert.Equal(t, "app", second.ContainerStatuses[0].Name)
		assert.NotNil(t, second.SandboxStatuses[0])
	})
}

func TestGetAnswersFromTheListUntilInspected(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.pod.Stop()
		n.Inject(fake.Match{PodUID: n.pod.UID()}, fake.Fault{Hang: true})
		ours := n.start(t, mode)
		for _, wait := range []time.Duration{0, time.Minute, 2 * time.Minute} {
			time.Sleep(wait)
			got, err := ours.Get(n.uid)
			require.NoError(t, err)
			require.Len(t, got.SandboxStatuses, 1)
			assert.Equal(t, runtimeapi.PodSandboxState_SANDBOX_NOTREADY, got.SandboxStatuses[0].GetState())
			require.Len(t, got.ContainerStatuses, 1)
			assert.Equal(t, kubecontainer.ContainerStateExited, got.ContainerStatuses[0].State)
			assert.Equal(t, kubecontainer.ContainerID{Type: rig.RuntimeName, ID: n.app.ID()}, got.ContainerStatuses[0].ID)
		}
	})
}

func TestGetNewerThanWaitsForASlowPod(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.app.Exit(9)
		time.AfterFunc(time.Minute, n.app.Hang())
		start := time.Now()

		got, err := n.start(t, mode).GetNewerThan(n.uid, time.Time{})

		require.NoError(t, err)
		assert.Equal(t, 9, got.ContainerStatuses[0].ExitCode)
		assert.WithinDuration(t, start.Add(time.Minute), time.Now(), time.Second)
	})
}

func TestANewPodsWorkerWaitsForNoOtherPod(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.app.Hang()
		ours := n.start(t, mode)

		arrived := time.Now()
		pod := n.AddPod(fake.PodSpec{})
		pod.RunContainer(fake.ContainerSpec{})
		got, err := ours.GetNewerThan(types.UID(pod.UID()), arrived)
		require.NoError(t, err)
		require.Len(t, got.ContainerStatuses, 1)
		assert.Equal(t, kubecontainer.ContainerStateRunning, got.ContainerStatuses[0].State)
		assert.Less(t, time.Since(arrived), time.Second)
	})
}

func TestGetNewerThanGivesUpAfterCallTimeout(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.app.Hang()
		start := time.Now()
		ours := rig.Start(t, n.Runtime, n.converter, adapter.Options{Mode: mode, PLEG: pleg.Options{CallTimeout: 30 * time.Second}})

		got, err := ours.GetNewerThan(n.uid, time.Time{})

		assert.Nil(t, got)
		var inspectErr *pleg.InspectError
		require.ErrorAs(t, err, &inspectErr)
		assert.Equal(t, n.app.ID(), inspectErr.Container.ID)
		require.NotErrorIs(t, err, context.Canceled, "a pod worker would not log it")
		assert.WithinRange(t, time.Now(), start.Add(30*time.Second), start.Add(33*time.Second))
	})
}

func TestAFailingStatusIsAnErrorAtOnce(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.Inject(fake.Match{ID: n.app.ID()}, fake.Fault{Err: status.Error(codes.Internal, "broken")})
		start := time.Now()
		ours := n.start(t, mode)

		_, err := ours.GetNewerThan(n.uid, time.Time{})
		assert.Equal(t, codes.Internal, status.Code(err))
		assert.WithinDuration(t, start, time.Now(), time.Second)
		_, err = ours.Get(n.uid)
		assert.Equal(t, codes.Internal, status.Code(err))
	})
}

// A pod worker could not tell how a listed-only container ended. The first list
// is new enough for the zero time, so that status may lack the later containers.
func TestAPodWorkerNeverGetsAListedOnlyContainer(t *testing.T) {
	for name, delay := range map[string]time.Duration{"queued": time.Second, "stuck": 10 * time.Second} {
		t.Run(name, func(t *testing.T) {
			rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
				n := newNode(t)
				ours := rig.Start(t, n.Runtime, n.converter, adapter.Options{Mode: mode, PLEG: pleg.Options{Window: 1}})
				n.Inject(fake.Match{PodUID: n.pod.UID()}, fake.Fault{Delay: delay})
				for range 8 {
					n.pod.RunContainer(fake.ContainerSpec{}).Exit(9)
				}
				time.Sleep(5 * time.Second)
				require.Positive(t, ours.Generator().Health().Inspections.Backlog)

				old, err := ours.GetNewerThan(n.uid, time.Time{})
				require.NoError(t, err)
				fresh, err := ours.GetNewerThan(n.uid, time.Now())
				require.NoError(t, err)

				require.Len(t, fresh.ContainerStatuses, 9)
				for _, container := range slices.Concat(old.ContainerStatuses, fresh.ContainerStatuses) {
					if container.ID.ID != n.app.ID() {
						assert.Equal(t, 9, container.ExitCode)
					}
				}
			})
		})
	}
}

func TestAStatusThatWouldCrashTheKubeletIsAnError(t *testing.T) {
	for field, altered := range map[string]rig.Altered{
		"metadata.uid":  {Sandbox: func(s *runtimeapi.PodSandboxStatus) { s.Metadata = nil }},
		"created_at":    {Sandbox: func(s *runtimeapi.PodSandboxStatus) { s.CreatedAt = 0 }},
		"metadata.name": {Container: func(s *runtimeapi.ContainerStatus) { s.Metadata = nil }},
		"image":         {Container: func(s *runtimeapi.ContainerStatus) { s.Image = nil }},
		"image_ref":     {Container: func(s *runtimeapi.ContainerStatus) { s.ImageRef = "" }},
	} {
		t.Run(field, func(t *testing.T) {
			rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
				n := newNode(t)
				altered.EventRuntime = n.Runtime
				_, err := rig.Start(t, altered, n.converter, adapter.Options{Mode: mode}).GetNewerThan(n.uid, time.Time{})
				require.ErrorIs(t, err, pleg.ErrInvalidReply)
				assert.ErrorContains(t, err, "the status has no "+field)
			})
		})
	}
}

func TestTheConversionReadsLogsAndMakesNoCall(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		log := filepath.Join(t.TempDir(), "0.log")
		require.NoError(t, os.WriteFile(log, []byte("2026-01-02T03:04:05.000000006Z stderr F last words\n"), 0o600))
		n := newNode(t)
		crashed := n.pod.RunContainer(fake.ContainerSpec{Annotations: map[string]string{
			"io.kubernetes.container.terminationMessagePolicy": "FallbackToLogsOnError",
		}})
		crashed.ExitWith(fake.Exit{Code: 1, Message: "crashed"})
		runtime := rig.Altered{EventRuntime: n.Runtime, Container: func(s *runtimeapi.ContainerStatus) { s.LogPath = log }}
		elsewhere := fake.New(fake.Options{})
		converter, calls := rig.Stock(t, elsewhere, t.TempDir()), elsewhere.Count(fake.Match{})

		got, err := rig.Start(t, runtime, converter, adapter.Options{Mode: mode}).GetNewerThan(n.uid, time.Time{})

		require.NoError(t, err)
		assert.Equal(t, "crashed: last words\n", got.FindContainerStatusByName(crashed.Name()).Message)
		assert.Zero(t, calls().Total)
	})
}

type emptyConverter struct{ adapter.Converter }

func (emptyConverter) ConvertContainerStatus(context.Context, types.UID, *runtimeapi.ContainerStatus) *kubecontainer.Status {
	return nil
}

func TestAConverterThatConvertsNothingIsAnError(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		_, err := rig.Start(t, n.Runtime, emptyConverter{n.converter}, adapter.Options{Mode: mode}).GetNewerThan(n.uid, time.Time{})
		assert.ErrorContains(t, err, "the kubelet did not convert")
	})
}
