package windows

import (
	"crypto/rand"
	"net"
	"testing"

	"github.com/Microsoft/go-winio"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
)

// pipe is the name of a pipe that no other program has.
type pipe string

func newPipe() pipe { return pipe("plegkit-test-" + rand.Text()) }

func (p pipe) path() string     { return `\\.\pipe\` + string(p) }
func (p pipe) endpoint() string { return "npipe:////./pipe/" + string(p) }

func (p pipe) listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := winio.ListenPipe(p.path(), &winio.PipeConfig{InputBufferSize: 64 << 10, OutputBufferSize: 64 << 10})
	require.NoError(t, err)
	// go-winio holds the name with an instance that it never serves. Windows gives
	// that to no client, but wine gives it to the first.
	if conn, err := winio.DialPipe(p.path(), nil); err == nil {
		require.NoError(t, conn.Close())
	}
	return listener
}

// serve serves the runtime until stop is called or the test ends.
func (p pipe) serve(t *testing.T, runtime *fake.Runtime) (stop func()) {
	t.Helper()
	server := runtime.Serve(p.listen(t))
	t.Cleanup(server.Close)
	return server.Close
}

// servedNode returns a node whose one pod, default/pod-1, has the container "app".
func servedNode(t *testing.T) (*fake.Runtime, *fake.Container, pipe) {
	t.Helper()
	node, p := fake.New(fake.Options{}), newPipe()
	app := node.AddPods(1, 1)[0].Container("app")
	p.serve(t, node)
	return node, app, p
}
