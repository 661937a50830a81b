package fake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
)

func TestStoppedShimHoldsExitsBack(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		events, sandbox := follow(t, rt), app.Sandbox()
		resume, resumeAgain := sandbox.StopShim(), sandbox.StopShim()
		app.Exit(42)
		app.Exit(1)
		sandbox.Die()
		resume()
		assert.Equal(t, running, (<-inspect(t.Context(), rt, app)).status.GetState())
		assert.Equal(t, runtimeapi.PodSandboxState_SANDBOX_READY, sandbox.Status().GetState())
		require.NoError(t, (<-attempt(t.Context(), rt.ListContainers, nil)).err)
		assert.Empty(t, events.take())

		resumeAgain()
		assert.Equal(t, "container STOPPED, sandbox STOPPED", story(events.take(), sandbox))
		assert.EqualValues(t, 42, app.Status().GetExitCode())
	})
}

func TestStoppedShimHangsStats(t *testing.T) {
	for profile, callsShims := range map[fake.Profile]bool{fake.Containerd: true, fake.Containerd17: true, fake.CRIO: false} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container) {
			other, empty := rt.AddPods(1, 1)[0], rt.AddPod(fake.PodSpec{})
			sibling.Exit(0)
			resume := app.Sandbox().StopShim()
			for filter, hangs := range map[*runtimeapi.ContainerStatsFilter]bool{
				nil:                                  true,
				{}:                                   true,
				{PodSandboxId: app.Sandbox().ID()}:   true,
				{PodSandboxId: empty.Sandbox().ID()}: true,
				{PodSandboxId: other.Sandbox().ID()}: false,
				{Id: sibling.ID()}:                   false,
			} {
				_, err := rt.ListContainerStats(within(t, time.Second), filter)
				assert.Equal(t, hangs && callsShims, status.Code(err) == codes.DeadlineExceeded, "%s, %v: %v", profile, filter, err)
			}
			waiting := attempt(t.Context(), rt.ListContainerStats, nil)
			resume()
			assert.NoError(t, (<-waiting).err)
		})
	}
}

func TestStoppedShimFailsAStopAfter2Seconds(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		client, _ := serve(t, rt)
		app.Sandbox().StopShim()
		began := time.Now()
		_, err := client.StopContainer(t.Context(), &runtimeapi.StopContainerRequest{ContainerId: app.ID()})
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.Equal(t, 2*time.Second, time.Since(began))
		assert.Equal(t, running, app.Status().GetState())
	})
}

func TestStoppedShimHoldsAStopOnContainerd17(t *testing.T) {
	inBubble(t, fake.Options{Profile: fake.Containerd17}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		client, _ := serve(t, rt)
		resume := app.Sandbox().StopShim()
		stop := background(func() (*runtimeapi.ContainerStatus, error) {
			_, err := client.StopContainer(t.Context(), &runtimeapi.StopContainerRequest{ContainerId: app.ID()})
			return app.Status(), err
		})
		time.Sleep(time.Hour)
		require.Empty(t, stop)
		resume()
		assert.Equal(t, exited, (<-stop).status.GetState())
	})
}
