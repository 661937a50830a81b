package realnode

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	patience = time.Minute
	tick     = 100 * time.Millisecond
)

// startBusyNode starts a node with a running container.
func startBusyNode(t *testing.T) *Node {
	t.Helper()
	n := ForTest(t, Options{})
	pod, err := n.RunPod(t.Context(), PodSpec{Name: "web"})
	require.NoError(t, err)
	_, err = n.RunContainer(t.Context(), pod, ContainerSpec{Name: "app"})
	require.NoError(t, err)
	return n
}

// traces returns the paths that show a node to exist: its folder, its cgroups,
// and the /proc entries of the processes in them.
func traces(t *testing.T, dir string) []string {
	t.Helper()
	table, err := os.ReadFile(dir + "/cgroups")
	require.NoError(t, err)
	paths := []string{dir}
	for line := range strings.Lines(string(table)) {
		paths = append(paths, strings.Fields(line)[3])
	}
	pids, err := exec.Command("find", paths[1], "-name", "cgroup.procs", "-exec", "cat", "{}", "+").Output()
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(strings.Fields(string(pids))), 5, "init, containerd, a shim, a sandbox and a container")
	for pid := range strings.FieldsSeq(string(pids)) {
		paths = append(paths, "/proc/"+pid+"/ns/mnt")
	}
	return paths
}

func assertGone(t assert.TestingT, paths []string) {
	for _, path := range paths {
		_, err := os.Stat(path)
		assert.ErrorIs(t, err, os.ErrNotExist, path)
	}
}

func TestCloseRemovesOneNodeAndSparesAnother(t *testing.T) {
	closed, spared := startBusyNode(t), startBusyNode(t)
	paths := traces(t, closed.Dir())
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	require.NoError(t, err)
	assert.NotContains(t, string(mounts), closed.Dir())

	require.NoError(t, closed.Close())

	assertGone(t, paths)
	_, err = spared.RunPod(t.Context(), PodSpec{Name: "later"})
	assert.NoError(t, err)
}

func TestKilledProgramLeavesNothing(t *testing.T) {
	const victimEnv = "PLEGKIT_TEST_VICTIM"
	SkipUnlessOptedIn(t)
	if os.Getenv(victimEnv) != "" {
		fmt.Println(startBusyNode(t).Dir())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimEnv+"=1")
	_, err := victim.StdinPipe()
	require.NoError(t, err)
	stdout, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	dir, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	paths := traces(t, strings.TrimSpace(dir))

	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())

	require.EventuallyWithT(t, func(c *assert.CollectT) { assertGone(c, paths) }, patience, tick)
}

func TestSpawnedServerIsReachedInsideTheNode(t *testing.T) {
	n := ForTest(t, Options{})
	require.NoError(t, os.WriteFile(n.path("var/lib/page"), []byte("inside"), 0o600))
	server, err := n.Spawn("busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/var/lib")
	require.NoError(t, err)
	client := &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		reply, err := client.Get("http://127.0.0.1:8080/page")
		require.NoError(c, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		require.NoError(c, err)
		assert.Equal(c, "inside", string(page))
	}, patience, tick)

	server.Kill()
	_, err = n.DialContext(t.Context(), "tcp", "127.0.0.1:8080")
	assert.ErrorContains(t, err, "connection refused")
}

func TestNoStatsCollectionReachesContainerd(t *testing.T) {
	n := ForTest(t, Options{NoStatsCollection: true})
	reply, err := n.Runtime.Status(t.Context(), &runtimeapi.StatusRequest{Verbose: true})
	require.NoError(t, err)
	assert.Contains(t, reply.GetInfo()["config"], `"statsCollectPeriod":"1h"`)
}

func TestMissingProgramsAreNamedWithTheRemedy(t *testing.T) {
	t.Setenv(BinEnv, t.TempDir())
	_, err := findPrograms(Options{})
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.ErrorContains(t, err, "make node-tools")
}

func TestARestartWaitsForTheListenersOfTheKilledContainerd(t *testing.T) {
	n := ForTest(t, Options{})
	n.KillContainerd()
	leftOver, err := n.Listen(t.Context(), MetricsAddress)
	require.NoError(t, err)
	t.Cleanup(func() { _ = leftOver.Close() })
	go func() {
		if conn, err := leftOver.Accept(); err == nil {
			_ = conn.Close()
		}
		_ = leftOver.Close()
	}()

	require.NoError(t, n.StartContainerd(t.Context()))
}
