package realnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
)

// StartWithPIDs starts a command that sees the node's processes by containerd's
// numbers, as a pod with hostPID does. In all else it stays outside the node.
func (n *Node) StartWithPIDs(cmd *exec.Cmd) error {
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	cmd.Args = append([]string{unshare, "--mount-proc", "--", cmd.Path}, cmd.Args[1:]...)
	cmd.Path = unshare
	return inNamespace(n.initPID, "pid", cmd.Start)
}

// ContainerProcess finds the process of a container that has only one. It makes
// no call to containerd, and so works while that is stuck.
func (n *Node) ContainerProcess(containerID string) (*os.Process, error) {
	// The kernel numbers a cgroup's processes for whoever reads the file.
	var listed []byte
	var err error
	for _, hierarchy := range []string{"root/sys/fs/cgroup/pids", "root/sys/fs/cgroup"} {
		if listed, err = os.ReadFile(procfs.Default.Path(n.initPID, hierarchy+"/pods/"+containerID+"/cgroup.procs")); err == nil {
			break
		}
	}
	if err != nil {
		return nil, describe(err, "read the cgroup of container", containerID)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(listed)))
	if err != nil || pid <= 0 {
		return nil, fmt.Errorf("container %s has the processes %q, and not exactly one", containerID, listed)
	}
	return os.FindProcess(pid)
}

// OpenDebugSocket restarts the current containerd with the socket that
// [Node.CollectGarbage] needs.
func (n *Node) OpenDebugSocket(ctx context.Context) error {
	config := n.containerdConfig() + fmt.Sprintf("[plugins.'io.containerd.server.v1.debug']\n  address = '%s'\n", n.debugSocket())
	if err := os.WriteFile(n.path("containerd.toml"), []byte(config), 0o600); err != nil {
		return err
	}
	n.KillContainerd()
	return n.StartContainerd(ctx)
}

// CollectGarbage has containerd's Go runtime collect now, which puts off its
// next collection by two minutes, or until its heap has doubled.
func (n *Node) CollectGarbage(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/debug/pprof/heap?gc=1", http.NoBody)
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", n.debugSocket())
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("ask containerd to collect its garbage: %w", err)
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("containerd's debug socket answered %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

func (n *Node) debugSocket() string { return n.path("debug.sock") }
