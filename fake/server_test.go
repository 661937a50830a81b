package fake_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/wiretest"
)

func TestListenServesOnASocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "fake") //nolint:usetesting // That can be too long for a socket's path.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	path, rt := filepath.Join(dir, "cri.sock"), fake.New(crio)

	for range 2 {
		server, err := rt.Listen(path)
		require.NoError(t, err)
		_, err = rt.Listen(path)
		require.ErrorContains(t, err, path)

		client := dial(t, server.Endpoint())
		version, err := client.Version(t.Context(), &runtimeapi.VersionRequest{})
		require.NoError(t, err)
		assert.Equal(t, "cri-o", version.GetRuntimeName())
		state, err := client.Status(t.Context(), &runtimeapi.StatusRequest{})
		require.NoError(t, err)
		assert.True(t, state.GetStatus().GetConditions()[0].GetStatus())

		server.Close()
		server.Close()
		assert.NoFileExists(t, path)
	}
}

// drain returns a stream's messages, and nil or the error that ended it.
func drain[T any](stream grpc.ServerStreamingClient[T], err error) ([]*T, error) {
	var messages []*T
	for err == nil {
		var message *T
		if message, err = stream.Recv(); err == nil {
			messages = append(messages, message)
		}
	}
	if errors.Is(err, io.EOF) {
		return messages, nil
	}
	return messages, err
}

func TestLargeLists(t *testing.T) {
	for profile, c := range map[fake.Profile]struct {
		batches []int
		unary   codes.Code
	}{
		fake.Containerd: {[]int{5000, 5000, 2000}, codes.ResourceExhausted},
		fake.CRIO:       {[]int{3000, 3000, 3000, 3000}, codes.OK},
	} {
		rt := fake.New(fake.Options{Profile: profile, NoEventStream: true})
		rt.AddPods(1000, 12)
		client, _ := serve(t, rt)

		messages, err := drain(wiretest.StreamContainers(t.Context(), client.conn, nil))
		require.NoError(t, err)
		var batches []int
		for _, message := range messages {
			batches = append(batches, len(message.GetContainers()))
		}
		assert.Equal(t, c.batches, batches)

		_, err = client.ListContainers(t.Context(), &runtimeapi.ListContainersRequest{})
		assert.Equal(t, c.unary, status.Code(err))
		assert.Equal(t, fake.Counts{Total: 2, Streamed: 1, Peak: 1}, rt.Calls(pleg.CallListContainers))
	}
}

func TestEmptyAndMissingStreams(t *testing.T) {
	ctx := t.Context()
	client, _ := serve(t, fake.New(fake.Options{Profile: fake.CRIO, NoEventStream: true}))
	sandboxes, err := drain(wiretest.StreamPodSandboxes(ctx, client.conn, nil))
	require.NoError(t, err)
	assert.Empty(t, sandboxes)
	_, err = drain(client.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{}))
	require.NoError(t, err)

	old, _ := serve(t, fake.New(fake.Options{NoListStreams: true, NoEventStream: true}))
	_, err = drain(wiretest.StreamPodSandboxes(ctx, old.conn, nil))
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	_, err = drain(wiretest.StreamContainers(ctx, old.conn, nil))
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	_, err = drain(old.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{}))
	assert.Equal(t, codes.Unimplemented, status.Code(err))
}

func TestOnlyCRIOEmbedsContainerStatuses(t *testing.T) {
	for options, want := range map[fake.Options]int{{}: 0, crio: 2, {Profile: fake.CRIO, NoEventStream: true}: 0} {
		rt := fake.New(options)
		client, _ := serve(t, rt)
		reply, err := client.PodSandboxStatus(t.Context(), &runtimeapi.PodSandboxStatusRequest{PodSandboxId: rt.AddPods(1, 2)[0].Sandbox().ID()})
		require.NoError(t, err)
		assert.Len(t, reply.GetContainersStatuses(), want)
		assert.Equal(t, want > 0, reply.GetTimestamp() != 0)
	}
}

