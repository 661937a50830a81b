package criservice_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

var (
	_ criservice.Service     = internalapi.RuntimeService(nil)
	_ informer.ProcessReader = (*criservice.Client)(nil)
	_ extras.StatsLister     = (*criservice.Client)(nil)
)

func newClient(t *testing.T, service criservice.Service) *criservice.Client {
	client, err := criservice.New(service)
	require.NoError(t, err)
	return client
}

// watchWrapped runs a generator on a wrapper that hides all but pleg.EventRuntime.
func watchWrapped(t *testing.T, runtime *fake.Runtime) pleg.Generator {
	wrapped := struct{ pleg.EventRuntime }{newClient(t, serve(t, runtime))}
	gen := fakenode.Evented.Generator(t, wrapped, pleg.Options{})
	fakenode.Run(t, fakenode.Quiet(t), gen.Run)
	time.Sleep(5500 * time.Millisecond)
	return gen
}

func TestAGeneratorHearsTheStreamAndFindsTheVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		pod := runtime.AddPods(1, 1)[0]
		gen := watchWrapped(t, runtime)
		assert.Equal(t, "containerd", gen.Health().RuntimeName)

		pod.Container("app").Exit(42)
		synctest.Wait()
		cached, err := gen.Cache().Get(pod.UID())
		require.NoError(t, err)
		assert.EqualValues(t, 42, cached.Containers[0].Status.GetExitCode(), "with no list in between")
	})
}

func TestTheStreamIsALeaseBehindAWrapper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		gen := watchWrapped(t, runtime)
		time.Sleep(2 * time.Minute)

		streams := runtime.Calls(pleg.CallGetContainerEvents)
		assert.Equal(t, 3, streams.Total)
		assert.Equal(t, 1, streams.InFlight, "the others have met their deadlines")
		assert.Zero(t, gen.Health().Stream.Failures)
	})
}

func TestASharedStreamIsLeftClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{Profile: fake.Containerd17})
		gen := watchWrapped(t, runtime)
		assert.ErrorIs(t, gen.Health().Stream.Err, pleg.ErrStreamShared)
		assert.Zero(t, runtime.Calls(pleg.CallGetContainerEvents).Total)
	})
}

func TestCalls(t *testing.T) {
	runtime := fake.New(fake.Options{})
	pod := runtime.AddPods(2, 1)[0]
	app, process := pod.Container("app"), pleg.Process{PID: 4321, CgroupPath: "/kubepods/x"}
	app.SetProcess(process)
	client, ctx := newClient(t, serve(t, runtime)), t.Context()

	sandboxes, err := client.ListPodSandbox(ctx, &runtimeapi.PodSandboxFilter{Id: pod.Sandbox().ID()})
	require.NoError(t, err)
	assert.Len(t, sandboxes, 1)
	containers, err := client.ListContainers(ctx, &runtimeapi.ContainerFilter{Id: app.ID()})
	require.NoError(t, err)
	assert.Len(t, containers, 1)
	stats, err := client.ListContainerStats(ctx, &runtimeapi.ContainerStatsFilter{Id: app.ID()})
	require.NoError(t, err)
	assert.Len(t, stats, 1)
	got, err := client.ContainerProcess(ctx, app.ID())
	require.NoError(t, err)
	assert.Equal(t, process, got)

	pod.Remove()
	_, err = client.PodSandboxStatus(ctx, pod.Sandbox().ID())
	assert.Equal(t, codes.NotFound, status.Code(err))
	_, err = client.ContainerStatus(ctx, app.ID())
	assert.Equal(t, codes.NotFound, status.Code(err))
	_, err = client.ContainerProcess(ctx, app.ID())
	assert.Equal(t, codes.NotFound, status.Code(err))
}

// oddService has no statuses, and the stream that a test gives it.
type oddService struct {
	criservice.Service
	stream func(events chan *runtimeapi.ContainerEventResponse) error
}

func (oddService) ContainerStatus(context.Context, string, bool) (*runtimeapi.ContainerStatusResponse, error) {
	return nil, nil
}

func (oddService) PodSandboxStatus(context.Context, string, bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	return &runtimeapi.PodSandboxStatusResponse{}, nil
}

func (s oddService) GetContainerEvents(_ context.Context, events chan *runtimeapi.ContainerEventResponse, _ func(runtimeapi.RuntimeService_GetContainerEventsClient)) error {
	return s.stream(events)
}

func TestAMissingStatusIsAnError(t *testing.T) {
	client := newClient(t, oddService{})
	_, err := client.ContainerStatus(t.Context(), "a")
	assert.ErrorIs(t, err, pleg.ErrInvalidReply)
	_, err = client.PodSandboxStatus(t.Context(), "a")
	assert.ErrorIs(t, err, pleg.ErrInvalidReply)
}

func TestTheStreamGivesItsEventsAndThenItsEnd(t *testing.T) {
	broken := errors.New("broken")
	for want, end := range map[string]func(chan *runtimeapi.ContainerEventResponse) error{
		io.EOF.Error():      func(chan *runtimeapi.ContainerEventResponse) error { return nil },
		broken.Error():      func(events chan *runtimeapi.ContainerEventResponse) error { close(events); return broken },
		"panic: overturned": func(chan *runtimeapi.ContainerEventResponse) error { panic("overturned") },
	} {
		stream, err := newClient(t, oddService{stream: func(events chan *runtimeapi.ContainerEventResponse) error {
			events <- &runtimeapi.ContainerEventResponse{ContainerId: "a"}
			return end(events)
		}}).GetContainerEvents(t.Context())
		require.NoError(t, err)
		event, err := stream.Recv()
		require.NoError(t, err)
		assert.Equal(t, "a", event.GetContainerId())
		_, err = stream.Recv()
		assert.EqualError(t, err, want)
	}
}

func TestCancellingFreesAServiceThatIsBlockedInASend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		returned := false
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := newClient(t, oddService{stream: func(events chan *runtimeapi.ContainerEventResponse) error {
			for range 3 {
				events <- &runtimeapi.ContainerEventResponse{}
			}
			returned = true
			return nil
		}}).GetContainerEvents(ctx)
		require.NoError(t, err)
		synctest.Wait()
		cancel()
		synctest.Wait()
		assert.True(t, returned)
		_, err = stream.Recv()
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestANilService(t *testing.T) {
	for _, service := range []criservice.Service{nil, (*remoteService)(nil)} {
		_, err := criservice.New(service)
		assert.EqualError(t, err, "the runtime service is nil")
	}
}
