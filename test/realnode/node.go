// Package realnode runs a real containerd, with runc, a pod network and if asked
// an API server, for tests and benchmarks. It needs Linux, root, and the programs
// that "make node-tools" puts under bin/.
//
// Each node has namespaces, cgroups and a scratch folder of its own, so several
// can run at once and none touches a runtime on the host. A supervisor process
// removes all of it on [Node.Close], or when the program dies in any way.
package realnode

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
)

// IP is an address on the node's loopback device, for a kubelet's --node-ip.
const IP = "10.87.0.1"

// PodCIDR is the range that pod addresses come from.
const PodCIDR = "10.88.0.0/16"

var (
	//go:embed node.sh
	nodeScript []byte
	//go:embed runc.sh
	runcScript []byte
)

// Release is a minor release of containerd. The zero value is the current one.
type Release string

// The older releases.
const (
	Containerd23 Release = "2.3"
	// Containerd17 gives each event to only one of its subscribers, and has no streamed lists.
	Containerd17 Release = "1.7"
	// Containerd16 has neither an event stream nor streamed lists.
	Containerd16 Release = "1.6"
)

// Options chooses the node. The zero value is the current containerd.
type Options struct {
	Release Release

	// PatchedContainerd runs the daemon that "make containerd" built, with the stock
	// shim and ctr. Release must be that daemon's.
	PatchedContainerd bool

	// NoStatsCollection puts off the current containerd's own polling of shims
	// and snapshots for an hour, so that its CPU time is what its clients cause.
	NoStatsCollection bool

	// OwnDisk gives containerd's root a disk of 512 MiB, which can be frozen or filled.
	OwnDisk bool
}

// Node is a running node. Its methods are safe for concurrent use.
type Node struct {
	// Pods is connected straight to containerd.
	*Pods

	options  Options
	programs programs
	dir      string
	conn     *grpc.ClientConn

	supervisor    *exec.Cmd
	supervisorLog bytes.Buffer
	// lifeline is the supervisor's stdin. The node lives while it is open.
	lifeline io.Closer
	initPID  int
	close    func() error

	mu         sync.Mutex
	containerd *Process
}

// Start returns a node that is ready to run pods. The context bounds only the
// start.
func Start(ctx context.Context, options Options) (*Node, error) {
	if err := checkHost(); err != nil {
		return nil, err
	}
	programs, err := findPrograms(options)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "plegkit-node-")
	if err != nil {
		return nil, err
	}
	n := &Node{options: options, programs: programs, dir: dir}
	n.close = sync.OnceValue(n.remove)
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a node: %w", err), n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) (err error) {
	if err := n.writeFiles(); err != nil {
		return err
	}
	if err := n.supervise(); err != nil {
		return err
	}
	if n.options.OwnDisk {
		if err := n.mountDisk(ctx, n.RootDir(), "512M"); err != nil {
			return err
		}
	}
	n.conn, err = Connect(n.Endpoint())
	if err != nil {
		return err
	}
	n.Pods = NewPods(n.conn)
	if err := n.StartContainerd(ctx); err != nil {
		return err
	}
	return n.LoadImage(ctx, ImageSpec{Name: Image})
}

func (n *Node) writeFiles() error {
	for _, folder := range []string{"bin", "cni", "hold", "logs"} {
		if err := os.Mkdir(n.path(folder), 0o700); err != nil {
			return err
		}
	}
	return errors.Join(
		os.WriteFile(n.path("node.sh"), nodeScript, 0o600),
		os.WriteFile(n.path("bin", "runc"), runcScript, 0o700),
		os.Symlink(n.programs.busybox, n.path("bin", "busybox")),
		os.WriteFile(n.path("containerd.toml"), []byte(n.containerdConfig()), 0o600),
		os.WriteFile(n.path("cni", "10-pods.conflist"), []byte(NetworkConfig), 0o600),
	)
}

// supervise starts node.sh, which prints the id of the node's first process
// once the namespaces are set up.
func (n *Node) supervise() error {
	cmd := exec.Command("bash", n.path("node.sh"), "run", n.dir)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "NODE_IP="+IP)
	cmd.Stderr = &n.supervisorLog
	cmd.SysProcAttr = ownSession()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	n.supervisor, n.lifeline = cmd, stdin
	if _, err := fmt.Fscanln(bufio.NewReader(stdout), &n.initPID); err != nil {
		return fmt.Errorf("set up namespaces: %w", err)
	}
	return nil
}

// Close ends every process of the node, and removes its mounts, cgroups and
// folder. It may be called more than once.
func (n *Node) Close() error { return n.close() }

func (n *Node) remove() error {
	if n.conn != nil {
		_ = n.conn.Close()
	}
	if n.supervisor == nil {
		return os.RemoveAll(n.dir)
	}
	_ = n.lifeline.Close()
	if err := n.supervisor.Wait(); err != nil || n.initPID == 0 {
		return errors.Join(fmt.Errorf("the node's supervisor said: %q", n.supervisorLog.String()), err)
	}
	return nil
}

// Endpoint is containerd's CRI endpoint, the same inside the node and out.
func (n *Node) Endpoint() string { return "unix://" + n.socket() }

// LogDir holds the output of containerd and of every other program in the node.
func (n *Node) LogDir() string { return n.path("logs") }

// Dir is the node's scratch folder, the same inside the node and out. What the
// node sees as /var/lib and /var/log is var/lib and var/log in it.
func (n *Node) Dir() string { return n.dir }

// RootDir is containerd's root.
func (n *Node) RootDir() string { return n.path("root") }

// mountDisk mounts a new disk in the node alone, so that it ends with the node.
func (n *Node) mountDisk(ctx context.Context, mountPoint, size string) error {
	const script = `mkdir "$1"; mkfs.ext4 -q -m 0 -O ^has_journal -i 4096 "$1.img" "$2"; mount -o loop "$1.img" "$1"`
	if err := n.runScript(ctx, script, mountPoint, size); err != nil {
		return fmt.Errorf("make a disk at %s: %w", mountPoint, err)
	}
	return nil
}

func (n *Node) socket() string { return n.path("containerd.sock") }

func (n *Node) path(elements ...string) string {
	return filepath.Join(n.dir, filepath.Join(elements...))
}
