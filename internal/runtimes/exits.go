package runtimes

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

const (
	pendingCode = -1
	lostCode    = 255
	lostReason  = "Unknown"
)

// ExitOf returns the exit code that a status shows, if it shows a real one.
func (t Traits) ExitOf(status *runtimeapi.ContainerStatus) pleg.ProcessExit {
	lost := t.LostExitCode && status.GetExitCode() == lostCode && status.GetReason() == lostReason
	if status.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED || lost || t.ExitCodeIsPending(status) {
		return pleg.ProcessExit{}
	}
	return pleg.ProcessExit{Code: status.GetExitCode(), CodeKnown: true}
}

// ExitCodeIsPending reports whether a later status of an exited container will have its real code.
func (t Traits) ExitCodeIsPending(status *runtimeapi.ContainerStatus) bool {
	return t.PendingExitCode && status.GetExitCode() == pendingCode
}
