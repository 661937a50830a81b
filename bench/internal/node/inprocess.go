package node

import (
	"context"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
)

// InProcess is a fake that a generator calls with no socket between them. Its pods
// never change, so it repeats its lists at no cost.
type InProcess struct {
	*fake.Runtime
	sandboxes  []*runtimeapi.PodSandbox
	containers []*runtimeapi.Container
}

// NewInProcess returns a runtime that has so many pods.
func NewInProcess(ctx context.Context, pods int) (_ *InProcess, err error) {
	p := &InProcess{Runtime: fake.New(fake.Options{NoEventStream: true})}
	p.AddPods(pods, 2)
	p.RestartAs(fake.Options{}) // The stream begins after those pods' events.
	p.sandboxes, err = p.Runtime.ListPodSandbox(ctx, nil)
	if err != nil {
		return nil, err
	}
	p.containers, err = p.Runtime.ListContainers(ctx, nil)
	return p, err
}

// IDs returns the ids of the sandboxes and containers.
func (p *InProcess) IDs() []string {
	ids := make([]string, 0, len(p.sandboxes)+len(p.containers))
	for _, sandbox := range p.sandboxes {
		ids = append(ids, sandbox.GetId())
	}
	for _, container := range p.containers {
		ids = append(ids, container.GetId())
	}
	return ids
}

// ListPodSandbox returns the sandboxes that match the filter.
func (p *InProcess) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	if proto.Size(filter) > 0 {
		return p.Runtime.ListPodSandbox(ctx, filter)
	}
	return p.sandboxes, nil
}

// ListContainers returns the containers that match the filter.
func (p *InProcess) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	if proto.Size(filter) > 0 {
		return p.Runtime.ListContainers(ctx, filter)
	}
	return p.containers, nil
}
