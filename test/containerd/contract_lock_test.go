package containerd

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

func heldLockHangsCreateStartAndRemove(t *testing.T, s subject) {
	ctx := patient(t)
	stuck := runContainer(t, s.Pods, runPod(t, s.Pods, "stuck"), "app")
	pod, stoppedPod := runPod(t, s.Pods, "other"), runPod(t, s.Pods, "stopped")
	toStart, toRemove := createContainer(t, s.Pods, pod, "start"), createContainer(t, s.Pods, pod, "remove")
	s.stopPod(t, stoppedPod)
	release := s.holdLock(stuck)

	hung := map[string]<-chan error{
		"CreateContainer": inBackground(func() error {
			_, err := s.CreateContainer(ctx, pod, realnode.ContainerSpec{Name: "create"})
			return err
		}),
		"StartContainer":   inBackground(func() error { return s.StartContainer(ctx, toStart) }),
		"RemoveContainer":  inBackground(func() error { return s.RemoveContainer(ctx, toRemove) }),
		"RunPodSandbox":    inBackground(func() error { _, err := s.RunPod(ctx, realnode.PodSpec{Name: "new"}); return err }),
		"RemovePodSandbox": inBackground(func() error { return s.RemovePod(ctx, stoppedPod) }),
	}
	// containerd 2 makes the event of a sandbox's removal first, and 1.7 last.
	wantListed := []string{"stuck", "other", "new"}
	if s.release.isContainerd2() {
		wantListed = append(wantListed, "stopped")
	}
	tookEffect := func(t assert.TestingT) {
		started, _ := s.tryContainerStatus(ctx, toStart)
		assert.Equal(t, running, started.GetState())
		_, err := s.tryContainerStatus(ctx, toRemove)
		assert.Equal(t, codes.NotFound, status.Code(err))
		sandboxes, _ := s.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
		var listed []string
		for _, sandbox := range sandboxes.GetItems() {
			listed = append(listed, sandbox.GetMetadata().GetName())
		}
		assert.ElementsMatch(t, wantListed, listed)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) { tookEffect(t) }, patience, tick, "the calls take effect before they hang")
	time.Sleep(silence)
	tookEffect(t)
	for name, result := range hung {
		require.Empty(t, result, "%s should hang", name)
	}

	release()
	for name, result := range hung {
		assert.NoError(t, <-result, name)
	}
}

func cancellingAnUpdateEndsItsLock(t *testing.T, s subject) {
	ctx := patient(t)
	stuck := runContainer(t, s.Pods, runPod(t, s.Pods, "stuck"), "app")
	reached, release := s.holdUpdates(stuck)
	defer release()
	updating, cancel := context.WithCancel(ctx)
	defer cancel()
	update := inBackground(func() error {
		_, err := s.Runtime.UpdateContainerResources(updating, &runtimeapi.UpdateContainerResourcesRequest{
			ContainerId: stuck, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
		})
		return err
	})
	reached()
	// This is the list by which an update guard tells a stall.
	list := inBackground(func() error {
		_, err := s.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{Id: stuck}})
		return err
	})
	require.False(t, succeedsSoon(t, list), "the list should block")

	cancel()

	assert.Equal(t, codes.Canceled, status.Code(<-update))
	require.NoError(t, <-list, "though the update is still held")
	assert.NotEqualValues(t, 512, s.containerStatus(t, stuck).GetResources().GetLinux().GetCpuShares())
	runContainer(t, s.Pods, runPod(t, s.Pods, "new"), "app")
}
