package informer

import (
	"reflect"
	"time"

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
}

// sameBarSource reports whether the two differ in nothing but who saw the exit. A status
// that confirms the stream is no news to a handler.
func sameBarSource(a, b Container) bool {
	a.Exit.Source = b.Exit.Source
	return reflect.DeepEqual(a, b)
}

func timeOf(nanoseconds int64) time.Time {
	if nanoseconds <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
