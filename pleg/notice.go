package pleg

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// ExitSource is who saw an exit.
type ExitSource string

// The sources.
const (
	ExitSeenByKernel ExitSource = "Kernel"
	ExitSeenByStream ExitSource = "Stream"
	ExitSeenByList   ExitSource = "List"
)

// ExitNotice is word of a container's exit that no status has confirmed yet. Each
// source may give one for the same exit, in any order, and the stream may repeat
// or replay its own. The [ContainerDied] event is the one to act on in a kubelet.
type ExitNotice struct {
	Source ExitSource
	// Time is when the generator heard of it.
	Time      time.Time
	Pod       PodRef
	Container ContainerRef
	// Exit is from the kernel or the stream. A list tells no code.
	Exit ProcessExit
	// Status and Sandbox are what a stream event carried, and may be nil. They are
	// all that is known of a container that has already been removed.
	Status  *runtimeapi.ContainerStatus
	Sandbox *runtimeapi.PodSandboxStatus
}
