package containerd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// shimTimeout is how long containerd waits for a shim to tell a task's state.
const shimTimeout = 2 * time.Second

func (s subject) process(t *testing.T, id string) pleg.Process {
	t.Helper()
	verbose, err := s.Runtime.ContainerStatus(patient(t), &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true})
	require.NoError(t, err)
	process, err := reply.ProcessOf(verbose.GetInfo())
	require.NoError(t, err)
	return process
}

func (s subject) awaitExit(t *testing.T, id string) *runtimeapi.ContainerStatus {
	t.Helper()
	require.Eventually(t, func() bool {
		got, _ := s.tryContainerStatus(t.Context(), id)
		return got.GetState() == exited
	}, patience, tick)
	return s.containerStatus(t, id)
}

func verboseStatusHasTheProcess(t *testing.T, s subject) {
	id, exit := s.runExitable(runPod(t, s.Pods, "web"), "app")
	plain, err := s.Runtime.ContainerStatus(patient(t), &runtimeapi.ContainerStatusRequest{ContainerId: id})
	require.NoError(t, err)
	assert.Empty(t, plain.GetInfo())

	process := s.process(t, id)
	assert.Positive(t, process.PID)
	assert.Equal(t, "/pods/"+id, process.CgroupPath)

	exit(0)
	s.awaitExit(t, id)
	assert.Equal(t, pleg.Process{CgroupPath: "/pods/" + id, RuntimeType: process.RuntimeType}, s.process(t, id))
}

func stoppedShimHidesAnExit(t *testing.T, s subject) {
	ctx := patient(t)
	stuckPod, otherPod, emptyPod := runPod(t, s.Pods, "stuck"), runPod(t, s.Pods, "other"), runPod(t, s.Pods, "empty")
	dead, exit := s.runExitable(stuckPod, "app")
	sibling, unstarted := runContainer(t, s.Pods, stuckPod, "sibling"), createContainer(t, s.Pods, stuckPod, "unstarted")
	other := runContainer(t, s.Pods, otherPod, "app")
	resume := s.stopShim(stuckPod)
	exit(42)

	stats := func(filter *runtimeapi.ContainerStatsFilter) <-chan error {
		return inBackground(func() error {
			_, err := s.Runtime.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{Filter: filter})
			return err
		})
	}
	hung := map[string]<-chan error{
		"the node's stats":         stats(nil),
		"the pod's stats":          stats(&runtimeapi.ContainerStatsFilter{PodSandboxId: stuckPod.SandboxID}),
		"stats that match nothing": stats(&runtimeapi.ContainerStatsFilter{PodSandboxId: emptyPod.SandboxID}),
	}
	stop := inBackground(func() error { return s.KillContainer(ctx, sibling) })
	if s.release.isContainerd2() {
		assert.Equal(t, codes.DeadlineExceeded, status.Code(<-stop))
		require.NoError(t, ctx.Err(), "the deadline is the runtime's own")
	} else {
		hung["a stop of its container"] = stop
	}
	require.NoError(t, <-stats(&runtimeapi.ContainerStatsFilter{PodSandboxId: otherPod.SandboxID}), "another pod's stats")
	require.NoError(t, <-stats(&runtimeapi.ContainerStatsFilter{Id: unstarted}), "the stats of a container with no process")
	require.NoError(t, s.KillContainer(ctx, other))
	time.Sleep(shimTimeout + silence)

	listed := s.containers(t, &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: running}})
	assert.ElementsMatch(t, []string{dead, sibling}, ids(listed))
	assert.Len(t, s.sandboxes(t, nil), 3)
	assert.Equal(t, running, s.containerStatus(t, dead).GetState())
	assert.Positive(t, s.process(t, dead).PID)
	assert.Equal(t, ready, s.sandboxStatus(t, stuckPod.SandboxID).GetState())
	for name, result := range hung {
		require.Empty(t, result, "%s should hang", name)
	}

	resume()
	assert.EqualValues(t, 42, s.awaitExit(t, dead).GetExitCode())
	for name, result := range hung {
		assert.NoError(t, <-result, name)
	}
}
