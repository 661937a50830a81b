package endpoint_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func writeConfig(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "crictl.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestPrecedence(t *testing.T) {
	live := clitest.Serve(t, fake.New(fake.Options{}))
	flag, configFlag := "/flag", writeConfig(t, "runtime-endpoint: /config-flag")
	env := map[string]string{endpoint.EndpointEnv: "/env\r", endpoint.ConfigEnv: writeConfig(t, "runtime-endpoint: /config-env")}
	finder := endpoint.Finder{
		Getenv:      func(name string) string { return env[name] },
		ConfigFiles: []string{filepath.Join(t.TempDir(), "absent"), writeConfig(t, "runtime-endpoint: /config-default")},
		Sockets:     []string{clitest.SocketPath(t), clitest.DeadSocket(t), live, clitest.Serve(t, fake.New(fake.Options{}))},
	}
	for _, step := range []struct {
		want string
		drop func()
	}{
		{"/flag", func() { flag = "" }},
		{"/env", func() { delete(env, endpoint.EndpointEnv) }},
		{"/config-flag", func() { configFlag = "" }},
		{"/config-env", func() { delete(env, endpoint.ConfigEnv) }},
		{"/config-default", func() { finder.ConfigFiles[0] = writeConfig(t, `runtime-endpoint: ""`) }},
		{live, func() {}},
	} {
		found, err := finder.Find(t.Context(), flag, configFlag)
		require.NoError(t, err)
		assert.Equal(t, step.want, found.Address)
		step.drop()
	}
}

func TestProbingReportsTheMostTellingSocket(t *testing.T) {
	absent, dead := clitest.SocketPath(t), clitest.DeadSocket(t)
	_, err := endpoint.Finder{Sockets: []string{absent}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no container runtime found at "+absent)

	_, err = endpoint.Finder{Sockets: []string{absent, dead}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no runtime answers at "+dead)
	require.ErrorAs(t, err, new(*endpoint.UnreachableError))
}

func TestProbingPassesOverASocketWithoutCRI(t *testing.T) {
	withoutCRI, withoutGRPC := clitest.ServeWithoutCRI(t), clitest.ServeWithoutGRPC(t)
	live := clitest.Serve(t, fake.New(fake.Options{}))
	found, err := endpoint.Finder{Sockets: []string{withoutCRI, withoutGRPC, live}}.Find(t.Context(), "", "")
	require.NoError(t, err)
	assert.Equal(t, live, found.Address)

	dead := clitest.DeadSocket(t)
	_, err = endpoint.Finder{Sockets: []string{withoutCRI, dead}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no runtime answers at "+dead, "the advice is for the node's own runtime")

	_, err = endpoint.Finder{Sockets: []string{withoutCRI, clitest.SocketPath(t)}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, withoutCRI+" does not serve CRI v1")
}

func TestProbingKeepsARuntimeInTrouble(t *testing.T) {
	healthy := clitest.Serve(t, fake.New(fake.Options{}))
	for name, fault := range map[string]fake.Fault{
		"hung":        {Hang: true},
		"starting":    {Err: status.Error(codes.Unknown, "server is not initialized yet")},
		"unavailable": {Err: status.Error(codes.Unavailable, "server is not initialized yet")},
	} {
		node := fake.New(fake.Options{})
		node.Inject(fake.Match{}, fault)
		troubled := clitest.Serve(t, node)
		found, err := endpoint.Finder{Sockets: []string{troubled, healthy}}.Find(t.Context(), "", "")
		require.NoError(t, err, name)
		assert.Equal(t, troubled, found.Address, name)
	}
}

func TestProbingFindsEachDistributionsSocket(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the usual endpoints on Windows are pipes")
	}
	// The usual sockets, moved under the working directory.
	var finder endpoint.Finder
	for _, address := range endpoint.SystemFinder().Sockets {
		path, found := strings.CutPrefix(address, "unix:///")
		require.True(t, found, address)
		finder.Sockets = append(finder.Sockets, path)
	}
	for name, path := range map[string]string{
		"containerd":   "run/containerd/containerd.sock",
		"CRI-O":        "run/crio/crio.sock",
		"cri-dockerd":  "var/run/cri-dockerd.sock",
		"k3s and RKE2": "run/k3s/containerd/containerd.sock",
		"k0s":          "run/k0s/containerd.sock",
		"MicroK8s":     "var/snap/microk8s/common/run/containerd.sock",
	} {
		t.Run(name, func(t *testing.T) {
			served := strings.TrimPrefix(clitest.Serve(t, fake.New(fake.Options{})), "unix://")
			t.Chdir(t.TempDir())
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.Symlink(served, path))

			found, err := finder.Find(t.Context(), "", "")
			require.NoError(t, err)
			assert.Equal(t, path, found.Address)
		})
	}
}
