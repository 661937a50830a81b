package containerd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	createdEvent = runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT
	startedEvent = runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT
	stoppedEvent = runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT
	deletedEvent = runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT
)

type eventStream = grpc.ServerStreamingClient[runtimeapi.ContainerEventResponse]

func (s subject) subscribe(t *testing.T) eventStream {
	t.Helper()
	stream, err := s.Runtime.GetContainerEvents(patient(t), &runtimeapi.GetEventsRequest{})
	require.NoError(t, err)
	return stream
}

// expectEvent requires that the stream's very next event is this one.
func expectEvent(t *testing.T, stream eventStream, kind runtimeapi.ContainerEventType, id string) *runtimeapi.ContainerEventResponse {
	t.Helper()
	event, err := stream.Recv()
	require.NoError(t, err)
	require.Equal(t, kind.String()+" "+id, event.GetContainerEventType().String()+" "+event.GetContainerId())
	return event
}

func eventsFollowTheLifecycle(t *testing.T, s subject) {
	ctx, begin, stream := patient(t), time.Now(), s.subscribe(t)

	pod := runPod(t, s.Pods, "web")
	event := expectEvent(t, stream, createdEvent, pod.SandboxID)
	assert.Equal(t, ready, event.GetPodSandboxStatus().GetState())
	assert.WithinRange(t, time.Unix(0, event.GetCreatedAt()), begin, time.Now())
	expectEvent(t, stream, startedEvent, pod.SandboxID)

	id := createContainer(t, s.Pods, pod, "app")
	expectPayload := func(kind runtimeapi.ContainerEventType, state runtimeapi.ContainerState) {
		t.Helper()
		event := expectEvent(t, stream, kind, id)
		assert.Equal(t, pod.UID, event.GetPodSandboxStatus().GetMetadata().GetUid())
		require.Equal(t, []string{id}, ids(event.GetContainersStatuses()))
		assert.Equal(t, state, event.GetContainersStatuses()[0].GetState())
		assert.Equal(t, state, s.containers(t, nil)[0].GetState(), "the list changes before the event")
	}
	expectPayload(createdEvent, created)
	require.NoError(t, s.StartContainer(ctx, id))
	expectPayload(startedEvent, running)
	_, err := s.Runtime.UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
	})
	require.NoError(t, err, "a resize, which has no event")
	require.NoError(t, s.KillContainer(ctx, id))
	expectPayload(stoppedEvent, exited)
	require.NoError(t, s.RemoveContainer(ctx, id))
	assert.Empty(t, expectEvent(t, stream, deletedEvent, id).GetContainersStatuses())

	late := createContainer(t, s.Pods, pod, "late")
	expectEvent(t, stream, createdEvent, late)
	require.NoError(t, s.StopPod(ctx, pod))
	assert.Equal(t, notReady, expectEvent(t, stream, stoppedEvent, pod.SandboxID).GetPodSandboxStatus().GetState())
	require.Error(t, s.StartContainer(ctx, late), "a failed start, which has no event")
	require.NoError(t, s.RemovePod(ctx, pod))
	expectEvent(t, stream, deletedEvent, late)
	last := expectEvent(t, stream, deletedEvent, pod.SandboxID).GetPodSandboxStatus()
	if s.release == release17 {
		assert.Nil(t, last, "the event is made after the sandbox has gone")
		return
	}
	assert.Equal(t, pod.UID, last.GetMetadata().GetUid(), "the event is made before the sandbox goes")
	assert.Equal(t, notReady, last.GetState())
}

func firstSubscriberTakesTheBacklog(t *testing.T, s subject) {
	pod := runPod(t, s.Pods, "web")
	first := s.subscribe(t)
	expectEvent(t, first, createdEvent, pod.SandboxID)
	expectEvent(t, first, startedEvent, pod.SandboxID)

	// Nothing acknowledges a subscription, so cause events until one arrives.
	second, arrived := s.subscribe(t), make(chan *runtimeapi.ContainerEventResponse, 1)
	go func() {
		event, _ := second.Recv()
		arrived <- event
	}()
	var later []string
	for len(arrived) == 0 {
		id := createContainer(t, s.Pods, pod, "app")
		expectEvent(t, first, createdEvent, id)
		require.NoError(t, s.RemoveContainer(patient(t), id))
		expectEvent(t, first, deletedEvent, id)
		later = append(later, id)
	}
	assert.Contains(t, later, (<-arrived).GetContainerId(), "the second subscriber gets new events only")
}
