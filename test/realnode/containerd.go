package realnode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// NetworkConfig is the CNI configuration that gives pods addresses from [PodCIDR].
const NetworkConfig = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "` + PodCIDR + `"}}]
}`

// MetricsAddress is where containerd serves /v1/metrics, on the node's own loopback.
const MetricsAddress = "127.0.0.1:1338"

// The configs take the scratch folder, the image and the CNI plugins' folder, and
// the current one also a line each for its image and runtime sections.
const (
	currentConfig = `version = 4
root = '%[1]s/root'
imports = []
[plugins.'io.containerd.server.v1.grpc']
  address = '%[1]s/containerd.sock'
[plugins.'io.containerd.server.v1.ttrpc']
  address = '%[1]s/containerd.sock.ttrpc'
[plugins.'io.containerd.server.v1.metrics']
  address = '` + MetricsAddress + `'
[plugins.'io.containerd.internal.v1.opt']
  path = '%[1]s/opt'
[plugins.'io.containerd.nri.v1.nri']
  disable = true
[plugins.'io.containerd.cri.v1.images']
  %[4]s
[plugins.'io.containerd.cri.v1.images'.pinned_images]
  sandbox = '%[2]s'
[plugins.'io.containerd.cri.v1.runtime']
  restrict_oom_score_adj = true
  disable_apparmor = true
  enable_cdi = false
  %[5]s
[plugins.'io.containerd.cri.v1.runtime'.cni]
  bin_dirs = ['%[3]s']
  conf_dir = '%[1]s/cni'
`
	oldConfig = `version = 2
root = '%[1]s/root'
[metrics]
  address = '` + MetricsAddress + `'
[grpc]
  address = '%[1]s/containerd.sock'
[plugins.'io.containerd.internal.v1.opt']
  path = '%[1]s/opt'
[plugins.'io.containerd.grpc.v1.cri']
  sandbox_image = '%[2]s'
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins.'io.containerd.grpc.v1.cri'.cni]
  bin_dir = '%[3]s'
  conf_dir = '%[1]s/cni'
`
)

func (n *Node) containerdConfig() string {
	if n.options.Release == Containerd17 || n.options.Release == Containerd16 {
		return fmt.Sprintf(oldConfig, n.dir, Image, n.programs.cniDir)
	}
	var images, runtime string
	if n.options.NoStatsCollection {
		images, runtime = "stats_collect_period = 3600", "stats_collect_period = '1h'"
	}
	return fmt.Sprintf(currentConfig, n.dir, Image, n.programs.cniDir, images, runtime)
}

// StartContainerd starts containerd again after [Node.KillContainerd], and waits
// until it is ready to run pods.
func (n *Node) StartContainerd(ctx context.Context) error {
	// A child that a killed containerd had just forked holds its listeners until that child execs.
	if err := poll(ctx, n.checkMetricsPortIsFree); err != nil {
		return err
	}
	containerd, err := n.spawnContainerd()
	if err != nil {
		return err
	}
	if err := containerd.Await(ctx, n.checkReady); err != nil {
		return fmt.Errorf("containerd is not ready: %w", err)
	}
	return nil
}

func (n *Node) checkMetricsPortIsFree(ctx context.Context) error {
	if n.ContainerdPID() != 0 {
		return nil // Waiting would not help, and spawnContainerd says why.
	}
	if conn, err := n.DialContext(ctx, "tcp", MetricsAddress); err == nil {
		return errors.Join(fmt.Errorf("something still listens on %s", MetricsAddress), conn.Close())
	}
	return nil
}

func (n *Node) spawnContainerd() (_ *Process, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.containerd != nil {
		return nil, errors.New("containerd is already running")
	}
	// The link gives the process and its log their usual name, whatever the file's.
	link := n.path("bin", "containerd")
	if err := os.Symlink(n.programs.containerd, link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("link to containerd: %w", err)
	}
	n.containerd, err = n.Spawn(link, "--config", n.path("containerd.toml"))
	return n.containerd, err
}

func (n *Node) checkReady(ctx context.Context) error {
	reply, err := n.Runtime.Status(ctx, &runtimeapi.StatusRequest{})
	if err != nil {
		return err
	}
	for _, condition := range reply.GetStatus().GetConditions() {
		required := condition.GetType() == runtimeapi.RuntimeReady || condition.GetType() == runtimeapi.NetworkReady
		if required && !condition.GetStatus() {
			return fmt.Errorf("%s is false: %s", condition.GetType(), condition.GetMessage())
		}
	}
	return nil
}

// KillContainerd ends containerd with SIGKILL. Shims and containers live on.
func (n *Node) KillContainerd() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.containerd != nil {
		n.containerd.Kill()
		n.containerd = nil
	}
}

// ContainerdPID is containerd's process id on the host, or 0 while it is down.
func (n *Node) ContainerdPID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.containerd == nil {
		return 0
	}
	return n.containerd.PID()
}

// poll repeats check until it passes, for at most two minutes.
func poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
