package pleg

import (
	"context"
	"fmt"
	"time"
)

// Process is where a container runs, as its runtime tells it.
type Process struct {
	// PID is that of the container's first process, in the runtime's PID
	// namespace. It is zero after the exit, and if the runtime does not tell.
	PID int
	// CgroupPath is spelled as in the container's OCI spec: a path, or
	// slice:prefix:id under systemd. It is empty if the runtime does not tell.
	CgroupPath string
	// RuntimeType is containerd's name for the shim, such as "io.containerd.runc.v2". Under
	// any but runc's, PID may be a hypervisor's or a guest's. Other runtimes leave it empty.
	RuntimeType string
	// MountNamespace and PIDNamespace are inode numbers. No runtime tells them: package
	// kernelids adds them. PIDNamespace is zero for a container that has the host's.
	MountNamespace uint64
	PIDNamespace   uint64
}

// ProcessWatcher hears of exits from the kernel. Package procwatch makes one.
type ProcessWatcher interface {
	// Watch returns at once. Unless it fails, it later calls exited, once and from
	// another goroutine, if the process exits before ctx ends. The error should
	// be an [*UnwatchedError].
	Watch(ctx context.Context, containerID string, process Process, exited func(ProcessExit)) error
}

// ProcessExit is what the kernel tells of an exit.
type ProcessExit struct {
	// Code is 128 plus the signal for a process that was killed, as in CRI.
	Code int32
	// CodeKnown is false where the kernel does not tell. Code then means nothing.
	CodeKnown bool
}

// UnwatchedReason is the stable code of why a container's process is not watched.
type UnwatchedReason string

// The reasons.
const (
	// UnwatchedNoPID: the runtime has not told the PID.
	UnwatchedNoPID UnwatchedReason = "NoPID"
	// UnwatchedNotVisible: no process of the container has that PID here. The
	// watcher lacks the host's PIDs, a VM runs the container, or it has just exited.
	UnwatchedNotVisible UnwatchedReason = "NotVisible"
	// UnwatchedDenied: the kernel refuses this user.
	UnwatchedDenied UnwatchedReason = "Denied"
	// UnwatchedUnsupported: the kernel has no pidfd.
	UnwatchedUnsupported UnwatchedReason = "Unsupported"
	// UnwatchedNoDescriptors: too few file descriptors are left.
	UnwatchedNoDescriptors UnwatchedReason = "NoDescriptors"
)

// UnwatchedError says why a container's process cannot be watched.
type UnwatchedError struct {
	Reason UnwatchedReason
	Err    error
}

func (e *UnwatchedError) Error() string { return string(e.Reason) + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *UnwatchedError) Unwrap() error { return e.Err }

// ProcessGoneError is the error of a [ReasonProcessGone] problem.
type ProcessGoneError struct {
	Pod       PodRef
	Container ContainerRef
	// ExitedAt is when the exit was seen, and zero if it came before that.
	ExitedAt time.Time
	Exit     ProcessExit
}

func (e *ProcessGoneError) Error() string {
	text := fmt.Sprintf("pod %q (%q): the runtime says that container %q (%q) runs, but its process exited",
		e.Pod.Namespace+"/"+e.Pod.Name, e.Pod.UID, e.Container.Name, e.Container.ID)
	if !e.ExitedAt.IsZero() {
		text += " at " + e.ExitedAt.UTC().Format(time.RFC3339)
	}
	if e.Exit.CodeKnown {
		text += fmt.Sprintf(" with code %d", e.Exit.Code)
	}
	return text
}

// ProcessReport says how many running containers [Options.ProcessWatcher] watches.
type ProcessReport struct {
	// Enabled is false without that option.
	Enabled bool
	Watched int
	// Unwatched counts the others by reason, the commonest first. A container
	// that is yet to be tried is in neither.
	Unwatched []UnwatchedReport
}

// UnwatchedReport counts the containers that are not watched for one reason.
type UnwatchedReport struct {
	Reason UnwatchedReason
	Count  int
	// Err is the error of one of them.
	Err error
}
