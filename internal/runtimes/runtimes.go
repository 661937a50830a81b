// Package runtimes is the one table of what differs between container runtimes.
// A runtime that is not in it gets plain CRI and no workaround.
package runtimes

import (
	"regexp"
	"strconv"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// patchedSuffix ends the version of a containerd that has plegkit's patch.
const patchedSuffix = "+plegkit"

// Traits is how a runtime departs from plain CRI.
type Traits struct {
	// NoStream: there is no event stream, and no setting that would give one.
	NoStream bool
	// SharedStream: each event goes to one subscriber only, so a second one takes
	// events from the kubelet.
	SharedStream bool
	// LeavingCanPanic: the runtime can panic when a subscriber leaves its stream. This
	// is from CRI-O's source and cri-o#9004, and has not been run.
	LeavingCanPanic bool
	// StreamAlwaysOn: no setting turns the stream off, and it announces starts and exits.
	// So its silence means that nothing has changed.
	StreamAlwaysOn bool
	// LockBlocksLists: one container's lock blocks every ListContainers, while
	// the statuses of the others, and the statistics, still answer.
	LockBlocksLists bool
	// LockIsHidden: a container's lock holds up exec and stop, but shows in no list or status.
	LockIsHidden bool
	// SubscriberCanHang: a subscriber that stops reading hangs the runtime, until
	// its stream's deadline passes.
	SubscriberCanHang bool
	// StatsCallShims: the statistics of a sandbox are cheap, and wait for its shim.
	StatsCallShims bool
	// SilentPodRemoval: the stream does not announce that a sandbox has gone, nor
	// the containers that went with it.
	SilentPodRemoval bool
	// PendingExitCode: an exit code of -1 means that the real one has yet to be read.
	// Elsewhere it is a code, as on Windows.
	PendingExitCode bool
	// LostExitCode: 255 with the reason Unknown means that the runtime was down at the exit.
	LostExitCode bool
}

// Of returns the traits of the runtime that gave the reply. A nil reply is that of a
// Runtime that cannot be asked, which is most often a wrapper around containerd: it
// keeps the one workaround that needs no further call, and takes no doubtful code for a real one.
func Of(version *runtimeapi.VersionResponse) Traits {
	if version == nil {
		return Traits{LockBlocksLists: true, PendingExitCode: true, LostExitCode: true}
	}
	// A version that does not parse counts as the oldest, for fear of a shared stream.
	release := parseRelease(version.GetRuntimeVersion())
	switch version.GetRuntimeName() {
	case "containerd":
		noStream := release == majorMinor{1, 6}
		broadcasts := !release.before(2, 0)
		patched := strings.HasSuffix(version.GetRuntimeVersion(), patchedSuffix)
		return Traits{
			NoStream:          noStream,
			SharedStream:      !broadcasts && !noStream,
			StreamAlwaysOn:    broadcasts,
			LockBlocksLists:   !patched,
			LockIsHidden:      patched,
			SubscriberCanHang: broadcasts && !patched,
			StatsCallShims:    true,
			LostExitCode:      true,
		}
	case "docker":
		return Traits{NoStream: true}
	case "cri-o":
		broadcasts := !release.before(1, 28)
		return Traits{
			SharedStream:     !broadcasts,
			LeavingCanPanic:  broadcasts && release.before(1, 33),
			SilentPodRemoval: true,
			PendingExitCode:  true,
		}
	default:
		return Traits{}
	}
}

type majorMinor struct{ major, minor int }

var releasePattern = regexp.MustCompile(`^v?(\d+)\.(\d+)`)

// parseRelease reads versions such as v1.7.32, 1.7.24~ds1 and v1.7.23-k3s2, of
// which the second is no semantic version.
func parseRelease(version string) majorMinor {
	match := releasePattern.FindStringSubmatch(version)
	if match == nil {
		return majorMinor{}
	}
	major, majorErr := strconv.Atoi(match[1])
	minor, minorErr := strconv.Atoi(match[2])
	if majorErr != nil || minorErr != nil {
		return majorMinor{}
	}
	return majorMinor{major, minor}
}

func (r majorMinor) before(major, minor int) bool {
	return r.major < major || r.major == major && r.minor < minor
}
