package guest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/test/realnode"
)

const (
	patience = 4 * time.Minute
	tick     = time.Second
)

// containerdConfig takes the node's folder and the image.
const containerdConfig = `version = 4
root = '%[1]s/root'
state = '%[1]s/state'
[plugins.'io.containerd.server.v1.grpc']
  address = '%[1]s/containerd.sock'
[plugins.'io.containerd.server.v1.ttrpc']
  address = '%[1]s/containerd.sock.ttrpc'
[plugins.'io.containerd.cri.v1.images'.pinned_images]
  sandbox = '%[2]s'
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
  SystemdCgroup = true
[plugins.'io.containerd.cri.v1.runtime'.cni]
  bin_dirs = ['/usr/lib/cni']
  conf_dir = '%[1]s/cni'
`

// node is a containerd that systemd runs, for as long as one test.
type node struct {
	*realnode.Pods
	t        *testing.T
	dir      string
	endpoint string
	client   *cri.Client
}

func startNode(t *testing.T) *node {
	if os.Getenv("PLEGKIT_GUEST") != "1" {
		t.Skip(`needs a machine of its own: run "make test-guest"`)
	}
	var cgroups unix.Statfs_t
	require.NoError(t, unix.Statfs("/sys/fs/cgroup", &cgroups))
	require.EqualValues(t, unix.CGROUP2_SUPER_MAGIC, cgroups.Type, "the machine has cgroup v2 alone")

	// The machine is thrown away, and a folder with mounts in it is hard to remove.
	dir, err := os.MkdirTemp("/var/lib", "node") //nolint:usetesting // See above.
	require.NoError(t, err)
	n := &node{t: t, dir: dir, endpoint: "unix://" + dir + "/containerd.sock"}
	n.write("containerd.toml", fmt.Sprintf(containerdConfig, dir, realnode.Image))
	n.write("cni/10-pods.conflist", realnode.NetworkConfig)
	n.write("hold/empty", "")
	n.startUnit("containerd", "-p", "Delegate=yes", "-p", "KillMode=process", "-p", "Type=notify", "-p", "TimeoutStartSec=5min",
		"-E", "HOLD_DIR="+n.path("hold"), "-E", "REAL_RUNC=/usr/sbin/runc", "containerd", "--config", n.path("containerd.toml"))

	conn, err := realnode.Connect(n.endpoint)
	require.NoError(t, err)
	n.Pods = realnode.NewPods(conn)
	n.CgroupParent = "pods.slice"
	n.client, err = cri.Dial(n.endpoint)
	require.NoError(t, err)
	t.Cleanup(func() {
		n.removePods()
		assert.NoError(t, n.client.Close())
		assert.NoError(t, conn.Close())
	})

	image, err := realnode.ImageArchive(t.Context(), "/bin/busybox", realnode.ImageSpec{Name: realnode.Image})
	require.NoError(t, err)
	n.write("image.tar", string(image))
	n.run("ctr", "--address", n.path("containerd.sock"), "--namespace", "k8s.io", "images", "import", "--local", n.path("image.tar"))
	images := runtimeapi.NewImageServiceClient(conn)
	n.eventually("CRI to have the image", func(c *assert.CollectT) {
		reply, _ := images.ImageStatus(t.Context(), &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: realnode.Image}})
		assert.NotNil(c, reply.GetImage())
	})
	return n
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *node) write(name, content string) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o700))
	require.NoError(n.t, os.WriteFile(n.path(name), []byte(content), 0o600))
}

// run works in a test's clean-up too.
func (n *node) run(program string, args ...string) {
	output, err := exec.CommandContext(context.WithoutCancel(n.t.Context()), program, args...).CombinedOutput()
	require.NoError(n.t, err, "%s", output)
}

// startUnit has systemd run a program until the test ends, and shows its log if that fails.
func (n *node) startUnit(name string, args ...string) {
	log := n.path(name + ".log")
	n.t.Cleanup(func() {
		if n.t.Failed() {
			text, _ := os.ReadFile(log)
			n.t.Logf("the end of %s's log:\n%s", name, text[max(0, len(text)-4096):])
		}
		n.run("systemctl", "stop", name)
	})
	n.run("systemd-run", append([]string{"--collect", "--unit", name, "-p", "StandardOutput=append:" + log}, args...)...)
}

func (n *node) eventually(what string, check func(*assert.CollectT)) {
	n.t.Helper()
	require.EventuallyWithT(n.t, check, patience, tick, "waiting for %s", what)
}

func (n *node) removePods() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(n.t.Context()), patience)
	defer cancel()
	sandboxes, err := n.client.ListPodSandbox(ctx, nil)
	require.NoError(n.t, err)
	for _, sandbox := range sandboxes {
		assert.NoError(n.t, n.RemovePod(ctx, &realnode.Pod{SandboxID: sandbox.GetId()}))
	}
}

// runApp runs a pod with one container, and returns that one's id.
func (n *node) runApp(podName string) (*realnode.Pod, string) {
	pod, err := n.RunPod(n.t.Context(), realnode.PodSpec{Name: podName})
	require.NoError(n.t, err)
	id, err := n.RunContainer(n.t.Context(), pod, realnode.ContainerSpec{Name: "app"})
	require.NoError(n.t, err)
	return pod, id
}

func (n *node) pidOf(containerID string) int {
	process, err := n.client.ContainerProcess(n.t.Context(), containerID)
	require.NoError(n.t, err)
	require.Positive(n.t, process.PID)
	return process.PID
}

// dieBehindShim stops a container's shim, and then kills the container.
func (n *node) dieBehindShim(containerID string) (resume func()) {
	pid := n.pidOf(containerID)
	stat, err := procfs.Default.Stat(pid)
	require.NoError(n.t, err)
	require.NoError(n.t, unix.Kill(stat.ParentPID, unix.SIGSTOP))
	n.eventually("the shim to stop", func(c *assert.CollectT) { assert.NoError(c, realnode.CheckStopped(stat.ParentPID)) })
	require.NoError(n.t, unix.Kill(pid, unix.SIGKILL))
	return func() { assert.NoError(n.t, unix.Kill(stat.ParentPID, unix.SIGCONT)) }
}

// cgroupOf returns the folder of a container's cgroup.
func (n *node) cgroupOf(containerID string) string {
	cgroups, err := procfs.Default.Cgroups(n.pidOf(containerID))
	require.NoError(n.t, err)
	require.Len(n.t, cgroups, 1)
	require.Contains(n.t, cgroups[0].Path, ".slice/cri-containerd-"+containerID+".scope", "systemd has named it")
	return "/sys/fs/cgroup" + cgroups[0].Path
}
