package fake_test

import (
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

var sharing = []fake.Profile{fake.Containerd17, fake.CRIO127}

func versionOf(t *testing.T, rt *fake.Runtime) string {
	version, err := rt.Version(t.Context())
	require.NoError(t, err)
	return version.GetRuntimeName() + " " + version.GetRuntimeVersion()
}

func TestVersionOfEachProfile(t *testing.T) {
	for options, want := range map[fake.Options]string{
		{}:                           "containerd v2.4.2+fake",
		{Profile: fake.Containerd17}: "containerd v1.7.32+fake",
		{Profile: fake.CRIO}:         "cri-o 1.37.0+fake",
		{Profile: fake.CRIO127}:      "cri-o 1.27.8+fake",
		{Profile: fake.CRIDockerd}:   "docker 28.5.2+fake",
		{Profile: fake.Containerd17, Version: "1.7.24~ds1"}: "containerd 1.7.24~ds1",
	} {
		assert.Equal(t, want, versionOf(t, fake.New(options)))
	}
}

func TestRestartAsUpgradesInPlace(t *testing.T) {
	inBubble(t, fake.Options{Profile: fake.Containerd17}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		before := follow(t, rt)
		rt.RestartAs(fake.Options{Version: "v2.1.0"})
		assert.Equal(t, codes.Unavailable, status.Code(<-before.ended))
		assert.Equal(t, "containerd v2.1.0", versionOf(t, rt))

		first, second := follow(t, rt), follow(t, rt)
		app.Exit(1)
		assert.Len(t, first.take(), 1)
		assert.Len(t, second.take(), 1)

		rt.RestartAs(fake.Options{Profile: "rkt"})
		_, err := rt.Version(t.Context())
		assert.ErrorContains(t, err, `Profile: "rkt"`)
	})
}

// createContainers causes one event for each.
func createContainers(sandbox *fake.Sandbox, n int) (created []string) {
	for range n {
		container := sandbox.CreateContainer(fake.ContainerSpec{Name: "extra"})
		created = append(created, container.ID())
		container.FailStart("")
	}
	return created
}

func subjects(events []*runtimeapi.ContainerEventResponse) (ids []string) {
	for _, event := range events {
		ids = append(ids, event.GetContainerId())
	}
	return ids
}

func TestSharedStreamGivesEachEventToOneSubscriber(t *testing.T) {
	for _, profile := range sharing {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			first, second := follow(t, rt), follow(t, rt)
			ids := createContainers(app.Sandbox(), 4)
			assert.Equal(t, []string{ids[0], ids[2]}, subjects(first.take()))
			assert.Equal(t, []string{ids[1], ids[3]}, subjects(second.take()))

			first.leave()
			synctest.Wait()
			ids = createContainers(app.Sandbox(), 4)
			assert.Equal(t, ids[1:], subjects(second.take()), "the one that left still takes an event")

			rt.EndStreams(nil)
			assert.Equal(t, io.EOF, <-second.ended)
			ids = createContainers(app.Sandbox(), 2)
			assert.Equal(t, ids, subjects(follow(t, rt).take()), "one that the runtime ended takes none")
		})
	}
}

func TestSharedStreamDropsPast1000AndHangsNothing(t *testing.T) {
	for _, profile := range sharing {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			rt.AddPods(500, 1)
			backlog := follow(t, rt)
			assert.Len(t, backlog.take(), 1000)
			rt.Restart()

			_, err := rt.GetContainerEvents(t.Context())
			require.NoError(t, err)
			rt.AddPods(500, 1)
			client, _ := serve(t, rt)
			_, err = client.RemoveContainer(t.Context(), &runtimeapi.RemoveContainerRequest{ContainerId: app.ID()})
			require.NoError(t, err)
			assert.Len(t, follow(t, rt).take(), 1000, "what the unread stream had no room for")
		})
	}
}

func TestSandboxRemovalOnEachProfile(t *testing.T) {
	for profile, want := range map[fake.Profile][]bool{
		fake.Containerd: {true}, fake.Containerd17: {false}, fake.CRIO: nil, fake.CRIO127: nil,
	} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, _, _ *fake.Container) {
			pod := rt.AddPod(fake.PodSpec{})
			pod.Stop()
			events := follow(t, rt)
			events.take()
			pod.Remove()
			var hasStatus []bool
			for _, event := range events.take() {
				hasStatus = append(hasStatus, event.GetPodSandboxStatus() != nil)
			}
			assert.Equal(t, want, hasStatus, profile)
		})
	}
}

