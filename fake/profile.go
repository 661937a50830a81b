package fake

import (
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/pleg"
)

// Profile names a real runtime whose habits a [Runtime] takes on. The package
// documentation lists the differences.
type Profile string

// The profiles.
const (
	// Containerd acts like containerd 2.4.
	Containerd Profile = "containerd"
	// CRIO acts like CRI-O 1.37 with enable_pod_events on.
	CRIO Profile = "cri-o"
)

// traits is all that differs between the profiles.
type traits struct {
	name    string
	version string

	listBatch      int
	maxMessageSize int
	newestFirst    bool
	// lockBlocksAll: one container's lock blocks container lists and events.
	lockBlocksAll bool

	// badIDCode is the answer to an empty or ambiguous id.
	badIDCode codes.Code
	// keepsIPs: a stopped sandbox still shows its IPs.
	keepsIPs bool
	// embedsStatuses: PodSandboxStatus comes with the sandbox's containers.
	embedsStatuses bool
	// deletesFailedStart: a container that fails to start is gone, not exited.
	deletesFailedStart bool

	// eventsNeedSandbox: an event is dropped unless its sandbox is visible, which
	// it is not during its own creation and removal.
	eventsNeedSandbox bool
	// eventsSpanPod: an event carries the containers of all the pod's sandboxes.
	eventsSpanPod bool
	// backlogAge is how long events wait while nobody subscribes. If it is zero,
	// they wait only for the first subscriber ever.
	backlogAge time.Duration
	// queueLimit, if set, is how many events can wait before new ones are
	// dropped. Without it, the calls that cause events wait for room.
	queueLimit int
	// noStream ends a stream that is turned off.
	noStream error
}

func (p Profile) traits() (traits, error) {
	containerd := traits{
		name:           "containerd",
		version:        "v2.4.2+fake",
		listBatch:      5000,
		maxMessageSize: 16 << 20,
		lockBlocksAll:  true,
		badIDCode:      codes.Unknown,
		backlogAge:     5 * time.Minute,
		noStream:       unimplemented(string(pleg.CallGetContainerEvents)),
	}
	switch p {
	case "", Containerd:
		return containerd, nil
	case CRIO:
		return traits{
			name:               "cri-o",
			version:            "1.37.0+fake",
			listBatch:          3000,
			maxMessageSize:     80 << 20,
			newestFirst:        true,
			badIDCode:          codes.NotFound,
			keepsIPs:           true,
			embedsStatuses:     true,
			deletesFailedStart: true,
			eventsNeedSandbox:  true,
			eventsSpanPod:      true,
			queueLimit:         1000,
			noStream:           io.EOF,
		}, nil
	default:
		return containerd, &pleg.OptionError{
			Option:  "Profile",
			Problem: fmt.Sprintf("%q is neither %q nor %q", p, Containerd, CRIO),
		}
	}
}

func unimplemented(method string) error {
	return status.Errorf(codes.Unimplemented, "unknown method %s for service runtime.v1.RuntimeService", method)
}
