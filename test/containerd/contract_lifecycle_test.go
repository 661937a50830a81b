package containerd

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

const wholeID = "^[0-9a-f]{64}$"

func containerLifecycle(t *testing.T, s subject) {
	ctx, begin := patient(t), time.Now()
	pod := runPod(t, s.Pods, "web")
	id, err := s.CreateContainer(ctx, pod, realnode.ContainerSpec{Name: "app", Attempt: 2, Annotations: map[string]string{"note": "kept"}})
	require.NoError(t, err)
	assert.Regexp(t, wholeID, id)

	inState := func(state runtimeapi.ContainerState) *runtimeapi.ContainerStatus {
		t.Helper()
		list, got := s.containers(t, nil), s.containerStatus(t, id)
		require.Equal(t, []string{id}, ids(list))
		assert.Equal(t, pod.SandboxID, list[0].GetPodSandboxId())
		assert.Equal(t, got.GetCreatedAt(), list[0].GetCreatedAt())
		for _, view := range []interface {
			GetState() runtimeapi.ContainerState
			GetMetadata() *runtimeapi.ContainerMetadata
			GetImage() *runtimeapi.ImageSpec
			GetImageRef() string
			GetLabels() map[string]string
			GetAnnotations() map[string]string
		}{list[0], got} {
			assert.Equal(t, state, view.GetState())
			assert.Equal(t, "app", view.GetMetadata().GetName())
			assert.EqualValues(t, 2, view.GetMetadata().GetAttempt())
			assert.Equal(t, realnode.Image, view.GetImage().GetImage())
			assert.NotEmpty(t, view.GetImageRef())
			assert.Equal(t, map[string]string{
				"io.kubernetes.container.name": "app",
				"io.kubernetes.pod.name":       "web",
				"io.kubernetes.pod.namespace":  "default",
				"io.kubernetes.pod.uid":        pod.UID,
			}, view.GetLabels())
			assert.Equal(t, "kept", view.GetAnnotations()["note"])
		}
		return got
	}

	got := inState(created)
	assert.WithinRange(t, time.Unix(0, got.GetCreatedAt()), begin, time.Now())
	assert.Zero(t, got.GetStartedAt())

	require.NoError(t, s.StartContainer(ctx, id))
	got = inState(running)
	assert.GreaterOrEqual(t, got.GetStartedAt(), got.GetCreatedAt())
	assert.Zero(t, got.GetFinishedAt())
	assert.Empty(t, got.GetReason())

	require.NoError(t, s.KillContainer(ctx, id))
	got = inState(exited)
	assert.GreaterOrEqual(t, got.GetFinishedAt(), got.GetStartedAt())
	assert.EqualValues(t, 137, got.GetExitCode())
	assert.Equal(t, "Error", got.GetReason())

	require.NoError(t, s.KillContainer(ctx, id), "a second stop")
	assert.Equal(t, got.GetFinishedAt(), inState(exited).GetFinishedAt())

	require.NoError(t, s.RemoveContainer(ctx, id))
	assert.Empty(t, s.containers(t, nil))
	_, err = s.tryContainerStatus(ctx, id)
	assert.Equal(t, codes.NotFound, status.Code(err))
	assert.NoError(t, s.RemoveContainer(ctx, id), "a second removal")
}

