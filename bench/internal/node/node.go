// Package node gives the scenarios a runtime on a socket, fake or real, whose
// pods they can change and whose status calls they can slow down.
package node

import (
	"context"
	"os/exec"
	"time"
)

// Pod is a sandbox with two containers.
type Pod struct {
	UID        string
	SandboxID  string
	Containers [2]string
}

// Change is something that happened to a container.
type Change struct {
	ID string
	// At is when the runtime raised its event, by the wall clock.
	At time.Time
	// Died is when an exit's process died.
	Died time.Time
}

// Node is a runtime for one trial. It is for one goroutine, except for CPU.
type Node interface {
	Endpoint() string
	// Pods returns the pods, the oldest first.
	Pods() []*Pod
	// StartClient starts a process that can see the containers' processes.
	StartClient(cmd *exec.Cmd) error
	// Kill ends the process of the pod's first container. The change's At is its death.
	Kill(ctx context.Context, pod *Pod) (Change, error)
	// Exit is Kill, and waits for the runtime's event.
	Exit(ctx context.Context, pod *Pod) (Change, error)
	// Restart creates and starts a container in place of the one that exited.
	Restart(ctx context.Context, pod *Pod) (Change, error)
	// DelayStatuses adds to the time of every container and sandbox status call.
	DelayStatuses(delay time.Duration)
	// Hang holds a container's status calls until their caller gives up.
	Hang(containerID string)
	// HoldLock holds a container's lock, for which container lists and the stream wait.
	HoldLock(ctx context.Context, containerID string) error
	// CollectGarbage runs a garbage collection in the runtime's process.
	CollectGarbage(ctx context.Context) error
	// CPU is the processor time that the runtime's process has used.
	CPU() time.Duration
	Close(ctx context.Context) error
}

// IDs returns the ids of the pods' sandboxes and containers.
func IDs(pods []*Pod) []string {
	ids := make([]string, 0, 3*len(pods))
	for _, pod := range pods {
		ids = append(ids, pod.SandboxID, pod.Containers[0], pod.Containers[1])
	}
	return ids
}
