package containerd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/realnode"
)

// builtPlegctl is the path of the program.
type builtPlegctl string

func buildPlegctl(t *testing.T) builtPlegctl {
	plegctl := builtPlegctl(filepath.Join(t.TempDir(), "plegctl"))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", string(plegctl), "../../cmd/plegctl").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return plegctl
}

func TestPlegctlConnections(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := buildPlegctl(t)
	t.Run("an outage is the node's problem only", plegctl.testOutage)
	t.Run("a stopped runtime is replaced", plegctl.testReplacedRuntime)
	t.Run("the socket file is mounted", plegctl.testMountedSocket)
}

// watch runs until the test ends, and returns its stdout.
func (p builtPlegctl) watch(t *testing.T, node *realnode.Node, args ...string) *clitest.Output {
	table := new(clitest.Output)
	cmd := exec.CommandContext(t.Context(), string(p), append([]string{"watch", "-r", node.Endpoint()}, args...)...)
	cmd.Stdout = table
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test kills it.
	return table
}

func socketOf(node *realnode.Node) string { return strings.TrimPrefix(node.Endpoint(), "unix://") }

func (p builtPlegctl) testOutage(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	pod := runPod(t, node.Pods, "web")
	runContainer(t, node.Pods, pod, "steady")
	during := runExitable(t, node, pod, "during")
	tables := make([]*clitest.Output, 8)
	for i := range tables {
		tables[i] = p.watch(t, node)
	}
	for _, table := range tables {
		table.Await(t, "ContainerStarted +default/web +during")
	}

	node.KillContainerd()
	require.NoError(t, during.Exit(patient(t), 2))
	time.Sleep(15 * time.Second) // The pauses between dials grow to their longest.
	require.NoError(t, node.StartContainerd(patient(t)))

	for _, table := range tables {
		table.Await(t, "ContainerDied +default/web +during")
		table.Await(t, "ListFailing ended")
		assert.NotContains(t, table.String(), "StatusFailing")
	}
}

func (p builtPlegctl) testReplacedRuntime(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	runPod(t, node.Pods, "old")
	table := p.watch(t, node)
	table.Await(t, "ContainerStarted +default/old")

	require.NoError(t, syscall.Kill(node.ContainerdPID(), syscall.SIGSTOP))
	// A second containerd would wait for the first one's lock on its database.
	replacement := fake.New(fake.Options{})
	replacement.AddPod(fake.PodSpec{Name: "new"})
	require.NoError(t, os.Remove(socketOf(node)))
	server, err := replacement.Listen(socketOf(node))
	require.NoError(t, err)
	defer server.Close()

	table.Await(t, "ContainerStarted +default/new")
	table.Await(t, "ContainerRemoved +default/old")
}

func (p builtPlegctl) testMountedSocket(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	// The node has a /run of its own, and its mounts go with it.
	const mounted = "/run/mounted.sock"
	inNode := func(path string, args ...string) (string, error) {
		process, err := node.Spawn(path, args...)
		require.NoError(t, err)
		err = process.Wait(patient(t))
		return process.LogTail(), err
	}
	output, err := inNode("/bin/sh", "-c", `touch "$1" && mount --bind "$0" "$1"`, socketOf(node), mounted)
	require.NoError(t, err, output)
	output, err = inNode(string(p), "doctor", "-r", mounted)
	require.NoError(t, err, output)

	node.KillContainerd()
	require.NoError(t, node.StartContainerd(patient(t)))

	output, err = inNode(string(p), "doctor", "-r", mounted)
	require.Error(t, err)
	assert.Contains(t, output, "Mount the socket's directory")
}