func sandboxLifecycle(t *testing.T, s subject) {
	ctx, begin := patient(t), time.Now()
	pod, err := s.RunPod(ctx, realnode.PodSpec{Name: "web", Namespace: "shop", Attempt: 3, Annotations: map[string]string{"note": "kept"}})
	require.NoError(t, err)
	assert.Regexp(t, wholeID, pod.SandboxID)
	started, unstarted := runContainer(t, s.Pods, pod, "app"), createContainer(t, s.Pods, pod, "idle")

	reply, err := s.trySandboxStatus(ctx, pod.SandboxID)
	require.NoError(t, err)
	assert.Empty(t, reply.GetContainersStatuses())
	assert.Zero(t, reply.GetTimestamp())
	list := s.sandboxes(t, nil)
	require.Equal(t, []string{pod.SandboxID}, ids(list))
	for _, view := range []interface {
		GetState() runtimeapi.PodSandboxState
		GetMetadata() *runtimeapi.PodSandboxMetadata
		GetCreatedAt() int64
		GetLabels() map[string]string
		GetAnnotations() map[string]string
	}{list[0], reply.GetStatus()} {
		metadata := view.GetMetadata()
		assert.Equal(t, ready, view.GetState())
		assert.Equal(t, []string{"web", "shop", pod.UID}, []string{metadata.GetName(), metadata.GetNamespace(), metadata.GetUid()})
		assert.EqualValues(t, 3, metadata.GetAttempt())
		assert.WithinRange(t, time.Unix(0, view.GetCreatedAt()), begin, time.Now())
		assert.Equal(t, pod.UID, view.GetLabels()["io.kubernetes.pod.uid"])
		assert.Equal(t, "kept", view.GetAnnotations()["note"])
	}
	ip := reply.GetStatus().GetNetwork().GetIp()
	_, err = netip.ParseAddr(ip)
	require.NoError(t, err)

	s.stopPod(t, pod)
	stopped := s.sandboxStatus(t, pod.SandboxID)
	assert.Equal(t, notReady, stopped.GetState())
	assert.Empty(t, stopped.GetNetwork().GetIp(), "the address goes with the network")
	assert.EqualValues(t, 137, s.containerStatus(t, started).GetExitCode())
	assert.Equal(t, created, s.containerStatus(t, unstarted).GetState())

	next, err := s.RunPod(ctx, realnode.PodSpec{Name: "web", Namespace: "shop", Attempt: 4})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{pod.SandboxID, next.SandboxID}, ids(s.sandboxes(t, nil)))

	require.NoError(t, s.RemovePod(ctx, pod))
	assert.Equal(t, []string{next.SandboxID}, ids(s.sandboxes(t, nil)))
	assert.Empty(t, s.containers(t, nil), "containers go with their sandbox")
	_, err = s.trySandboxStatus(ctx, pod.SandboxID)
	assert.Equal(t, codes.NotFound, status.Code(err))
	assert.NoError(t, s.RemovePod(ctx, pod), "a second stop and removal")
}

func hostNetworkHasNoIP(t *testing.T, s subject) {
	pod, err := s.RunPod(patient(t), realnode.PodSpec{Name: "agent", HostNetwork: true})
	require.NoError(t, err)
	got := s.sandboxStatus(t, pod.SandboxID)
	assert.Empty(t, got.GetNetwork().GetIp())
	assert.Equal(t, runtimeapi.NamespaceMode_NODE, got.GetLinux().GetNamespaces().GetOptions().GetNetwork())
}

func refusedSteps(t *testing.T, s subject) {
	ctx := patient(t)
	pod := runPod(t, s.Pods, "web")
	app, late := runContainer(t, s.Pods, pod, "app"), createContainer(t, s.Pods, pod, "late")

	_, err := s.RunPod(ctx, pod.PodSpec)
	assert.Error(t, err, "a sandbox's name and attempt are reserved")
	_, err = s.CreateContainer(ctx, pod, realnode.ContainerSpec{Name: "app"})
	assert.Error(t, err, "a container's name and attempt are reserved")
	_, err = s.CreateContainer(ctx, pod, realnode.ContainerSpec{Name: "app", Attempt: 1})
	assert.NoError(t, err, "the next attempt evades the reservation, even while the last one runs")
	assert.Error(t, s.StartContainer(ctx, app), "a running container cannot start")
	assert.Equal(t, running, s.containerStatus(t, app).GetState())

	s.stopPod(t, pod)
	assert.Error(t, s.StartContainer(ctx, app), "an exited container cannot start")
	_, err = s.CreateContainer(ctx, pod, realnode.ContainerSpec{Name: "later"})
	assert.Error(t, err, "a stopped sandbox takes no container")
	assert.Error(t, s.StartContainer(ctx, late), "a stopped sandbox starts no container")
	failed := s.containerStatus(t, late)
	assert.Equal(t, exited, failed.GetState())
	assert.EqualValues(t, 128, failed.GetExitCode())
	assert.Equal(t, "StartError", failed.GetReason())
	assert.Zero(t, failed.GetStartedAt())
}

func resizeShowsInStatus(t *testing.T, s subject) {
	ctx := patient(t)
	id, err := s.RunContainer(ctx, runPod(t, s.Pods, "web"), realnode.ContainerSpec{
		Name:      "app",
		Resources: &runtimeapi.LinuxContainerResources{CpuShares: 256, MemoryLimitInBytes: 64 << 20},
	})
	require.NoError(t, err)

	_, err = s.Runtime.UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
	})
	require.NoError(t, err)

	got := s.containerStatus(t, id)
	assert.Equal(t, running, got.GetState())
	assert.EqualValues(t, 512, got.GetResources().GetLinux().GetCpuShares())
	assert.EqualValues(t, 64<<20, got.GetResources().GetLinux().GetMemoryLimitInBytes(), "a field left at zero keeps its value")
}
