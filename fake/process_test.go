package fake_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

func TestContainerProcess(t *testing.T) {
	for profile, path := range map[fake.Profile]string{fake.Containerd: "/kubepods/a", fake.CRIO: "/kubepods/a", fake.CRIDockerd: ""} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			read := func() pleg.Process {
				process, err := rt.ContainerProcess(t.Context(), app.ID())
				require.NoError(t, err)
				return process
			}
			assert.Zero(t, read())
			app.SetProcess(pleg.Process{PID: 4242, CgroupPath: "/kubepods/a"})
			assert.Equal(t, pleg.Process{PID: 4242, CgroupPath: path}, read())
			app.Exit(0)
			assert.Equal(t, pleg.Process{CgroupPath: path}, read())
			assert.Equal(t, fake.Counts{Total: 3, Verbose: 3, Peak: 1}, rt.Calls(pleg.CallContainerStatus))

			app.Remove()
			_, err := rt.ContainerProcess(t.Context(), app.ID())
			assert.ErrorContains(t, err, "not found")
		})
	}
}

func TestVerboseStatusOverGRPC(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		client, _ := serve(t, rt)
		app.SetProcess(pleg.Process{PID: 4242, CgroupPath: "/kubepods/a"})
		plain, err := client.ContainerStatus(t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: app.ID()})
		require.NoError(t, err)
		assert.Empty(t, plain.GetInfo())
		verbose, err := client.ContainerStatus(t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: app.ID(), Verbose: true})
		require.NoError(t, err)
		assert.JSONEq(t, `{"sandboxID": "`+app.Sandbox().ID()+`", "pid": 4242, "runtimeSpec": {"linux": {"cgroupsPath": "/kubepods/a"}}}`,
			verbose.GetInfo()["info"])
	})
}

func TestRuntimeIsFoundBehindAWrapper(t *testing.T) {
	rt := fake.New(fake.Options{})
	wrapper := struct{ pleg.Runtime }{rt}
	finder := extras.NewFinder(wrapper, nil)
	_, err := wrapper.ListPodSandbox(finder.Context(t.Context()), nil)
	require.NoError(t, err)
	found, _ := extras.Find[extras.ProcessReader](finder)
	assert.Same(t, rt, found)
}
