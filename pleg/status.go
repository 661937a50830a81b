package pleg

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// State is the state of a container or sandbox. A ready sandbox is running,
// and one that is not ready has exited.
type State string

// The states, spelled as in the kubelet.
const (
	StateCreated State = "created"
	StateRunning State = "running"
	StateExited  State = "exited"
	StateUnknown State = "unknown"
)

// PodRef names a pod. Containers without the kubelet's pod labels form one pod
// whose UID is empty. Where one UID thus covers several pods, there is no name.
type PodRef struct {
	UID       string
	Namespace string
	Name      string
}

// ContainerRef names a container or a sandbox.
type ContainerRef struct {
	// ID is the runtime's whole id, without a prefix such as "containerd://".
	ID string
	// Name is empty for a sandbox.
	Name    string
	Sandbox bool
}

// PodStatus is what is known of one pod at one moment. It is shared, and must
// not be changed.
type PodStatus struct {
	PodRef

	// IPs are those of the first sandbox if it is ready, the primary one first.
	// When no sandbox is ready, they are the last that the pod had.
	IPs []string
	// Sandboxes are ordered by highest attempt, then newest, then id.
	Sandboxes []Sandbox
	// Containers are ordered by newest, then id, but among those of one name the
	// highest attempt comes first. Exited ones stay until the runtime removes
	// them. One that is new in a known pod appears once its status has been
	// read, or has failed.
	Containers []Container
	// ListedAt is when the pod's latest list began, as of the making of this
	// status. A later list that finds no change keeps the status, and this time.
	ListedAt time.Time
}

// Sandbox is one sandbox of a pod.
type Sandbox struct {
	ID string
	// State comes from Status, or from Listed while Status is nil.
	State State
	// Listed is the sandbox as last listed. It is never nil.
	Listed *runtimeapi.PodSandbox
	// Status is the last good status, and nil until one has been read.
	Status *runtimeapi.PodSandboxStatus
}

// Container is one container of a pod.
type Container struct {
	ID        string
	Name      string
	SandboxID string
	// State comes from Status, or from Listed while Status is nil.
	State State
	// Active is true, whatever the container's state, if it belongs to the
	// pod's first sandbox and that sandbox is ready.
	Active bool
	// Listed is the container as last listed, or as first listed once it had
	// exited. It is never nil.
	Listed *runtimeapi.Container
	// Status is the last good status, and nil until one has been read.
	Status *runtimeapi.ContainerStatus
	// HookResult is what [Options.StatusHook] made of Status.
	HookResult any
}
