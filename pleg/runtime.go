package pleg

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Runtime is the part of CRI that a generator reads. Calls come from many
// goroutines at once. A nil or empty filter selects everything, and a missing id is
// reported with the gRPC code NotFound, wrapped or not.
//
// Replies are read-only for both sides once returned, so a Runtime may return
// the same unchanged item from one list to the next.
type Runtime interface {
	ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error)
	ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error)
	PodSandboxStatus(ctx context.Context, sandboxID string) (*runtimeapi.PodSandboxStatus, error)
	ContainerStatus(ctx context.Context, containerID string) (*runtimeapi.ContainerStatus, error)
}

// EventRuntime is a [Runtime] that can also open CRI's event stream.
type EventRuntime interface {
	Runtime

	// GetContainerEvents opens the stream, which lasts until ctx ends. A runtime
	// without one answers with the gRPC code Unimplemented, here or from Recv,
	// or ends the stream at once with io.EOF.
	GetContainerEvents(ctx context.Context) (EventStream, error)
}

// EventStream is an open CRI event stream.
type EventStream interface {
	// Recv waits for the next event. After an error the stream is over.
	Recv() (*runtimeapi.ContainerEventResponse, error)
}

// Call names a CRI call in errors, reports and metrics.
type Call string

// The calls that a generator makes.
const (
	CallListPodSandbox     Call = "ListPodSandbox"
	CallListContainers     Call = "ListContainers"
	CallPodSandboxStatus   Call = "PodSandboxStatus"
	CallContainerStatus    Call = "ContainerStatus"
	CallGetContainerEvents Call = "GetContainerEvents"
)

// CallListContainerStats is how containerd's shims are asked, while its first list is blocked.
const CallListContainerStats Call = "ListContainerStats"

// CallStatus is how a diagnosis asks whether the runtime is ready.
const CallStatus Call = "Status"

// CallUpdateContainerResources is the call that an update guard watches.
const CallUpdateContainerResources Call = "UpdateContainerResources"
