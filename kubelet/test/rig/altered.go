package rig

import (
	"context"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// Altered is a runtime whose statuses are edited on their way out. Either
// function may be nil.
type Altered struct {
	pleg.EventRuntime
	Sandbox   func(*runtimeapi.PodSandboxStatus)
	Container func(*runtimeapi.ContainerStatus)
}

// PodSandboxStatus returns an edited copy of the status.
func (a Altered) PodSandboxStatus(ctx context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	status, err := a.EventRuntime.PodSandboxStatus(ctx, id)
	if err == nil && a.Sandbox != nil {
		status = proto.CloneOf(status)
		a.Sandbox(status)
	}
	return status, err
}

// ContainerStatus returns an edited copy of the status.
func (a Altered) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	status, err := a.EventRuntime.ContainerStatus(ctx, id)
	if err == nil && a.Container != nil {
		status = proto.CloneOf(status)
		a.Container(status)
	}
	return status, err
}
