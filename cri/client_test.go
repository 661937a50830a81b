package cri

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/wiretest"
)

func statusOf(c *runtimeapi.Container) *runtimeapi.ContainerStatusResponse {
	return &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{
		Id: c.Id, Metadata: c.Metadata, State: c.State, CreatedAt: c.CreatedAt,
		Image: c.Image, ImageRef: c.ImageRef, ImageId: c.ImageId,
		Labels: c.Labels, Annotations: c.Annotations,
	}}
}

func sameMap(a, b map[string]string) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

func TestNewRefusesNonsense(t *testing.T) {
	_, err := New(nil, Options{})
	require.ErrorContains(t, err, "connection is nil")
	_, err = New((*grpc.ClientConn)(nil), Options{})
	require.ErrorContains(t, err, "connection is nil")

	for name, options := range map[string]Options{
		"MaxReplyBytes": {MaxReplyBytes: -1},
		"MaxListItems":  {MaxListItems: -1},
		"MaxListBytes":  {MaxListBytes: -1},
	} {
		_, err := New(new(grpc.ClientConn), options)
		assert.Equal(t, &pleg.OptionError{Option: name, Problem: "-1 is negative"}, err)
	}
}

func TestCloseLeavesAnEmbeddersConnectionOpen(t *testing.T) {
	runtime := newRuntime(t)
	runtime.start(versionScript())
	client := runtime.embedded(t, Options{})
	require.NoError(t, client.Close())
	_, err := client.Version(t.Context())
	assert.NoError(t, err)
}

func TestContainerStatusSharesOnlyEqualMapsWithTheList(t *testing.T) {
	changed := wiretest.Container(0)
	changed.Annotations["added"] = "later"
	client, runtime := dialScript(t, script{
		"StreamContainers": replies(containerList(wiretest.Container(0))),
		"ContainerStatus":  replies(statusOf(changed)),
	})
	listed, err := client.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	got, err := client.ContainerStatus(t.Context(), changed.Id)
	require.NoError(t, err)
	requireItems(t, []*runtimeapi.ContainerStatus{statusOf(changed).Status}, []*runtimeapi.ContainerStatus{got})
	assert.True(t, sameMap(listed[0].Labels, got.Labels))

	request := new(runtimeapi.ContainerStatusRequest)
	runtime.lastRequest(t, request)
	assert.Equal(t, changed.Id, request.ContainerId)
	assert.False(t, request.Verbose)
}

func TestStatusesShareTheirEqualParts(t *testing.T) {
	reply := statusOf(wiretest.Container(0))
	reply.Status.Mounts = []*runtimeapi.Mount{{ContainerPath: "/etc/hosts"}}
	client, _ := dialScript(t, script{"ContainerStatus": replies(reply)})
	first, err := client.ContainerStatus(t.Context(), "a")
	require.NoError(t, err)
	second, err := client.ContainerStatus(t.Context(), "b")
	require.NoError(t, err)

	requireItems(t, []*runtimeapi.ContainerStatus{reply.Status}, []*runtimeapi.ContainerStatus{second})
	assert.Same(t, first.Mounts[0], second.Mounts[0])
}

func TestSandboxStatusSharesOnlyEqualMapsWithTheList(t *testing.T) {
	sandbox := wiretest.Sandbox(0)
	want := &runtimeapi.PodSandboxStatus{Id: sandbox.Id, Annotations: sandbox.Annotations}
	client, _ := dialScript(t, script{
		"StreamPodSandboxes": replies(sandboxList(sandbox)),
		"PodSandboxStatus":   replies(&runtimeapi.PodSandboxStatusResponse{Status: want}),
	})
	listed, err := client.ListPodSandbox(t.Context(), nil)
	require.NoError(t, err)
	got, err := client.PodSandboxStatus(t.Context(), sandbox.Id)
	require.NoError(t, err)
	assert.Empty(t, got.Labels)
	assert.True(t, sameMap(listed[0].Annotations, got.Annotations))
}

func TestTextThatIsNotUTF8FailsNoCall(t *testing.T) {
	withBadID := replies(raw(wiretest.Field(1, wiretest.Text(1, "a\xff"))))
	client, _ := dialScript(t, script{
		"StreamContainers":   withBadID,
		"ContainerStatus":    withBadID,
		"GetContainerEvents": replies(raw(wiretest.Text(1, "a\xff"))),
	})
	listed, err := client.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	inspected, err := client.ContainerStatus(t.Context(), "a")
	require.NoError(t, err)
	stream, err := client.GetContainerEvents(t.Context())
	require.NoError(t, err)
	event, err := stream.Recv()
	require.NoError(t, err)
	assert.Equal(t, []string{"a?", "a?", "a?"}, []string{listed[0].Id, inspected.Id, event.ContainerId})
}

// eventTap records the events that pass an interceptor.
type eventTap struct {
	grpc.ClientStream
	events chan<- *runtimeapi.ContainerEventResponse
}

func (s eventTap) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if event, ok := message.(*runtimeapi.ContainerEventResponse); ok && err == nil {
		select {
		case s.events <- event:
		default:
		}
	}
	return err
}

func TestAGeneratorGetsWholeEventsWithOrWithoutAWrapper(t *testing.T) {
	sandbox := wiretest.Sandbox(0)
	whole := &runtimeapi.ContainerEventResponse{
		ContainerId: "a", CreatedAt: 1, ContainerEventType: runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT,
		PodSandboxStatus:   &runtimeapi.PodSandboxStatus{Metadata: sandbox.Metadata, Labels: sandbox.Labels},
		ContainersStatuses: []*runtimeapi.ContainerStatus{statusOf(wiretest.Container(0)).Status},
	}
	for name, wrap := range map[string]func(*Client) pleg.EventRuntime{
		"bare":    func(client *Client) pleg.EventRuntime { return client },
		"wrapped": func(client *Client) pleg.EventRuntime { return struct{ pleg.EventRuntime }{client} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				events := make(chan *runtimeapi.ContainerEventResponse, 1)
				tap := func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
					open grpc.Streamer, options ...grpc.CallOption,
				) (grpc.ClientStream, error) {
					stream, err := open(ctx, desc, conn, method, options...)
					return eventTap{stream, events}, err
				}
				runtime := newRuntime(t)
				runtime.start(script{
					"StreamPodSandboxes": replies(), "StreamContainers": replies(), "GetContainerEvents": replies(whole),
				})
				generator, err := evented.New(wrap(runtime.embedded(t, Options{}, grpc.WithStreamInterceptor(tap))), pleg.Options{})
				require.NoError(t, err)

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				require.NoError(t, generator.Run(ctx))

				require.Len(t, events, 1)
				assert.True(t, proto.Equal(whole, <-events))
			})
		})
	}
}
