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
	// ctx ends with the test. Before 1.37 the PLEG's own never does, so a hung call
	// would outlast the bubble.
	ctx context.Context
}

func (service) Version(_ context.Context, apiVersion string) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{Version: apiVersion, RuntimeName: RuntimeName}, nil
}

func (s service) ListPodSandbox(_ context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return s.runtime.ListPodSandbox(s.ctx, filter)
}

func (s service) ListContainers(_ context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return s.runtime.ListContainers(s.ctx, filter)
}

func (s service) PodSandboxStatus(_ context.Context, id string, _ bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	status, err := s.runtime.PodSandboxStatus(s.ctx, id)
	return &runtimeapi.PodSandboxStatusResponse{Status: status}, err
}

func (s service) ContainerStatus(_ context.Context, id string, _ bool) (*runtimeapi.ContainerStatusResponse, error) {
	status, err := s.runtime.ContainerStatus(s.ctx, id)
	return &runtimeapi.ContainerStatusResponse{Status: status}, err
}
