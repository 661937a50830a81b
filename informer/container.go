package informer

import (
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// Container is what is known of one container at one moment. It is shared, and must not
// be changed. A field that nothing has told is zero.
type Container struct {
	// ID is the runtime's whole id, without a prefix such as "containerd://".
	ID   string
	Name string
	// Attempt counts the restarts: each is a new container of the same name.
	Attempt uint32
	// Image is named as in the pod's spec, if the runtime tells that. ImageRef is its digest.
	Image    string
	ImageRef string

	Pod       pleg.PodRef
	SandboxID string
	// PodLabels and PodAnnotations are the sandbox's: those that the pod had when the
	// sandbox was made, and a few of the kubelet's.
	PodLabels      map[string]string
	PodAnnotations map[string]string
	// IPs are the last that the pod had, the primary one first. It has none on the host's network.
	IPs []string

	State      pleg.State
	CreatedAt  time.Time
	StartedAt  time.Time
	FinishedAt time.Time
	// Exit means something only once State is [pleg.StateExited].
	Exit    Exit
	LogPath string

	// PID and CgroupPath are as in [pleg.Process], and need [Options.Processes]. Both
	// stay after the exit, when another process may have that PID.
	PID        int
	CgroupPath string
	// MountNamespace and PIDNamespace are as in [pleg.Process], and stay too.
	MountNamespace uint64
	PIDNamespace   uint64

	// Resources are the requests and limits that the runtime has applied. A resize is an
	// update, within [Options.ResyncPeriod].
	Resources *runtimeapi.ContainerResources
	// Status is the best that the runtime has given, and nil if it has given none. A change
	// that shows only there is no update.
	Status *runtimeapi.ContainerStatus

	// Removed is set once the runtime no longer has the container.
	Removed bool
	// SeenAt is when the informer learned of this state.
	SeenAt time.Time

	// endedAt is FinishedAt or, failing that, when the exit was seen.
	endedAt time.Time
	// ipsReleasedAt is when the pod was seen to have no ready sandbox, and zero while it has one.
	ipsReleasedAt time.Time
}

// isUpdate reports whether a handler would want to hear of the change. A status that
// confirms the stream is no news to it.
func isUpdate(old, container Container) bool {
	if !proto.Equal(old.Resources, container.Resources) {
		return true
	}
	old.Resources = container.Resources
	old.Exit.Source = container.Exit.Source
	old.Status = container.Status
	old.SeenAt = container.SeenAt
	old.endedAt = container.endedAt
	old.ipsReleasedAt = container.ipsReleasedAt
	return !reflect.DeepEqual(old, container)
}

// isSame reports whether the two differ only in when they were seen.
func isSame(old, container Container) bool {
	return old.Status == container.Status && old.Exit == container.Exit && old.ipsReleasedAt.Equal(container.ipsReleasedAt) && !isUpdate(old, container)
}

func timeOf(nanoseconds int64) time.Time {
	if nanoseconds <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