func TestWrappedRuntimeRefusesASharedStream(t *testing.T) {
	rt := fake.New(fake.Options{Profile: fake.Containerd17})
	_, err := extras.NewOpener(struct{ pleg.EventRuntime }{rt}, extras.StreamOptions{}).Open(t.Context())
	require.ErrorIs(t, err, pleg.ErrStreamShared)
	assert.Zero(t, rt.Calls(pleg.CallGetContainerEvents).Total)
}

func TestCRIDockerd(t *testing.T) {
	inBubble(t, fake.Options{Profile: fake.CRIDockerd}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		assert.Equal(t, codes.Unimplemented, status.Code(<-follow(t, rt).ended))
		app.Remove()
		_, err := rt.ContainerStatus(t.Context(), app.ID())
		assert.Equal(t, codes.Unknown, status.Code(err))

		failed := app.Sandbox().CreateContainer(fake.ContainerSpec{})
		failed.FailStart("")
		assert.Equal(t, "ContainerCannotRun", failed.Status().GetReason())
	})
}

func TestLeftoverCheckpointShowsOnlyForANilFilter(t *testing.T) {
	inBubble(t, fake.Options{Profile: fake.CRIDockerd}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		client, _ := serve(t, rt)
		list := func(filter *runtimeapi.PodSandboxFilter) []*runtimeapi.PodSandbox {
			reply, err := client.ListPodSandbox(t.Context(), &runtimeapi.ListPodSandboxRequest{Filter: filter})
			require.NoError(t, err)
			return reply.GetItems()
		}
		sandbox := app.Sandbox()
		sandbox.RemoveLeavingCheckpoint()

		assert.Empty(t, list(&runtimeapi.PodSandboxFilter{}))
		leftovers := list(nil)
		require.Equal(t, []string{sandbox.ID()}, ids(leftovers))
		assert.Equal(t, "pod-1", leftovers[0].GetMetadata().GetName())
		assert.Empty(t, leftovers[0].GetMetadata().GetUid())
		assert.Equal(t, runtimeapi.PodSandboxState_SANDBOX_NOTREADY, leftovers[0].GetState())
		_, err := rt.PodSandboxStatus(t.Context(), sandbox.ID())
		assert.Equal(t, codes.Unknown, status.Code(err))

		_, err = client.RemovePodSandbox(t.Context(), &runtimeapi.RemovePodSandboxRequest{PodSandboxId: sandbox.ID()})
		require.NoError(t, err)
		assert.Empty(t, list(nil))

		rt.RestartAs(fake.Options{})
		rt.AddPod(fake.PodSpec{}).Sandbox().RemoveLeavingCheckpoint()
		listed, err := rt.ListPodSandbox(t.Context(), nil)
		require.NoError(t, err)
		assert.Empty(t, listed, "containerd has no checkpoints")
	})
}

func TestPodsWithNoUIDStayApart(t *testing.T) {
	rt := fake.New(fake.Options{})
	spec := fake.PodSpec{NoUID: true, Unlabelled: true, Containers: []fake.ContainerSpec{{Unlabelled: true}}}
	first, second := rt.AddPod(spec), rt.AddPod(spec)
	require.Equal(t, []*fake.Pod{first, second}, rt.Pods())
	got := second.Sandbox().Status()
	assert.Equal(t, "pod-2", got.GetMetadata().GetName())
	assert.Empty(t, got.GetMetadata().GetUid())
	assert.Empty(t, got.GetLabels())
	first.Remove()
	assert.Equal(t, []*fake.Pod{second}, rt.Pods())
}

// pipeListener has the address that go-winio gives a named pipe.
type pipeListener struct{ net.Listener }

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: `\\.\pipe\fake`} }

func TestEndpointOfANamedPipe(t *testing.T) {
	server := fake.New(fake.Options{}).Serve(pipeListener{bufconn.Listen(1)})
	defer server.Close()
	assert.Equal(t, "npipe:////./pipe/fake", server.Endpoint())
}
