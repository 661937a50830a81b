package fake

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// service serves a Runtime over gRPC. This file has the calls that read.
type service struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	runtime *Runtime
	closed  <-chan struct{}
}

// handling marks ctx as that of one of this server's handlers.
func (s *service) handling(ctx context.Context) context.Context {
	return context.WithValue(ctx, serverClosedKey{}, s.closed)
}

func (s *service) Version(ctx context.Context, _ *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return s.runtime.Version(s.handling(ctx))
}

func (s *service) ListContainerStats(ctx context.Context, req *runtimeapi.ListContainerStatsRequest) (*runtimeapi.ListContainerStatsResponse, error) {
	stats, err := s.runtime.ListContainerStats(s.handling(ctx), req.GetFilter())
	return &runtimeapi.ListContainerStatsResponse{Stats: stats}, err
}

func (s *service) Status(ctx context.Context, _ *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	conditions, err := s.runtime.Status(s.handling(ctx))
	return &runtimeapi.StatusResponse{Status: conditions}, err
}

func (s *service) ListPodSandbox(ctx context.Context, req *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	items, err := s.runtime.ListPodSandbox(s.handling(ctx), req.GetFilter())
	return &runtimeapi.ListPodSandboxResponse{Items: items}, err
}

func (s *service) ListContainers(ctx context.Context, req *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	items, err := s.runtime.ListContainers(s.handling(ctx), req.GetFilter())
	return &runtimeapi.ListContainersResponse{Containers: items}, err
}

func (s *service) PodSandboxStatus(ctx context.Context, req *runtimeapi.PodSandboxStatusRequest) (*runtimeapi.PodSandboxStatusResponse, error) {
	return s.runtime.sandboxStatus(s.handling(ctx), req.GetPodSandboxId(), req.GetVerbose())
}

func (s *service) ContainerStatus(ctx context.Context, req *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	return s.runtime.containerStatus(s.handling(ctx), req.GetContainerId(), req.GetVerbose())
}

func (s *service) GetContainerEvents(_ *runtimeapi.GetEventsRequest, out grpc.ServerStreamingServer[runtimeapi.ContainerEventResponse]) error {
	events, err := s.runtime.GetContainerEvents(s.handling(out.Context()))
	if err != nil {
		return err
	}
	for {
		event, err := events.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := out.Send(event); err != nil {
			return err
		}
	}
}
