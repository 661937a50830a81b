package windows

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

func dial(t *testing.T, endpoint string) *cri.Client {
	t.Helper()
	client, err := cri.Dial(endpoint)
	require.NoError(t, err, endpoint)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func TestDialTakesEveryFormOfAPipesName(t *testing.T) {
	_, app, p := servedNode(t)
	for _, prefix := range []string{"npipe:////./pipe/", "npipe://./pipe/", `npipe://\\.\pipe\`, `\\.\pipe\`, "//./pipe/"} {
		read, err := dial(t, prefix+string(p)).ContainerStatus(t.Context(), app.ID())
		require.NoError(t, err, prefix)
		assert.Equal(t, "app", read.GetMetadata().GetName())
	}
}

func TestAListLargerThanThePipesBuffer(t *testing.T) {
	node, _, p := servedNode(t)
	ballast := strings.Repeat("x", 2<<20)
	node.AddPod(fake.PodSpec{UID: "large", Annotations: map[string]string{"ballast": ballast}})

	sandboxes, err := dial(t, p.endpoint()).ListPodSandbox(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, sandboxes, 2)
	assert.Len(t, sandboxes[0].Annotations["ballast"]+sandboxes[1].Annotations["ballast"], len(ballast))
}

func TestAMissingPipeFailsCallsButNotDial(t *testing.T) {
	p := newPipe()
	_, err := dial(t, p.endpoint()).Version(t.Context())
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.ErrorContains(t, err, string(p))
}

func TestAGeneratorReconnects(t *testing.T) {
	node, p := fake.New(fake.Options{}), newPipe()
	pod := node.AddPods(1, 1)[0]
	stop := p.serve(t, node)
	generator, err := evented.New(dial(t, p.endpoint()), pleg.Options{})
	require.NoError(t, err)
	clitest.Go(t, generator.Run)
	awaitStream := func(state pleg.StreamState) {
		t.Helper()
		clitest.Eventually(t, func() bool { return generator.Health().Stream.State == state }, state)
	}
	awaitStream(pleg.StreamConnected)

	stop()
	awaitStream(pleg.StreamLost)
	pod.Container("app").Exit(7)
	p.serve(t, node)

	awaitStream(pleg.StreamConnected)
	clitest.Eventually(t, func() bool {
		cached, err := generator.Cache().Get(pod.UID())
		return err == nil && len(cached.Containers) == 1 && cached.Containers[0].Status.GetExitCode() == 7
	}, "the exit during the outage")
	clitest.Eventually(t, func() bool { return generator.Health().State == pleg.HealthHealthy }, "no problem is left")
}
