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
