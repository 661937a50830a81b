package realnode

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

//go:embed cni.sh
var cniScript []byte

// Mend ends a fault. It may be called more than once.
type Mend func() error

// HangRunc makes "runc VERB" wait, for update, kill or delete, in the pods whose names
// begin with the prefix.
func (n *Node) HangRunc(verb, podPrefix string) (Mend, error) {
	return n.hang(verb, podPrefix)
}

// SlowRunc makes each "runc VERB" in those pods take that much longer, for good.
func (n *Node) SlowRunc(verb, podPrefix string, delay time.Duration) error {
	return os.WriteFile(n.faultFile(verb), fmt.Appendf(nil, "%s\n%v\n", podPrefix, delay.Seconds()), 0o600)
}

// HangCNI makes the CNI plugin wait, in ADD and in DEL, for the pods whose names begin
// with the prefix.
func (n *Node) HangCNI(ctx context.Context, podPrefix string) (Mend, error) {
	plugin := filepath.Join(n.programs.cniDir, "ptp")
	moved := n.path("hold", "ptp")
	wrapper := n.path("hold", "cni.sh")
	if err := errors.Join(os.WriteFile(moved, nil, 0o700), os.WriteFile(wrapper, cniScript, 0o700)); err != nil {
		return nil, err
	}
	// A private mount does not pass the second one back to the first.
	const script = `mount --bind --make-private "$1" "$2" && mount --bind "$3" "$1"`
	if err := n.runScript(ctx, script, plugin, moved, wrapper); err != nil {
		return nil, fmt.Errorf("wrap the CNI plugin: %w", err)
	}
	return n.hang("cni", podPrefix)
}

func (n *Node) faultFile(verb string) string { return n.path("hold", "pods."+verb) }

// hang locks a fault's file. The lock ends with this process at the latest.
func (n *Node) hang(verb, podPrefix string) (Mend, error) {
	file, err := os.Create(n.faultFile(verb))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if _, err := fmt.Fprintf(file, "%s\n0\n", podPrefix); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return sync.OnceValue(file.Close), nil
}

// StarveContainerd leaves containerd, and what it starts, 4 ms of CPU in each second.
func (n *Node) StarveContainerd() (Mend, error) {
	parent, v2, err := n.cgroup("cpu")
	if err != nil {
		return nil, err
	}
	cgroup := filepath.Join(parent, "starved")
	write := func(file, value string) error { return os.WriteFile(filepath.Join(cgroup, file), []byte(value), 0o600) }
	setQuota := func(microseconds string) error {
		if v2 {
			return write("cpu.max", strings.Replace(microseconds, "-1", "max", 1)+" 1000000")
		}
		return errors.Join(write("cpu.cfs_period_us", "1000000"), write("cpu.cfs_quota_us", microseconds))
	}
	if err := os.Mkdir(cgroup, 0o700); err != nil {
		return nil, err
	}
	if err := errors.Join(setQuota("4000"), write("cgroup.procs", strconv.Itoa(n.ContainerdPID()))); err != nil {
		return nil, fmt.Errorf("starve containerd: %w", err)
	}
	return func() error { return setQuota("-1") }, nil
}

const (
	// Events this large fill gRPC's buffers at once, which leaves containerd's own 100 slots.
	largeAnnotation = 64 << 10
	// Each round makes two events.
	roundsToHang = 60
	// A call that takes this long is waiting for the subscriber.
	hungCall = 5 * time.Second
)

// StopSubscriber opens an event stream that is never read, like that of a stopped
// process, and makes more events than it has room for, in a sandbox that runs. That hangs
// an unpatched containerd 2 until the fault is mended.
func (n *Node) StopSubscriber(ctx context.Context, sandboxID string) (Mend, error) {
	conn, err := Connect(n.Endpoint())
	if err != nil {
		return nil, err
	}
	mend := sync.OnceValue(conn.Close)
	if _, err := runtimeapi.NewRuntimeServiceClient(conn).GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{}); err != nil {
		return nil, errors.Join(err, mend())
	}
	if err := n.makeEvents(ctx, sandboxID); err != nil {
		return nil, errors.Join(err, mend())
	}
	return mend, nil
}

// makeEvents creates and removes containers until that hangs, or should have.
func (n *Node) makeEvents(ctx context.Context, sandboxID string) error {
	sandbox := &runtimeapi.PodSandboxConfig{Metadata: &runtimeapi.PodSandboxMetadata{Name: "events"}}
	padding := map[string]string{"padding": strings.Repeat("x", largeAnnotation)}
	for round := range roundsToHang {
		callCtx, cancel := context.WithTimeout(ctx, hungCall)
		config := &runtimeapi.ContainerConfig{
			Metadata:    &runtimeapi.ContainerMetadata{Name: strconv.Itoa(round)},
			Image:       &runtimeapi.ImageSpec{Image: Image},
			Annotations: padding,
		}
		created, err := n.Runtime.CreateContainer(callCtx, &runtimeapi.CreateContainerRequest{PodSandboxId: sandboxID, Config: config, SandboxConfig: sandbox})
		if err == nil {
			err = n.RemoveContainer(callCtx, created.GetContainerId())
		}
		hung := callCtx.Err() != nil
		cancel()
		if hung {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
