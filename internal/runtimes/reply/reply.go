// Package reply says what a runtime's replies mean. The generators and
// health.Diagnose both go by it, so that they cannot disagree about a node.
package reply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/pleg"
)

// Status is the status of a sandbox or of a container. The other field is nil.
type Status struct {
	Sandbox   *runtimeapi.PodSandboxStatus
	Container *runtimeapi.ContainerStatus
}

// State returns the state that the status shows.
func (s Status) State() pleg.State {
	if s.Sandbox != nil {
		return SandboxState(s.Sandbox.GetState())
	}
	return ContainerState(s.Container.GetState())
}

// ReachedBefore reports whether a container was in the state that its status shows before a time.
// A list cannot always tell: cri-dockerd lists a container that failed to start as created.
func ReachedBefore(status *runtimeapi.ContainerStatus, t time.Time) bool {
	var reachedAt int64
	switch status.GetState() {
	case runtimeapi.ContainerState_CONTAINER_RUNNING:
		reachedAt = status.GetStartedAt()
	case runtimeapi.ContainerState_CONTAINER_EXITED:
		reachedAt = status.GetFinishedAt()
	}
	return reachedAt > 0 && time.Unix(0, reachedAt).Before(t)
}

// StartedAgain reports whether a container runs anew under its old id. CRI knows no such
// thing, but "docker restart" does it.
func StartedAgain(before, after *runtimeapi.ContainerStatus) bool {
	running := after.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING
	return running && before.GetStartedAt() > 0 && after.GetStartedAt() > before.GetStartedAt()
}

// StatusCall names the call that reads the container's or sandbox's status.
func StatusCall(container pleg.ContainerRef) pleg.Call {
	if container.Sandbox {
		return pleg.CallPodSandboxStatus
	}
	return pleg.CallContainerStatus
}

// ReadStatus makes that call. A panic, a missing status and another container's
// status are errors.
func ReadStatus(ctx context.Context, runtime pleg.Runtime, container pleg.ContainerRef) (Status, error) {
	var read Status
	var answeredID string
	err := safely.Call(func() (err error) {
		if container.Sandbox {
			read.Sandbox, err = runtime.PodSandboxStatus(ctx, container.ID)
			answeredID = read.Sandbox.GetId()
		} else {
			read.Container, err = runtime.ContainerStatus(ctx, container.ID)
			answeredID = read.Container.GetId()
		}
		return err
	})
	switch {
	case err != nil:
		return Status{}, err
	case answeredID == "":
		// An empty status would read as created, or as ready.
		return Status{}, fmt.Errorf("%w: the status is missing or has no id", pleg.ErrInvalidReply)
	case answeredID != container.ID:
		return Status{}, fmt.Errorf("%w: the status is that of %.128q", pleg.ErrInvalidReply, answeredID)
	default:
		return read, nil
	}
}

// SubjectOfStats returns whose statistics these are. If its labels name no pod, it is the sandbox's.
func SubjectOfStats(stats *runtimeapi.ContainerStats, ofSandbox pleg.PodRef) (pleg.PodRef, pleg.ContainerRef) {
	attributes := stats.GetAttributes()
	pod := PodOfLabels(attributes.GetLabels())
	if pod.Name == "" {
		pod = ofSandbox
	}
	return pod, pleg.ContainerRef{ID: attributes.GetId(), Name: attributes.GetMetadata().GetName()}
}

// NotFound reports whether a status call's error says that the id is unknown,
// as it is after a removal that the last list came too early for.
func NotFound(err error) bool { return status.Code(err) == codes.NotFound }

// ErrNoStream is why no stream is opened on a runtime that is known to have none.
var ErrNoStream = status.Error(codes.Unimplemented, "it has no event stream")

// StreamUnsupported reports whether the end of an event stream means that the
// runtime has none to use. CRI-O with its events turned off ends it at once, with no error.
func StreamUnsupported(err error, hadWorked bool) bool {
	return status.Code(err) == codes.Unimplemented || errors.Is(err, pleg.ErrStreamShared) || errors.Is(err, io.EOF) && !hadWorked
}
