// Package criservice lets a generator run on cri-api's RuntimeService, the interface
// that a kubelet or a fork of one already holds, and that k8s.io/cri-client implements.
//
// Errors mean what they do in package cri. They keep their gRPC code. One for a reply past
// a limit matches [pleg.ErrTooLarge], and one for a list that cannot be decoded, or for a
// reply without its status, matches [pleg.ErrInvalidReply].
//
// The service keeps its own connection, timeout, decoder and limit on a reply's size. Where
// a socket can be dialled, prefer package cri, which streams lists, decodes only what they
// have changed, and reads text that is not UTF-8.
package criservice

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/options/validate"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/transport/callerr"
	"github.com/plegkit/plegkit/pleg"
)

// Service is the part of cri-api's RuntimeService that is read. The whole interface
// changes between releases of Kubernetes, and this part is the same in 1.35 to 1.37.
type Service interface {
	Version(ctx context.Context, apiVersion string) (*runtimeapi.VersionResponse, error)
	ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error)
	ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error)
	ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error)
	PodSandboxStatus(ctx context.Context, podSandboxID string, verbose bool) (*runtimeapi.PodSandboxStatusResponse, error)
	ContainerStatus(ctx context.Context, containerID string, verbose bool) (*runtimeapi.ContainerStatusResponse, error)
	GetContainerEvents(ctx context.Context, events chan *runtimeapi.ContainerEventResponse, connected func(runtimeapi.RuntimeService_GetContainerEventsClient)) error
}

// Client is a [pleg.EventRuntime] over a [Service]. It is safe for concurrent use.
type Client struct {
	onThisHost //nolint:unused // It is embedded for its method.
	service    Service
	// whole is the same service, as it was given.
	whole Service
}

// onThisHost has a name of its own so that the field is not exported.
type onThisHost = extras.OnThisHost //nolint:unused // See above.

var (
	_ pleg.EventRuntime = (*Client)(nil)
	_ extras.RealClient = (*Client)(nil)
)

// New returns a client of the service, which stays the caller's to close.
func New(service Service) (*Client, error) {
	if service == nil || validate.NilPointer(service) {
		return nil, errors.New("the runtime service is nil")
	}
	return &Client{service: explainedService{service}, whole: service}, nil
}

// Version returns the runtime's name and version.
func (c *Client) Version(ctx context.Context) (*runtimeapi.VersionResponse, error) {
	return c.service.Version(ctx, runtimes.KubeletAPIVersion)
}

// Status returns the runtime's conditions, if the service has cri-api's Status method.
func (c *Client) Status(ctx context.Context) (*runtimeapi.RuntimeStatus, error) {
	reader, found := c.whole.(interface {
		Status(ctx context.Context, verbose bool) (*runtimeapi.StatusResponse, error)
	})
	if !found {
		return nil, status.Error(codes.Unimplemented, "the service has no Status method")
	}
	answer, err := reader.Status(ctx, false)
	return answer.GetStatus(), err
}

// ListPodSandbox returns the sandboxes that match the filter, or all for nil.
func (c *Client) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	extras.Offer(ctx, c)
	return c.service.ListPodSandbox(ctx, runtimes.SandboxFilter(filter))
}

// ListContainers returns the containers that match the filter, or all for nil.
func (c *Client) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return c.service.ListContainers(ctx, filter)
}

// ListContainerStats returns the resource use of the containers that match the filter.
func (c *Client) ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	return c.service.ListContainerStats(ctx, filter)
}

// PodSandboxStatus returns a sandbox's status, which is not nil unless there is an error.
func (c *Client) PodSandboxStatus(ctx context.Context, sandboxID string) (*runtimeapi.PodSandboxStatus, error) {
	answer, err := c.service.PodSandboxStatus(ctx, sandboxID, false)
	return required(answer.GetStatus(), err)
}

// SandboxProcess is [Client.ContainerProcess] for a sandbox. On containerd it waits
// for that sandbox's shim and for no other, so it tells a stuck shim from the rest.
func (c *Client) SandboxProcess(ctx context.Context, sandboxID string) (pleg.Process, error) {
	answer, err := c.service.PodSandboxStatus(ctx, sandboxID, true)
	if err != nil {
		return pleg.Process{}, err
	}
	return reply.ProcessOf(answer.GetInfo())
}

// ContainerStatus returns a container's status, which is not nil unless there is an error.
func (c *Client) ContainerStatus(ctx context.Context, containerID string) (*runtimeapi.ContainerStatus, error) {
	verbose := extras.VerboseFor(ctx, containerID)
	answer, err := c.service.ContainerStatus(ctx, containerID, verbose != nil)
	if err == nil && verbose != nil {
		verbose.Take(answer.GetInfo())
	}
	return required(answer.GetStatus(), err)
}

// ContainerProcess returns a container's PID and cgroup from a verbose status. The rest
// of that reply holds the container's environment, and is dropped.
func (c *Client) ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error) {
	answer, err := c.service.ContainerStatus(ctx, containerID, true)
	if err != nil {
		return pleg.Process{}, err
	}
	return reply.ProcessOf(answer.GetInfo())
}

func required[T any](status *T, err error) (*T, error) {
	switch {
	case err != nil:
		return nil, err
	case status == nil:
		return nil, callerr.InvalidReply("it holds no status")
	default:
		return status, nil
	}
}
