package containerd

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

func TestPodLifecycle(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		w := watch(t, mode, node.Endpoint(), pleg.Options{})
		w.awaitStream(pleg.StreamConnected)
		followPodLifecycle(t, w, node)
	})
}

func TestOldContainerdIsPolled(t *testing.T) {
	inBothModes(t, realnode.Options{Release: realnode.Containerd16}, func(t *testing.T, mode mode, node *realnode.Node) {
		version, err := node.Runtime.Version(patient(t), &runtimeapi.VersionRequest{})
		require.NoError(t, err)
		require.Regexp(t, `^1\.6\.`, version.GetRuntimeVersion())

		w := watch(t, mode, node.Endpoint(), pleg.Options{})
		w.awaitStream(pleg.StreamUnsupported)
		followPodLifecycle(t, w, node)

		report := w.Health()
		assert.Equal(t, pleg.HealthHealthy, report.State, "problems: %v", report.Problems)
		assert.Equal(t, time.Second, report.Lists.Period)
		assert.Zero(t, report.Stream.Failures)
	})
}

func TestContainerd17IsPolled(t *testing.T) {
	inBothModes(t, realnode.Options{Release: realnode.Containerd17}, func(t *testing.T, mode mode, node *realnode.Node) {
		w := watch(t, mode, node.Endpoint(), pleg.Options{})
		w.awaitStream(pleg.StreamUnsupported)
		followPodLifecycle(t, w, node)

		report := w.Health()
		assert.Equal(t, pleg.HealthHealthy, report.State, "problems: %v", report.Problems)
		assert.Regexp(t, `^containerd v?1\.7\.`, report.RuntimeName+" "+report.RuntimeVersion)
		if mode == eventedMode {
			assert.ErrorIs(t, report.Stream.Err, pleg.ErrStreamShared)
		}
	})
}

func TestStreamAloneReportsALifecycle(t *testing.T) { onEachRelease(t, streamAloneReportsALifecycle) }

// With an hour between lists, only the stream can lead to these events.
func streamAloneReportsALifecycle(t *testing.T, options realnode.Options) {
	t.Parallel()
	node := realnode.ForTest(t, options)
	w := watch(t, eventedMode, node.Endpoint(), pleg.Options{
		Period: time.Hour, HealthThreshold: 3 * time.Hour, AllowSharedStream: options.Release == realnode.Containerd17,
	})
	w.awaitStream(pleg.StreamConnected)

	pod := runPod(t, node.Pods, "web")
	w.await(pleg.ContainerStarted, pod.SandboxID)
	app := runExitable(t, node, pod, "app")
	w.await(pleg.ContainerStarted, app.ID)
	require.NoError(t, app.Exit(patient(t), 3))
	w.awaitExit(app.ID, 3)
	require.NoError(t, node.RemoveContainer(patient(t), app.ID))
	w.await(pleg.ContainerRemoved, app.ID)
	require.NoError(t, node.StopPod(patient(t), pod))
	w.await(pleg.ContainerDied, pod.SandboxID)
	require.NoError(t, node.RemovePod(patient(t), pod))
	w.await(pleg.ContainerRemoved, pod.SandboxID)
}

func followPodLifecycle(t *testing.T, w *watcher, node *realnode.Node) {
	ctx := patient(t)
	pod := runPod(t, node.Pods, "web")
	event := w.await(pleg.ContainerStarted, pod.SandboxID)
	assert.Equal(t, pleg.PodRef{UID: pod.UID, Namespace: "default", Name: "web"}, event.Pod.PodRef)
	assert.True(t, event.Container.Sandbox)
	ips := []string{subject{Pods: node.Pods}.sandboxStatus(t, pod.SandboxID).GetNetwork().GetIp()}
	require.True(t, netip.MustParsePrefix(realnode.PodCIDR).Contains(netip.MustParseAddr(ips[0])))
	assert.Equal(t, ips, event.Pod.IPs)

	victim := createContainer(t, node.Pods, pod, "victim")
	containers := w.fresh(pod.UID).Containers
	require.Len(t, containers, 1)
	assert.Equal(t, pleg.StateCreated, containers[0].State)
	require.NoError(t, node.StartContainer(ctx, victim))
	assert.Equal(t, pleg.ContainerRef{ID: victim, Name: "victim"}, w.await(pleg.ContainerStarted, victim).Container)

	job, crasher := runExitable(t, node, pod, "job"), runExitable(t, node, pod, "crasher")
	survivor := runContainer(t, node.Pods, pod, "survivor")
	w.awaitAll(pleg.ContainerStarted, job.ID, crasher.ID, survivor)

	require.NoError(t, job.Exit(ctx, 0))
	assert.Equal(t, "Completed", w.awaitExit(job.ID, 0).Status.GetReason())
	require.NoError(t, crasher.Exit(ctx, 42))
	assert.Equal(t, "Error", w.awaitExit(crasher.ID, 42).Status.GetReason())
	require.NoError(t, node.KillContainer(ctx, victim))
	assert.Equal(t, ips, w.awaitExit(victim, 137).Pod.IPs)
	require.NoError(t, node.RemoveContainer(ctx, victim))
	w.await(pleg.ContainerRemoved, victim)

	require.NoError(t, node.StopPod(ctx, pod))
	w.awaitExit(survivor, 137)
	assert.Equal(t, ips, w.await(pleg.ContainerDied, pod.SandboxID).Pod.IPs, "containerd forgets a stopped pod's IPs")
	assert.Equal(t, ips, w.fresh(pod.UID).IPs)

	require.NoError(t, node.RemovePod(ctx, pod))
	w.awaitAll(pleg.ContainerRemoved, pod.SandboxID, job.ID, crasher.ID, survivor)
	assert.Equal(t,
		history{pod.SandboxID: wholeLife, victim: wholeLife, job.ID: wholeLife, crasher.ID: wholeLife, survivor: wholeLife},
		w.finalHistory())
	assert.Empty(t, w.Cache().List())
}
