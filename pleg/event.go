package pleg

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// EventType is a kind of pod lifecycle event.
type EventType string

// The kubelet's event types, which arise from the same transitions here. A
// change to created or unknown updates the cache and sends nothing.
const (
	// ContainerStarted says that a container or sandbox is now running.
	ContainerStarted EventType = "ContainerStarted"
	// ContainerDied says that it has exited, or went without being seen to exit.
	ContainerDied EventType = "ContainerDied"
	// ContainerRemoved says that the runtime no longer lists it.
	ContainerRemoved EventType = "ContainerRemoved"
	// PodSync says that the pod's status is worth reading although nothing
	// started or died: it was reinspected on request, it recovered from a stuck
	// call, the runtime filled in a late detail, or a fold hid a container.
	PodSync EventType = "PodSync"
)

// Event is one change in a pod's life.
type Event struct {
	Type EventType
	// Time is when the generator published the change.
	Time time.Time
	// Pod is the status that the event came from. It is never nil, and keeps
	// the pod's name after the last container has gone.
	Pod *PodStatus
	// Container is what changed, and is zero for a [PodSync].
	Container ContainerRef
	// Status is the container's last good status, which a removed container no
	// longer has in Pod. It is nil for a sandbox, for a PodSync and if none was
	// ever read. It holds an exit code only if its state is CONTAINER_EXITED.
	Status *runtimeapi.ContainerStatus
	// Initial marks an opening event: the container was already in this state at
	// the generator's first list, or when the subscription began.
	Initial bool
}
