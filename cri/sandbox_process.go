package cri

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// SandboxProcess is [Client.ContainerProcess] for a sandbox. On containerd it waits
// for that sandbox's shim and for no other, so it tells a stuck shim from the rest.
func (c *Client) SandboxProcess(ctx context.Context, sandboxID string) (pleg.Process, error) {
	verbose, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandboxID, Verbose: true}, c.callOptions...)
	if err != nil {
		return pleg.Process{}, explainSize(err, singleReply)
	}
	return reply.ProcessOf(verbose.GetInfo())
}
