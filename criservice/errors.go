package criservice

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/transport/callerr"
)

// explainedService gives a service's errors the meaning that package cri's have.
type explainedService struct{ inner Service }

func (s explainedService) Version(ctx context.Context, apiVersion string) (*runtimeapi.VersionResponse, error) {
	version, err := s.inner.Version(ctx, apiVersion)
	return version, explainSize(err, callerr.SingleReply)
}

func (s explainedService) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return wholeList(s.inner.ListPodSandbox(ctx, filter))
}

func (s explainedService) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return wholeList(s.inner.ListContainers(ctx, filter))
}

func (s explainedService) ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	stats, err := s.inner.ListContainerStats(ctx, filter)
	return stats, explainSize(err, callerr.StatsList)
}

func (s explainedService) PodSandboxStatus(ctx context.Context, sandboxID string, verbose bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	answer, err := s.inner.PodSandboxStatus(ctx, sandboxID, verbose)
	return answer, explainSize(err, callerr.SingleReply)
}

func (s explainedService) ContainerStatus(ctx context.Context, containerID string, verbose bool) (*runtimeapi.ContainerStatusResponse, error) {
	answer, err := s.inner.ContainerStatus(ctx, containerID, verbose)
	return answer, explainSize(err, callerr.SingleReply)
}

func (s explainedService) GetContainerEvents(ctx context.Context, events chan *runtimeapi.ContainerEventResponse, connected func(runtimeapi.RuntimeService_GetContainerEventsClient)) error {
	return explainSize(s.inner.GetContainerEvents(ctx, events, connected), callerr.SingleReply)
}

func explainSize(err error, message callerr.Message) error {
	return callerr.ExplainSize(err, message, callerr.Limit{Owner: "the service's", Setting: "that limit, as package cri can"})
}

// wholeList returns a list or the reason for its failure, and never a part of one.
func wholeList[T any](items []T, err error) ([]T, error) {
	if err == nil {
		return items, nil
	}
	// Only gRPC's text tells a reply that it could not decode from the runtime's own error.
	_, cause, undecodable := strings.Cut(err.Error(), "failed to unmarshal the received message: ")
	if undecodable && status.Code(err) == codes.Internal {
		return nil, callerr.UndecodableList(cause)
	}
	return nil, explainSize(err, callerr.ServiceList)
}
