package rig

import (
	"context"

	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// RuntimeName is the prefix of container ids in the kubelet's statuses.
const RuntimeName = "fake"

// service stands in for the kubelet's CRI client, which needs a real socket and
// would stop a bubble's clock. It has only the calls that the PLEG makes.
type service struct {
	internalapi.RuntimeService
	runtime pleg.Runtime
}

func (service) Version(_ context.Context, apiVersion string) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{Version: apiVersion, RuntimeName: RuntimeName}, nil
}

func (service) Close(context.Context) error { return nil }

func (s service) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return s.runtime.ListPodSandbox(ctx, filter)
}

func (s service) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return s.runtime.ListContainers(ctx, filter)
}

func (s service) PodSandboxStatus(ctx context.Context, id string, _ bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	status, err := s.runtime.PodSandboxStatus(ctx, id)
	return &runtimeapi.PodSandboxStatusResponse{Status: status}, err
}

func (s service) ContainerStatus(ctx context.Context, id string, _ bool) (*runtimeapi.ContainerStatusResponse, error) {
	status, err := s.runtime.ContainerStatus(ctx, id)
	return &runtimeapi.ContainerStatusResponse{Status: status}, err
}
