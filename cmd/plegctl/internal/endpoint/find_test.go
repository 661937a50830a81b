package endpoint_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func writeConfig(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "crictl.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// deadSocket returns the file that a runtime leaves behind when it is killed.
func deadSocket(t *testing.T) string {
	path := clitest.SocketPath(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	require.NoError(t, listener.Close())
	return path
}

func TestPrecedence(t *testing.T) {
	live := clitest.Serve(t, fake.New(fake.Options{}))
	flag, configFlag := "/flag", writeConfig(t, "runtime-endpoint: /config-flag")
	env := map[string]string{endpoint.EndpointEnv: "/env\r", endpoint.ConfigEnv: writeConfig(t, "runtime-endpoint: /config-env")}
	finder := endpoint.Finder{
		Getenv:      func(name string) string { return env[name] },
		ConfigFiles: []string{filepath.Join(t.TempDir(), "absent"), writeConfig(t, "runtime-endpoint: /config-default")},
		Sockets:     []string{clitest.SocketPath(t), deadSocket(t), live, clitest.Serve(t, fake.New(fake.Options{}))},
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
	absent, dead := clitest.SocketPath(t), deadSocket(t)
	_, err := endpoint.Finder{Sockets: []string{absent}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no container runtime found at "+absent)

	_, err = endpoint.Finder{Sockets: []string{absent, dead}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no runtime answers at "+dead)
	require.ErrorAs(t, err, new(*endpoint.UnreachableError))
}
