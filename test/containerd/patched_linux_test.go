package containerd

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// pastShimTimeout is longer than the 2 s after which a call that did not wait for
// an update would give up on the busy shim.
const pastShimTimeout = 4 * time.Second

func patchedNode(t *testing.T) *realnode.Node {
	t.Helper()
	return realnode.ForTest(t, realnode.Options{PatchedContainerd: true})
}

func TestPatchedContainerdSaysSoInItsVersion(t *testing.T) {
	t.Parallel()
	reply, err := patchedNode(t).Runtime.Version(patient(t), &runtimeapi.VersionRequest{})
	require.NoError(t, err)
	assert.Regexp(t, `^\d+\.\d+\.\d+\+plegkit$`, reply.GetRuntimeVersion())
}

func TestPatchedContainerdHoldsUpOnlyTheUpdatedContainer(t *testing.T) {
	t.Parallel()
	node := patchedNode(t)
	ctx := patient(t)
	// The stop must not overtake the exec, so each has its own container.
	pod := runPod(t, node.Pods, "resized")
	probed := runContainer(t, node.Pods, pod, "probed")
	stopped := runContainer(t, node.Pods, pod, "stopped")
	releaseProbed, err := node.HoldUpdate(ctx, probed)
	require.NoError(t, err)
	releaseStopped, err := node.HoldUpdate(ctx, stopped)
	require.NoError(t, err)
	exec := inBackground(func() error {
		_, err := node.Runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: probed, Cmd: []string{"sh", "-c", ":"}})
		return err
	})
	stop := inBackground(func() error { return node.KillContainer(ctx, stopped) })

	otherPod := runPod(t, node.Pods, "other")
	runContainer(t, node.Pods, otherPod, "app")
	require.NoError(t, node.RemovePod(ctx, otherPod))
	list, err := node.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	require.NoError(t, err)
	assert.Len(t, list.GetContainers(), 2)
	status, err := node.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: probed, Verbose: true})
	require.NoError(t, err)
	assert.Equal(t, runtimeapi.ContainerState_CONTAINER_RUNNING, status.GetStatus().GetState())
	stats, err := node.Runtime.ListPodSandboxStats(ctx, &runtimeapi.ListPodSandboxStatsRequest{})
	require.NoError(t, err)
	assert.Len(t, stats.GetStats(), 1)

	select {
	case err := <-exec:
		require.Failf(t, "the exec did not wait", "it returned %v", err)
	case err := <-stop:
		require.Failf(t, "the stop did not wait", "it returned %v", err)
	case <-time.After(pastShimTimeout):
	}
	require.NoError(t, releaseProbed())
	assert.NoError(t, <-exec)
	require.NoError(t, releaseStopped())
	assert.NoError(t, <-stop)
}

// A kubelet that is not stalled can send a second update, as the CPU manager does beside a resize.
func TestPatchedContainerdLetsAnExecGoBetweenTwoUpdates(t *testing.T) {
	t.Parallel()
	node := patchedNode(t)
	ctx := patient(t)
	id := runContainer(t, node.Pods, runPod(t, node.Pods, "resized"), "app")
	release, err := node.HoldUpdate(ctx, id)
	require.NoError(t, err)
	require.NoError(t, node.SlowUpdates(id, pastShimTimeout))
	// Only an update that has held the lock for over a second leaves a head start.
	time.Sleep(pastShimTimeout)
	require.NoError(t, release())
	// The second has not waited for the lock, like one from a CPU manager that was about to run.
	second := inBackground(func() error {
		_, err := node.Runtime.UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{}})
		return err
	})
	time.Sleep(200 * time.Millisecond)

	// An exec that had waited for the first update would only race with the second.
	_, err = node.Runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: []string{"sh", "-c", ":"}})

	require.NoError(t, err)
	assert.Empty(t, second, "the exec waited for the second update")
	assert.NoError(t, <-second)
}

func TestPatchedContainerdCompletesAResizeWhoseWriteHangs(t *testing.T) {
	t.Parallel()
	const limit = 64 << 20
	node := patchedNode(t)
	ctx := patient(t)
	id := runContainer(t, node.Pods, runPod(t, node.Pods, "resized"), "app")
	thaw, err := node.FreezeStatus(ctx, id)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, thaw()) })

	_, err = node.Runtime.UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: limit},
	})

	require.NoError(t, err)
	status, err := node.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	require.NoError(t, err)
	assert.EqualValues(t, limit, status.GetStatus().GetResources().GetLinux().GetMemoryLimitInBytes())
	_, err = node.Runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: []string{"sh", "-c", ":"}})
	assert.NoError(t, err)
}