func TestDrivingItThroughCRI(t *testing.T) {
	ctx, rt := t.Context(), fake.New(fake.Options{})
	client, _ := serve(t, rt)
	code := func(_ any, err error) codes.Code { return status.Code(err) }

	run := &runtimeapi.RunPodSandboxRequest{Config: &runtimeapi.PodSandboxConfig{
		Metadata: &runtimeapi.PodSandboxMetadata{Name: "web", Namespace: "shop", Uid: "u"},
	}}
	sandbox, err := client.RunPodSandbox(ctx, run)
	require.NoError(t, err)
	sandboxID := sandbox.GetPodSandboxId()
	assert.Equal(t, sandboxID, rt.Pod("u").Sandbox().ID())
	assert.Equal(t, codes.Unknown, code(client.RunPodSandbox(ctx, run)), "the name is taken")
	assert.Equal(t, codes.Unknown, code(client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{})))

	create := &runtimeapi.CreateContainerRequest{PodSandboxId: sandboxID, Config: &runtimeapi.ContainerConfig{
		Metadata: &runtimeapi.ContainerMetadata{Name: "app"},
		Image:    &runtimeapi.ImageSpec{Image: "busybox"},
		Linux:    &runtimeapi.LinuxContainerConfig{Resources: &runtimeapi.LinuxContainerResources{CpuShares: 2, CpuQuota: 5}},
	}}
	container, err := client.CreateContainer(ctx, create)
	require.NoError(t, err)
	id := container.GetContainerId()
	app := rt.Container(id)
	assert.Equal(t, codes.Unknown, code(client.CreateContainer(ctx, create)), "the name is taken")
	assert.Equal(t, codes.Unknown, code(client.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{PodSandboxId: sandboxID})))

	start := &runtimeapi.StartContainerRequest{ContainerId: id}
	require.Equal(t, codes.OK, code(client.StartContainer(ctx, start)))
	assert.Equal(t, running, app.Status().GetState())
	assert.Equal(t, codes.Unknown, code(client.StartContainer(ctx, start)), "it runs already")

	resize := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 9}}
	require.Equal(t, codes.OK, code(client.UpdateContainerResources(ctx, resize)))
	assert.True(t, proto.Equal(&runtimeapi.LinuxContainerResources{CpuShares: 9, CpuQuota: 5}, app.Status().GetResources().GetLinux()))

	// Stops and removals can be repeated.
	for range 2 {
		require.Equal(t, codes.OK, code(client.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id})))
		assert.EqualValues(t, 137, app.Status().GetExitCode())
	}
	for range 2 {
		require.Equal(t, codes.OK, code(client.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: id})))
	}
	assert.Equal(t, codes.NotFound, code(client.StartContainer(ctx, start)))
	assert.Equal(t, codes.NotFound, code(client.UpdateContainerResources(ctx, resize)))

	container, err = client.CreateContainer(ctx, create)
	require.NoError(t, err, "the name is free again")
	require.Equal(t, codes.OK, code(client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandboxID})))
	assert.Equal(t, codes.Unknown, code(client.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: container.GetContainerId()})))
	assert.Equal(t, "StartError", rt.Container(container.GetContainerId()).Status().GetReason())
	for range 2 {
		require.Equal(t, codes.OK, code(client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: sandboxID})))
	}
	assert.Equal(t, codes.NotFound, code(client.CreateContainer(ctx, create)))
	assert.Empty(t, rt.Pods())
}

func TestHandlersPileUpBehindALockUntilTheServerCloses(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		client, server := serve(t, rt)
		app.HoldLock()
		for range 3 {
			_, err := client.ContainerStatus(within(t, time.Second), &runtimeapi.ContainerStatusRequest{ContainerId: app.ID()})
			assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		}
		assert.Equal(t, 3, rt.Calls(pleg.CallContainerStatus).InFlight)
		server.Close()
		assert.Zero(t, rt.Calls(pleg.CallContainerStatus).InFlight)
	})
}

func TestDownDropsConnections(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		ctx := t.Context()
		client, _ := serve(t, rt)
		stream, err := client.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
		require.NoError(t, err)
		app.Exit(1)
		event, err := stream.Recv()
		require.NoError(t, err)
		assert.Equal(t, app.ID(), event.GetContainerId())

		up := rt.Down()
		_, err = stream.Recv()
		assert.Equal(t, codes.Unavailable, status.Code(err))
		synctest.Wait()
		_, err = client.Version(ctx, &runtimeapi.VersionRequest{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Zero(t, rt.Calls("Version").Total, "it never arrived")

		up()
		_, err = client.Version(ctx, &runtimeapi.VersionRequest{}, grpc.WaitForReady(true))
		assert.NoError(t, err)
	})
}

func TestImagesAreThoseOfTheContainers(t *testing.T) {
	ctx, rt := t.Context(), fake.New(fake.Options{})
	pod := rt.AddPod(fake.PodSpec{Containers: []fake.ContainerSpec{{Image: "web:1"}, {Image: "db:2"}, {Image: "web:1"}}})
	client, _ := serve(t, rt)
	images := runtimeapi.NewImageServiceClient(client.conn)
	_, err := images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	require.NoError(t, err)

	web, db := pod.Container("app").Status(), pod.Container("app-2").Status()
	list, err := images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	require.NoError(t, err)
	assert.Equal(t, []string{db.GetImageId(), web.GetImageId()}, ids(list.GetImages()))

	for name, want := range map[string]string{"web:1": web.GetImageId(), db.GetImageRef(): db.GetImageId(), "web:2": "", "": ""} {
		reply, err := images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: name}})
		require.NoError(t, err)
		assert.Equal(t, want, reply.GetImage().GetId(), name)
	}
}
