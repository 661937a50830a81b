package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/plegkit/plegkit/internal/procfs"
)

// ShimPID is the process id, on the host, of a running pod's shim.
func (n *Node) ShimPID(pod *Pod) (int, error) {
	nodeNamespace, err := os.Readlink(procfs.Default.Path(n.initPID, "ns/pid"))
	if err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(string(procfs.Default))
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A read fails for a process that has just gone, which is not the shim.
		if namespace, _ := os.Readlink(procfs.Default.Path(pid, "ns/pid")); namespace != nodeNamespace {
			continue
		}
		// A child that the shim has just forked has the same arguments.
		arguments, _ := os.ReadFile(procfs.Default.Path(pid, "cmdline"))
		stat, _ := procfs.Default.Stat(pid)
		if stat.ParentPID == n.initPID && strings.Contains(string(arguments), "\x00-id\x00"+pod.SandboxID+"\x00") {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("pod %s has no shim", pod.Name)
}

// StopShim stops a pod's shim with SIGSTOP, and returns once it has stopped. Until
// resume, containerd hears of no exit in that pod, and calls that need the shim hang.
func (n *Node) StopShim(ctx context.Context, pod *Pod) (resume func() error, err error) {
	pid, err := n.ShimPID(pod)
	if err != nil {
		return nil, err
	}
	shim, err := os.FindProcess(pid)
	if err != nil {
		return nil, err
	}
	if err := stopProcess(shim); err != nil {
		return nil, describe(err, "stop the shim of pod", pod.Name)
	}
	resume = sync.OnceValue(func() error { return describe(resumeProcess(shim), "resume the shim of pod", pod.Name) })
	if err := poll(ctx, func(context.Context) error { return CheckStopped(pid) }); err != nil {
		return nil, errors.Join(err, resume())
	}
	return resume, nil
}

// CheckStopped fails unless a process is stopped. It looks at every thread, as they stop one by one.
func CheckStopped(pid int) error {
	tasks := procfs.Default.Path(pid, "task")
	threads, err := os.ReadDir(tasks)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return err
		}
		stat, err := procfs.FS(tasks).Stat(id)
		if err != nil {
			return err
		}
		if stat.State != procfs.StateStopped {
			return fmt.Errorf("thread %d of process %d is in state %c", id, pid, stat.State)
		}
	}
	return nil
}
