package driver

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/guard"
	"github.com/plegkit/plegkit/pleg"
)

// StreamOpener is a runtime's GetContainerEvents.
type StreamOpener func(context.Context) (pleg.EventStream, error)

func (c *caller) startStream() {
	c.spawn(func() {
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		err := guard.Call(func() error { return c.drainStream(ctx) })
		c.mailbox.post(func(in *engine.Inputs) { in.News.Ended = err })
	})
}

// drainStream never waits for the machine, since a slow reader hangs containerd.
func (c *caller) drainStream(ctx context.Context) error {
	stream, err := c.openStream(ctx)
	if err != nil {
		return err
	}
	c.mailbox.post(func(in *engine.Inputs) { in.News.Opened = true })
	for ctx.Err() == nil {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		c.mailbox.signal(signalOf(event, c.config.Clock.Now()))
	}
	return ctx.Err()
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
	case runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT:
		signal.Kinds = signals.Deleted
	default:
		signal.Kinds = signals.Other
	}
	return signal
}
