package fake

import (
	"cmp"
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
	// Containerd17 acts like containerd 1.7, which gives each event to only one
	// of its subscribers.
	Containerd17 Profile = "containerd-1.7"
	// CRIO acts like CRI-O 1.37 with enable_pod_events on.
	CRIO Profile = "cri-o"
	// CRIO127 acts like CRI-O 1.27 with enable_pod_events on, which gives each
	// event to only one of its subscribers.
	CRIO127 Profile = "cri-o-1.27"
	// CRIDockerd acts like cri-dockerd, which calls itself "docker" and has no
	// event stream.
	CRIDockerd Profile = "cri-dockerd"
)

// traits is all that differs between the profiles.
type traits struct {
	name    string
	version string

	// listBatch is how many items a streamed list sends at once, and zero if
	// lists are not streamed.
	listBatch      int
	maxMessageSize int
	newestFirst    bool
	// lockBlocksAll: one container's lock blocks container lists and events.
	lockBlocksAll bool
	// statsCallShims: ListContainerStats asks the shims of its containers.
	statsCallShims bool
	// shimTimeout, if set, is when a stop, a removal or a resize gives up on a shim.
	shimTimeout time.Duration
	// keepsCheckpoints: a sandbox has a checkpoint, which can outlive it.
	keepsCheckpoints bool

	// missingIDCode is the answer to an id that the runtime does not have, and
	// badIDCode to an empty or ambiguous one.
	missingIDCode codes.Code
	badIDCode     codes.Code
	// keepsIPs: a stopped sandbox still shows its IPs.
	keepsIPs bool
	// embedsStatuses: PodSandboxStatus comes with the sandbox's containers.
	embedsStatuses bool
	// showsSpec: a verbose status has the OCI spec.
	showsSpec bool
	// failedStartReason is that of a container that fails to start. If it is
	// empty, the container is deleted.
	failedStartReason string

	hasStream bool
	// noStream ends a stream that is missing or turned off.
	noStream error
	// sharesStream: each event goes to one subscriber, not to all.
	sharesStream bool
	// eventsNeedSandbox: an event is dropped unless its sandbox is visible, which
	// it is not during its own creation and removal.
	eventsNeedSandbox bool
	// announcesRemovalLate: a sandbox's last event is made after its removal, and
	// so has no status of it.
	announcesRemovalLate bool
	// eventsSpanPod: an event carries the containers of all the pod's sandboxes.
	eventsSpanPod bool
	// backlogAge is how long events wait while nobody subscribes to a stream that
	// is not shared. If it is zero, they wait only for the first subscriber ever.
	backlogAge time.Duration
	// queueLimit, if set, is how many events can wait before new ones are
	// dropped. Without it, the calls that cause events wait for room.
	queueLimit int
}

// traits returns usable ones even with an error.
func (o Options) traits() (traits, error) {
	var t traits
	switch o.Profile {
	case "", Containerd:
		t = containerdTraits()
	case Containerd17:
		t = containerdTraits()
		t.version = "v1.7.32+fake"
		t.listBatch = 0
		t.shimTimeout = 0
		t.sharesStream = true
		t.queueLimit = 1000
		t.announcesRemovalLate = true
	case CRIO:
		t = crioTraits()
	case CRIO127:
		t = crioTraits()
		t.version = "1.27.8+fake"
		t.listBatch = 0
		t.sharesStream = true
	case CRIDockerd:
		t = criDockerdTraits()
	default:
		return containerdTraits(), &pleg.OptionError{
			Option:  "Profile",
			Problem: fmt.Sprintf("%q is none of %q", o.Profile, []Profile{Containerd, Containerd17, CRIO, CRIO127, CRIDockerd}),
		}
	}
	t.version = cmp.Or(o.Version, t.version)
	if o.NoListStreams {
		t.listBatch = 0
	}
	if o.NoEventStream {
		t.hasStream = false
		t.embedsStatuses = false
	}
	return t, nil
}

func containerdTraits() traits {
	return traits{
		name:              "containerd",
		version:           "v2.4.2+fake",
		listBatch:         5000,
		maxMessageSize:    16 << 20,
		lockBlocksAll:     true,
		statsCallShims:    true,
		shimTimeout:       2 * time.Second,
		showsSpec:         true,
		missingIDCode:     codes.NotFound,
		badIDCode:         codes.Unknown,
		failedStartReason: "StartError",
		hasStream:         true,
		noStream:          unimplemented(string(pleg.CallGetContainerEvents)),
		backlogAge:        5 * time.Minute,
	}
}

func crioTraits() traits {
	return traits{
		name:              "cri-o",
		version:           "1.37.0+fake",
		listBatch:         3000,
		maxMessageSize:    80 << 20,
		newestFirst:       true,
		missingIDCode:     codes.NotFound,
		badIDCode:         codes.NotFound,
		keepsIPs:          true,
		showsSpec:         true,
		embedsStatuses:    true,
		hasStream:         true,
		noStream:          io.EOF,
		eventsNeedSandbox: true,
		eventsSpanPod:     true,
		queueLimit:        1000,
	}
}

// criDockerdTraits has Docker's version, which is the one that cri-dockerd gives.
func criDockerdTraits() traits {
	return traits{
		name:              "docker",
		version:           "28.5.2+fake",
		maxMessageSize:    16 << 20,
		newestFirst:       true,
		keepsCheckpoints:  true,
		missingIDCode:     codes.Unknown,
		badIDCode:         codes.Unknown,
		failedStartReason: "ContainerCannotRun",
		noStream:          unimplemented(string(pleg.CallGetContainerEvents)),
	}
}

func unimplemented(method string) error {
	return status.Errorf(codes.Unimplemented, "unknown method %s for service runtime.v1.RuntimeService", method)
}
