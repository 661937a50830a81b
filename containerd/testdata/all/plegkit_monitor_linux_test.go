package server

import (
	"context"
	"testing"

	"github.com/containerd/typeurl/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	eventtypes "github.com/containerd/containerd/api/events"
)

// stubExchange is a source of containerd's own events.
type stubExchange chan *eventEnvelope

func (e stubExchange) Subscribe(ctx context.Context, _ ...string) (<-chan *eventEnvelope, <-chan error) {
	ended := make(chan error)
	context.AfterFunc(ctx, func() { close(ended) })
	return e, ended
}

func oomEnvelope(t *testing.T, id string) *eventEnvelope {
	t.Helper()
	event, err := typeurl.MarshalAny(&eventtypes.TaskOOM{ContainerID: id})
	require.NoError(t, err)
	return &eventEnvelope{Namespace: "k8s.io", Event: event}
}

func exitEvent(id string, code uint32) *eventtypes.TaskExit {
	return &eventtypes.TaskExit{ContainerID: id, ID: id, ExitStatus: code, ExitedAt: timestamppb.Now()}
}

func TestCuredOOMOfAHeldContainerHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	held := f.running("held")
	other := f.running("other")
	release := f.hold(held)
	exchange := make(stubExchange, 2)
	exchange <- oomEnvelope(t, "held")
	exchange <- oomEnvelope(t, "other")

	startFixtureMonitor(t, f.cri, exchange)

	f.awaitStatus(other, func(status *runtime.ContainerStatus) bool { return status.GetReason() == oomExitReason })
	release()
	f.awaitStoredOOM(held)
	f.awaitStoredOOM(other)
}

func TestCuredRetriedExitOfAHeldContainerHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	held := f.running("held")
	other := f.running("other")
	release := f.hold(held)
	retry := startFixtureMonitor(t, f.cri, make(stubExchange))

	retry("held", exitEvent("held", 1))
	receive(t, held.task.deleted, "the first retry")
	retry("other", exitEvent("other", 2))

	receive(t, other.stored.Stopped(), "the other container's exit")
	assert.EqualValues(t, 2, f.status(other).GetExitCode())
	release()
	receive(t, held.stored.Stopped(), "the held container's exit")
}

// awaitStoredOOM waits for the write too, which must not outlive the test's folders.
func (f fixture) awaitStoredOOM(c fixtureContainer) {
	f.t.Helper()
	stored := func() bool { return c.stored.Status.Get().Reason == oomExitReason }
	require.Eventually(f.t, stored, fixturePatience, fixtureTick)
}
