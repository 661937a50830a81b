package cri

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// PodSandboxStatus returns a sandbox's status, which is not nil unless there is
// an error. An id that the runtime does not have gets the code NotFound.
func (c *Client) PodSandboxStatus(ctx context.Context, sandboxID string) (*runtimeapi.PodSandboxStatus, error) {
	answer, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandboxID}, c.statusOptions...)
	if err != nil {
		return nil, explainSize(err, singleReply)
	}
	status := answer.GetStatus()
	if status == nil {
		return nil, invalidReply("it holds no status")
	}
	return status, nil
}

// ContainerStatus returns a container's status, which is not nil unless there is
// an error. An id that the runtime does not have gets the code NotFound.
func (c *Client) ContainerStatus(ctx context.Context, containerID string) (*runtimeapi.ContainerStatus, error) {
	verbose := extras.VerboseFor(ctx, containerID)
	request := &runtimeapi.ContainerStatusRequest{ContainerId: containerID, Verbose: verbose != nil}
	answer, err := c.service.ContainerStatus(ctx, request, c.statusOptions...)
	if err != nil {
		return nil, explainSize(err, singleReply)
	}
	if verbose != nil {
		verbose.Take(answer.GetInfo())
	}
	status := answer.GetStatus()
	if status == nil {
		return nil, invalidReply("it holds no status")
	}
	return status, nil
}

// ContainerProcess returns a container's PID and cgroup from a verbose status, which
// costs the runtime about twice a plain one. The rest of that reply holds the
// container's environment, and is dropped.
func (c *Client) ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error) {
	verbose, err := c.service.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: containerID, Verbose: true}, c.callOptions...)
	if err != nil {
		return pleg.Process{}, explainSize(err, singleReply)
	}
	return reply.ProcessOf(verbose.GetInfo())
}
