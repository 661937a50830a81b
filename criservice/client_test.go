package criservice_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/pleg"
)

var _ criservice.Service = internalapi.RuntimeService(nil)

func newClient(t *testing.T, service criservice.Service) *criservice.Client {
	client, err := criservice.New(service)
	require.NoError(t, err)
	return client
}

// oddService does what no gRPC client would, and has the stream that a test gives it.
type oddService struct {
	criservice.Service
	stream func(events chan *runtimeapi.ContainerEventResponse) error
}

func (oddService) ListContainers(context.Context, *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return []*runtimeapi.Container{{Id: "a"}}, io.ErrUnexpectedEOF
}

func (oddService) ContainerStatus(context.Context, string, bool) (*runtimeapi.ContainerStatusResponse, error) {
	return nil, nil
}

func (s oddService) GetContainerEvents(_ context.Context, events chan *runtimeapi.ContainerEventResponse, _ func(runtimeapi.RuntimeService_GetContainerEventsClient)) error {
	return s.stream(events)
}

func TestANilReplyIsAnError(t *testing.T) {
	_, err := newClient(t, oddService{}).ContainerStatus(t.Context(), "a")
	assert.ErrorIs(t, err, pleg.ErrInvalidReply)
}

func TestThePartOfAListThatFailedIsDropped(t *testing.T) {
	containers, err := newClient(t, oddService{}).ListContainers(t.Context(), nil)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Nil(t, containers)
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
	for _, service := range []criservice.Service{nil, (*oddService)(nil)} {
		_, err := criservice.New(service)
		assert.EqualError(t, err, "the runtime service is nil")
	}
}
