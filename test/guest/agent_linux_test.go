package guest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/kernelids"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/relist"
	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/realnode"
)

// startAgent runs a relisting generator with a process watcher, and an informer with every lookup.
func (n *node) startAgent() (pleg.Generator, *informer.Informer) {
	watcher, err := procwatch.New(procwatch.Options{})
	require.NoError(n.t, err)
	gen, err := relist.New(n.client, pleg.Options{ProcessWatcher: watcher})
	require.NoError(n.t, err)
	cgroups, err := kernelids.WatchCgroups(n.t.Context(), kernelids.Options{})
	require.NoError(n.t, err)
	containers, err := informer.New(gen, informer.Options{
		Cgroups:      cgroups,
		Processes:    kernelids.WithNamespaces(n.client),
		ResyncPeriod: 5 * time.Second,
	})
	require.NoError(n.t, err)
	clitest.Go(n.t, gen.Run)
	clitest.Go(n.t, containers.Run)
	return gen, containers
}

func inode(t *testing.T, path string) uint64 {
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(path, &stat))
	return stat.Ino
}

func TestEachLookupFindsItsContainerThroughItsWholeLife(t *testing.T) {
	n := startNode(t)
	n.runApp("other")
	_, containers := n.startAgent()
	pod, id := n.runApp("web")
	whileItRan := time.Now()
	pid := n.pidOf(id)
	cgroup := n.cgroupOf(id)
	cgroupID := inode(t, cgroup)
	mounts := inode(t, procfs.Default.Path(pid, "ns/mnt"))
	pids := inode(t, procfs.Default.Path(pid, "ns/pid"))
	sandbox, err := n.client.PodSandboxStatus(t.Context(), pod.SandboxID)
	require.NoError(t, err)
	ip := netip.MustParseAddr(sandbox.GetNetwork().GetIp())
	awaitLookups := func(removed bool) {
		n.eventually("every lookup", func(c *assert.CollectT) {
			check := func(found *informer.Container, ok bool) {
				require.True(c, ok)
				assert.Equal(t, id, found.ID)
				assert.Equal(c, removed, found.Removed)
			}
			check(containers.ByCgroup(cgroup))
			check(containers.ByCgroupID(cgroupID))
			check(containers.ByMountNamespace(mounts, whileItRan))
			check(containers.ByPIDNamespace(pids, whileItRan))
			check(containers.ByIP(ip, whileItRan))
		})
	}
	awaitLookups(false)
	_, found := containers.ByPIDNamespace(inode(t, "/proc/self/ns/pid"), time.Time{})
	assert.False(t, found, "the host's")

	const limit = 96 << 20
	resize := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: limit}}
	_, err = n.Runtime.UpdateContainerResources(t.Context(), resize)
	require.NoError(t, err)
	n.eventually("the resize", func(c *assert.CollectT) {
		app, found := containers.ByPID(pid)
		require.True(c, found)
		assert.EqualValues(c, limit, app.Resources.GetLinux().GetMemoryLimitInBytes())
	})

	require.NoError(t, n.RemovePod(t.Context(), pod))
	awaitLookups(true)
}

func TestTheProcessWatcherHearsOfADeathBehindAStoppedShim(t *testing.T) {
	n := startNode(t)
	_, id := n.runApp("web")
	gen, containers := n.startAgent()
	n.eventually("the watch", func(c *assert.CollectT) { assert.Equal(c, 1, gen.Health().Processes.Watched) })

	defer n.dieBehindShim(id)()

	n.eventually("the problem", func(c *assert.CollectT) {
		problems := gen.Health().Problems
		require.Len(c, problems, 1)
		assert.Equal(c, pleg.ReasonProcessGone, problems[0].Reason)
		assert.Equal(c, id, problems[0].Container.ID)
	})
	app, found := containers.Get(id)
	require.True(t, found)
	assert.Equal(t, informer.Exit{Code: 137, Known: true, Source: pleg.ExitSeenByKernel}, app.Exit)
}

// Each container writes its own cgroup's id to the example's input, as an eBPF program would,
// and to a file of its own, which is the truth. Four in five then exit at once, and all are removed.
func TestTheExampleNamesThePodOfEachCgroupID(t *testing.T) {
	const pods, perPod = 4, 25
	n := startNode(t)
	n.write("ids/empty", "")
	require.NoError(t, unix.Mkfifo(n.path("ids/stream"), 0o600))
	// The example's input ends when this is closed.
	writer, err := os.OpenFile(n.path("ids/stream"), os.O_RDWR, 0)
	require.NoError(t, err)
	reader, err := os.Open(n.path("ids/stream"))
	require.NoError(t, err)
	defer reader.Close()
	var names, log clitest.Output
	example := exec.CommandContext(t.Context(), "cgroupnames", "-endpoint", n.endpoint, "-wait", "30s")
	example.Stdin = reader
	example.Stdout = &names
	example.Stderr = &log
	require.NoError(t, example.Start())
	n.eventually("the example", func(c *assert.CollectT) { assert.Contains(c, log.String(), "ready") })

	var running sync.WaitGroup
	for number := range pods {
		running.Go(func() { assert.NoError(t, n.churn(t.Context(), fmt.Sprint("pod-", number), perPod)) })
	}
	running.Wait()
	require.NoError(t, writer.Close())
	require.NoError(t, example.Wait(), log.String())

	var named int
	for line := range strings.Lines(names.String()) {
		id, name, _ := strings.Cut(line, " ")
		truth, err := os.ReadFile(n.path("ids/" + id))
		require.NoError(t, err)
		if !strings.Contains(name, "no container's") {
			assert.Equal(t, string(truth), name)
			named++
		}
	}
	t.Logf("measured: the example named %d of %d containers", named, pods*perPod)
	assert.GreaterOrEqual(t, named, pods*perPod*99/100)
}

// churn runs a pod's containers one after another, and removes each as soon as it has written.
func (n *node) churn(ctx context.Context, podName string, containers int) error {
	const script = `id=$(stat -c %i /sys/fs/cgroup); echo "$0" >/ids/$id; echo $id >/ids/stream; : >/ids/$1; exec sleep $2`
	pod, err := n.RunPod(ctx, realnode.PodSpec{Name: podName, HostNetwork: true})
	if err != nil {
		return err
	}
	for number := range containers {
		name := fmt.Sprint(podName, "-job-", number)
		lasts := "0"
		if number%5 == 0 {
			lasts = "1000"
		}
		id, err := n.RunContainer(ctx, pod, realnode.ContainerSpec{
			Name:    name,
			Command: []string{"sh", "-ec", script, fmt.Sprintf("pod=%q container=%q", "default/"+podName, name), name, lasts},
			Mounts:  []*runtimeapi.Mount{{HostPath: n.path("ids"), ContainerPath: "/ids"}},
		})
		if err != nil {
			return err
		}
		assert.EventuallyWithT(n.t, func(c *assert.CollectT) { assert.FileExists(c, n.path("ids/"+name)) }, patience, 20*time.Millisecond)
		// containerd can refuse one that is just exiting.
		assert.EventuallyWithT(n.t, func(c *assert.CollectT) { assert.NoError(c, n.RemoveContainer(ctx, id)) }, patience, tick)
	}
	return n.RemovePod(ctx, pod)
}
