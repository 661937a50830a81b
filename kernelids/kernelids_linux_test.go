package kernelids

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/proctest"
)

// hierarchy is a folder that stands in for cgroup v2.
type hierarchy struct {
	t    *testing.T
	root string
}

func newHierarchy(t *testing.T) hierarchy {
	h := hierarchy{t: t, root: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(h.root, "cgroup.controllers"), nil, 0o600))
	return h
}

// make keeps the folder open, so that a file system on disk does not give its inode out again.
func (h hierarchy) make(path string) (id uint64) {
	require.NoError(h.t, os.MkdirAll(filepath.Join(h.root, path), 0o700))
	folder, err := os.Open(filepath.Join(h.root, path))
	require.NoError(h.t, err)
	h.t.Cleanup(func() { assert.NoError(h.t, folder.Close()) })
	id, err = inodeOf(folder.Name())
	require.NoError(h.t, err)
	return id
}

func awaitPath(t *testing.T, cgroups *Cgroups, id uint64, want string) {
	t.Helper()
	clitest.Eventually(t, func() bool {
		path, _ := cgroups.Path(id)
		return path == want
	})
}

func TestACgroupIsFoundFromItsMakingUntilAfterItsRemoval(t *testing.T) {
	h := newHierarchy(t)
	old := h.make("system/old")
	cgroups, err := WatchCgroups(t.Context(), Options{Root: h.root + "/"})
	require.NoError(t, err)
	path, _ := cgroups.Path(old)
	assert.Equal(t, "/system/old", path)

	first := h.make("pods/a/app")
	awaitPath(t, cgroups, first, "/pods/a/app")
	require.NoError(t, os.Remove(filepath.Join(h.root, "pods/a/app")))
	second := h.make("pods/a/app")
	awaitPath(t, cgroups, second, "/pods/a/app")
	awaitPath(t, cgroups, h.make("pods/a/app/child"), "/pods/a/app/child")
	awaitPath(t, cgroups, first, "/pods/a/app")

	_, found := cgroups.Path(0)
	assert.False(t, found)
}

func TestOnlyTheLatestRemovedCgroupsAreKept(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	cgroups, err := WatchCgroups(ctx, Options{Root: newHierarchy(t).root})
	require.NoError(t, err)
	kept := &Cgroups{watcher: cgroups.watcher, ids: map[string]uint64{}, paths: map[uint64]string{}}
	for id := range uint64(maxRemoved + 10) {
		kept.ids["gone"] = id
		kept.paths[id] = "gone"
		kept.remove("gone")
	}
	assert.Len(t, kept.paths, maxRemoved)
	assert.NotContains(t, kept.paths, uint64(9))
}

func TestARootThatIsNotCgroupV2IsRefused(t *testing.T) {
	_, err := WatchCgroups(t.Context(), Options{Root: t.TempDir()})
	assert.ErrorContains(t, err, "cannot find a cgroup v2 hierarchy")
}

type fixedProcess pleg.Process

func (p fixedProcess) ContainerProcess(context.Context, string) (pleg.Process, error) {
	return pleg.Process(p), nil
}

func TestNamespacesAreReadOnlyFromTheContainersOwnProcess(t *testing.T) {
	id := strings.Repeat("a", 64)
	proc := procfs.FS(t.TempDir())
	proctest.Write(t, string(proc)+"/self/ns/pid", "")
	for pid, cgroup := range map[int]string{10: id, 11: id, 12: "sshd.service"} {
		proctest.Write(t, proc.Path(pid, "cgroup"), "0::/"+cgroup+"\n")
		proctest.Write(t, proc.Path(pid, "ns/mnt"), "")
		proctest.Write(t, proc.Path(pid, "ns/pid"), "")
	}
	require.NoError(t, os.Remove(proc.Path(11, "ns/pid")))
	require.NoError(t, os.Link(string(proc)+"/self/ns/pid", proc.Path(11, "ns/pid")))
	inode := func(pid int, kind string) uint64 {
		number, err := inodeOf(proc.Path(pid, "ns/"+kind))
		require.NoError(t, err)
		return number
	}

	for _, test := range []struct {
		want  pleg.Process
		logs  bool
		about string
	}{
		{pleg.Process{PID: 10, MountNamespace: inode(10, "mnt"), PIDNamespace: inode(10, "pid")}, false, "its own"},
		{pleg.Process{PID: 11, MountNamespace: inode(11, "mnt")}, false, "the host's PIDs"},
		{pleg.Process{PID: 12}, true, "another process has its PID here"},
		{pleg.Process{PID: 13}, true, "neither it nor the runtime can be seen"},
		{pleg.Process{PID: 10, RuntimeType: "io.containerd.kata.v2"}, false, "a VM"},
	} {
		logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
		reader := namespaceReader{proc: proc, runtime: fixedProcess{PID: test.want.PID, RuntimeType: test.want.RuntimeType}}
		got, err := reader.ContainerProcess(klog.NewContext(t.Context(), logger), id)
		require.NoError(t, err)
		assert.Equal(t, test.want, got, test.about)
		logged := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
		assert.Equal(t, test.logs, strings.Contains(logged, strconv.Quote(id)), test.about)
	}
}