func TestPatchedContainerdShowsAnExitThatItCannotWrite(t *testing.T) {
	t.Parallel()
	node := patchedNode(t)
	ctx := patient(t)
	app := runExitable(t, node, runPod(t, node.Pods, "web"), "app")
	statusDir := filepath.Join(node.Dir(), "root", "io.containerd.grpc.v1.cri", "containers", app.ID)
	require.NoError(t, os.Rename(statusDir, statusDir+".away"))

	require.NoError(t, app.Exit(ctx, 7))

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		reply, err := node.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: app.ID})
		require.NoError(c, err)
		assert.Equal(c, runtimeapi.ContainerState_CONTAINER_EXITED, reply.GetStatus().GetState())
		assert.EqualValues(c, 7, reply.GetStatus().GetExitCode())
	}, patience, tick)

	// containerd removes the container only once a retry has written its exit.
	require.Error(t, node.RemoveContainer(ctx, app.ID))
	require.NoError(t, os.Rename(statusDir+".away", statusDir))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, node.RemoveContainer(ctx, app.ID))
	}, patience, tick)
}

func TestPatchedContainerdIsNotReadyOnlyWhileItsDiskHangs(t *testing.T) {
	t.Parallel()
	node := patchedNode(t)
	ctx := patient(t)
	configPath := filepath.Join(node.Dir(), "containerd.toml")
	config, err := os.ReadFile(configPath)
	require.NoError(t, err)
	config = append(config, "[timeouts]\n'io.containerd.timeout.cri.status.stuck' = '1ns'\n"...)
	require.NoError(t, os.WriteFile(configPath, config, 0o600))
	node.KillContainerd()
	require.NoError(t, node.StartContainerd(ctx))
	runtimeReady := func() *runtimeapi.RuntimeCondition {
		reply, err := node.Runtime.Status(ctx, &runtimeapi.StatusRequest{})
		require.NoError(t, err)
		conditions := reply.GetStatus().GetConditions()
		require.Equal(t, runtimeapi.RuntimeReady, conditions[0].GetType())
		return conditions[0]
	}

	release, err := node.HoldUpdate(ctx, runContainer(t, node.Pods, runPod(t, node.Pods, "resized"), "app"))
	require.NoError(t, err)
	assert.True(t, runtimeReady().GetStatus(), "one container's fault is not the node's")

	// A write to a FIFO that nobody reads hangs, as one to a dead disk does.
	probe := filepath.Join(node.Dir(), "root", "io.containerd.grpc.v1.cri", "disk-probe")
	require.NoError(t, os.Remove(probe))
	require.NoError(t, syscall.Mkfifo(probe, 0o600))
	hung := runtimeReady()
	assert.False(t, hung.GetStatus())
	assert.Equal(t, "DiskHangs", hung.GetReason())

	require.NoError(t, release())
	assert.True(t, runtimeReady().GetStatus())
}

// The same flood hangs the stock containerd: see unreadStreamHangsTheRuntime.
func TestPatchedContainerdOutlastsAnUnreadStream(t *testing.T) {
	t.Parallel()
	node := patchedNode(t)
	// A deadline would end the stream, and so free a stock containerd too.
	unread, err := node.Runtime.GetContainerEvents(t.Context(), &runtimeapi.GetEventsRequest{})
	require.NoError(t, err)
	pod := runPod(t, node.Pods, "web")
	expectEvent(t, unread, createdEvent, pod.SandboxID)
	reader, err := node.Subscribe(t.Context())
	require.NoError(t, err)

	for round := range floodRounds {
		require.NoError(t, floodOnce(patient(t), node.Pods, pod), "round %d", round)
	}

	later := runContainer(t, node.Pods, runPod(t, node.Pods, "later"), "app")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		events := reader.Events()
		require.NotEmpty(c, events)
		assert.Equal(c, later, events[len(events)-1].GetContainerId())
	}, patience, tick)
}
