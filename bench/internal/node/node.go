// Package node gives the scenarios a runtime on a socket, fake or real, whose
// pods they can change and whose status calls they can slow down.
package node

import (
	"context"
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
}

// Node is a runtime for one trial. It is for one goroutine, except for CPU.
type Node interface {
	Endpoint() string
	// Pods returns the pods, the oldest first.
	Pods() []*Pod
	// Exit ends the pod's first container.
	Exit(ctx context.Context, pod *Pod) (Change, error)
	// Restart creates and starts a container in place of the one that exited.
	Restart(ctx context.Context, pod *Pod) (Change, error)
	// DelayStatuses adds to the time of every container and sandbox status call.
	DelayStatuses(delay time.Duration)
	// Hang holds a container's status calls until their caller gives up.
	Hang(containerID string)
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
