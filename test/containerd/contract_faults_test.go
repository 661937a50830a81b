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
)

// silence is how long a call must go unanswered to count as blocked.
const silence = time.Second

// inBackground makes a call and returns the channel that will have its result.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// succeedsSoon is false for a call that stays silent.
func succeedsSoon(t *testing.T, result <-chan error) bool {
	t.Helper()
	select {
	case err := <-result:
		require.NoError(t, err)
		return true
	case <-time.After(silence):
		return false
	}
}

func heldLockBlocksListsAndEvents(t *testing.T, s subject) {
	ctx, stream := patient(t), s.subscribe(t)
	stuckPod, otherPod := runPod(t, s.Pods, "stuck"), runPod(t, s.Pods, "other")
	stuck, other := runContainer(t, s.Pods, stuckPod, "app"), runContainer(t, s.Pods, otherPod, "app")
	for _, id := range []string{stuckPod.SandboxID, otherPod.SandboxID, stuck, other} {
		expectEvent(t, stream, createdEvent, id)
		expectEvent(t, stream, startedEvent, id)
	}
	release := s.holdLock(stuck)

	require.NoError(t, s.KillContainer(ctx, other))
	list := func(filter *runtimeapi.ContainerFilter) <-chan error {
		return inBackground(func() error {
			_, err := s.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
			return err
		})
	}
	blocked := map[string]<-chan error{
		"the container list":     list(nil),
		"another pod's list":     list(&runtimeapi.ContainerFilter{LabelSelector: map[string]string{"io.kubernetes.pod.uid": otherPod.UID}}),
		"the container's status": inBackground(func() error { _, err := s.tryContainerStatus(ctx, stuck); return err }),
		"another pod's event":    inBackground(func() error { _, err := stream.Recv(); return err }),
	}
	assert.Len(t, s.sandboxes(t, nil), 2)
	assert.Equal(t, ready, s.sandboxStatus(t, stuckPod.SandboxID).GetState())
	assert.Equal(t, exited, s.containerStatus(t, other).GetState())
	stats, err := s.Runtime.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{})
	require.NoError(t, err)
	var withStats []string
	for _, container := range stats.GetStats() {
		withStats = append(withStats, container.GetAttributes().GetId())
	}
	assert.Contains(t, withStats, stuck, "stats give away the ids that the list cannot")
	time.Sleep(silence)
	for name, result := range blocked {
		require.Empty(t, result, "%s should block", name)
	}

	release()
	for name, result := range blocked {
		assert.NoError(t, <-result, name)
	}
}

func unreadStreamHangsTheRuntime(t *testing.T, s subject) {
	ctx, stream := patient(t), s.subscribe(t)
	pod := runPod(t, s.Pods, "web")
	expectEvent(t, stream, createdEvent, pod.SandboxID)

	// Other traffic can make gRPC widen its buffers and so end a hang, which
	// therefore counts only if it outlasts the lists.
	var hung <-chan error
	for round := 0; hung == nil; round++ {
		require.Less(t, round, floodRounds, "the runtime has not hung")
		result := inBackground(func() error { return floodOnce(ctx, s.Pods, pod) })
		if succeedsSoon(t, result) {
			continue
		}
		assert.Len(t, s.sandboxes(t, nil), 1, "lists still answer")
		s.containers(t, nil)
		if !succeedsSoon(t, result) {
			t.Logf("hung in round %d", round)
			hung = result
		}
	}

	go func() {
		for err := error(nil); err == nil; {
			_, err = stream.Recv()
		}
	}()
	assert.NoError(t, <-hung, "reading the stream frees the runtime")
}

func restartKeepsStateAndEndsStreams(t *testing.T, s subject) {
	ctx, stream := patient(t), s.subscribe(t)
	pod := runPod(t, s.Pods, "web")
	id := runContainer(t, s.Pods, pod, "app")
	for _, id := range []string{pod.SandboxID, id} {
		expectEvent(t, stream, createdEvent, id)
		expectEvent(t, stream, startedEvent, id)
	}
	startedAt, ip := s.containerStatus(t, id).GetStartedAt(), s.sandboxStatus(t, pod.SandboxID).GetNetwork().GetIp()

	up := s.down()
	_, err := stream.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err), "%v", err)
	_, err = s.tryContainerStatus(ctx, id)
	assert.Equal(t, codes.Unavailable, status.Code(err), "%v", err)
	up()

	require.Eventually(t, func() bool { return s.answers(ctx) }, patience, tick)
	assert.Equal(t, running, s.containerStatus(t, id).GetState())
	assert.Equal(t, startedAt, s.containerStatus(t, id).GetStartedAt())
	assert.Equal(t, ip, s.sandboxStatus(t, pod.SandboxID).GetNetwork().GetIp())
	stream = s.subscribe(t)
	require.NoError(t, s.KillContainer(ctx, id))
	expectEvent(t, stream, stoppedEvent, id) // Recovery itself has no event.
}

func (s subject) answers(ctx context.Context) bool {
	_, err := s.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
	return err == nil
}
