package kernelids

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// WithNamespaces returns a reader for [informer.Options.Processes] that adds each process's
// mount and PID namespace. It needs the host's PIDs and CAP_SYS_PTRACE, and logs an error for
// each container while it lacks them. A container that exits before it is read has none.
func WithNamespaces(runtime informer.ProcessReader) informer.ProcessReader {
	return namespaceReader{runtime: runtime, proc: procfs.Default}
}

type namespaceReader struct {
	runtime informer.ProcessReader
	proc    procfs.FS
}

func (r namespaceReader) ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error) {
	process, err := r.runtime.ContainerProcess(ctx, containerID)
	if err != nil || process.PID <= 0 || reply.UnderAnotherShim(process) {
		return process, err
	}
	completed, err := r.complete(containerID, process)
	if err == nil {
		return completed, nil
	}
	if justExited := procfs.IsGone(err) && r.proc.ShowsRuntime(); !justExited {
		klog.FromContext(ctx).Error(err, "Cannot read a container's namespaces, which takes the host's PIDs and CAP_SYS_PTRACE", "containerID", containerID)
	}
	return process, nil
}

func (r namespaceReader) complete(containerID string, process pleg.Process) (pleg.Process, error) {
	mounts, mountsErr := inodeOf(r.proc.Path(process.PID, "ns/mnt"))
	pids, pidsErr := inodeOf(r.proc.Path(process.PID, "ns/pid"))
	hostPIDs, hostErr := inodeOf(string(r.proc) + "/self/ns/pid")
	// Asked last, this shows that those were not of another process with the same PID.
	cgroups, cgroupsErr := r.proc.Cgroups(process.PID)
	if err := errors.Join(mountsErr, pidsErr, hostErr, cgroupsErr); err != nil {
		return pleg.Process{}, err
	}
	if !cgroups.InContainer(containerID) {
		return pleg.Process{}, fmt.Errorf("PID %d is not in the container's cgroup", process.PID)
	}
	process.MountNamespace = mounts
	if pids != hostPIDs {
		process.PIDNamespace = pids
	}
	return process, nil
}
