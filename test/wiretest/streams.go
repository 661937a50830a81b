package wiretest

import (
	"context"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/transport/liststream"
)

// StreamPodSandboxes makes that call, which cri-api v0.35's client lacks.
func StreamPodSandboxes(ctx context.Context, conn grpc.ClientConnInterface, filter *runtimeapi.PodSandboxFilter) (grpc.ServerStreamingClient[runtimeapi.ListPodSandboxResponse], error) {
	stream, err := liststream.Open(ctx, conn, liststream.Sandboxes, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	return &grpc.GenericClientStream[runtimeapi.ListPodSandboxRequest, runtimeapi.ListPodSandboxResponse]{ClientStream: stream}, err
}

// StreamContainers makes that call, which cri-api v0.35's client lacks.
func StreamContainers(ctx context.Context, conn grpc.ClientConnInterface, filter *runtimeapi.ContainerFilter) (grpc.ServerStreamingClient[runtimeapi.ListContainersResponse], error) {
	stream, err := liststream.Open(ctx, conn, liststream.Containers, &runtimeapi.ListContainersRequest{Filter: filter})
	return &grpc.GenericClientStream[runtimeapi.ListContainersRequest, runtimeapi.ListContainersResponse]{ClientStream: stream}, err
}
