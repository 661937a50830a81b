package clients_test

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// remoteService stands in for k8s.io/cri-client, which this module does not require. The
// kubelet module tests the real one.
type remoteService struct {
	client runtimeapi.RuntimeServiceClient
}

func (s remoteService) Version(ctx context.Context, apiVersion string) (*runtimeapi.VersionResponse, error) {
	return s.client.Version(ctx, &runtimeapi.VersionRequest{Version: apiVersion})
}

func (s remoteService) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	reply, err := s.client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	return reply.GetItems(), err
}

func (s remoteService) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	reply, err := s.client.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	return reply.GetContainers(), err
}

func (s remoteService) ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	reply, err := s.client.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{Filter: filter})
	return reply.GetStats(), err
}

func (s remoteService) PodSandboxStatus(ctx context.Context, id string, verbose bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	return s.client.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id, Verbose: verbose})
}

func (s remoteService) ContainerStatus(ctx context.Context, id string, verbose bool) (*runtimeapi.ContainerStatusResponse, error) {
	return s.client.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: verbose})
}

// GetContainerEvents sends without regard to its context, as cri-client does.
func (s remoteService) GetContainerEvents(ctx context.Context, events chan *runtimeapi.ContainerEventResponse, connected func(runtimeapi.RuntimeService_GetContainerEventsClient)) error {
	stream, err := s.client.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
	if err != nil {
		return err
	}
	connected(stream)
	for {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		events <- event
	}
}
