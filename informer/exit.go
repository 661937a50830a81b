package informer

import (
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// ExitSeenByStatus is the source of an exit that the container's own status shows.
const ExitSeenByStatus pleg.ExitSource = "Status"

// ReasonOOMKilled is the reason that runtimes give for a kill by the kernel's OOM killer.
const ReasonOOMKilled = "OOMKilled"

const unknownCode = -1

// Exit is how a container ended. A code or a reason that comes late is an update.
type Exit struct {
	// Code is 128 plus the signal for a process that was killed. It is -1 unless Known,
	// so that an exit that nobody saw cannot read as success.
	Code  int32
	Known bool
	// Reason is the runtime's, such as "Completed", "Error" or [ReasonOOMKilled]. Like
	// Message, it is empty if only a list or the kernel saw the exit.
	Reason  string
	Message string
	// Source is the best source so far: [ExitSeenByStatus], or else the stream, the
	// kernel or a list.
	Source pleg.ExitSource
}

func exitOfStatus(status *runtimeapi.ContainerStatus, traits runtimes.Traits, source pleg.ExitSource) Exit {
	exit := exitOfProcess(traits.ExitOf(status), source)
	exit.Reason = status.GetReason()
	exit.Message = status.GetMessage()
	return exit
}

func exitOfProcess(process pleg.ProcessExit, source pleg.ExitSource) Exit {
	if !process.CodeKnown {
		return unknownExit(source)
	}
	return Exit{Code: process.Code, Known: true, Source: source}
}

func unknownExit(source pleg.ExitSource) Exit { return Exit{Code: unknownCode, Source: source} }

// seen reports whether anybody has seen the exit.
func (e Exit) seen() bool { return e.Source != "" }

// fromRuntime reports whether the exit comes from a status, read or carried by the stream.
func (e Exit) fromRuntime() bool {
	return e.Source == ExitSeenByStatus || e.Source == pleg.ExitSeenByStream
}

// better returns the exit that has a code or, failing that, the more reliable source.
// Reports arrive in any order, and more than once.
func better(old, news Exit) Exit {
	if old.Known != news.Known {
		if old.Known {
			return old
		}
		return news
	}
	ranked := []pleg.ExitSource{pleg.ExitSeenByList, pleg.ExitSeenByKernel, pleg.ExitSeenByStream, ExitSeenByStatus}
	if slices.Index(ranked, old.Source) > slices.Index(ranked, news.Source) {
		return old
	}
	return news
}

func hasExited(status *runtimeapi.ContainerStatus) bool {
	return status.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED
}
