package driver

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/runtimes/lease"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// holdStream never waits for the machine, since a slow reader hangs containerd.
func (c *caller) holdStream(ctx context.Context) {
	err := c.stream.Hold(ctx, lease.Handler{
		Opened: func() {
			c.mailbox.post(func(in *engine.Inputs) { in.News.Opened = true })
		},
		Event: func(event *runtimeapi.ContainerEventResponse) {
			c.mailbox.signal(signalOf(event, c.config.Clock.Now()))
		},
	})
	c.mailbox.post(func(in *engine.Inputs) { in.News.Ended = reply.Shorten(err) })
}

func signalOf(event *runtimeapi.ContainerEventResponse, now time.Time) signals.Signal {
	signal := signals.Signal{
		Source:      signals.FromStream,
		ContainerID: event.GetContainerId(),
		PodUID:      event.GetPodSandboxStatus().GetMetadata().GetUid(),
	}
	if createdAt := event.GetCreatedAt(); createdAt > 0 {
		signal.Age = max(0, now.Sub(time.Unix(0, createdAt)))
	}
	switch event.GetContainerEventType() {
	case runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT:
		signal.Kinds = signals.Created
	case runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT:
		signal.Kinds = signals.Started
	case runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT:
		signal.Kinds = signals.Stopped
		signal.Notice = noticeOf(event)
	case runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT:
		signal.Kinds = signals.Deleted
	default:
		signal.Kinds = signals.Other
	}
	return signal
}

// noticeOf keeps what a stop event says of its own container.
func noticeOf(event *runtimeapi.ContainerEventResponse) *pleg.ExitNotice {
	id := event.GetContainerId()
	if id == "" {
		return nil
	}
	sandbox := event.GetPodSandboxStatus()
	pod := sandbox.GetMetadata()
	notice := &pleg.ExitNotice{
		Source: pleg.ExitSeenByStream, Sandbox: sandbox,
		Pod:       pleg.PodRef{UID: pod.GetUid(), Namespace: pod.GetNamespace(), Name: pod.GetName()},
		Container: pleg.ContainerRef{ID: id, Sandbox: id == sandbox.GetId()},
	}
	for _, status := range event.GetContainersStatuses() {
		if status.GetId() == id {
			notice.Status = status
			notice.Container.Name = status.GetMetadata().GetName()
		}
	}
	return notice
}
