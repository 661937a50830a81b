package service

import (
	"context"
	"time"

	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// slowList is how long a list is out before the generator is asked to look for a stall.
const slowList = 500 * time.Millisecond

type droppableKey struct{}

// Droppable marks the context of a caller that can do without a container list. It
// must not reach any other: hooks, garbage collection and eviction act on an error.
func Droppable(ctx context.Context) context.Context {
	return context.WithValue(ctx, droppableKey{}, true)
}

// lists fails the droppable container lists, and holds updates, while a known container blocks the lists.
type lists struct {
	internalapi.RuntimeService
	options Options
}

func (l lists) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	if ctx.Value(droppableKey{}) == nil {
		return l.RuntimeService.ListContainers(ctx, filter)
	}
	if cause := l.options.Stall.State().Blocked; cause != nil {
		return nil, cause
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blocked := make(chan error, 1)
	go func() {
		blocked <- l.awaitCulprit(ctx)
		cancel()
	}()
	containers, err := l.RuntimeService.ListContainers(ctx, filter)
	cancel()
	if cause := <-blocked; err != nil && cause != nil {
		return nil, cause
	}
	return containers, err
}

// UpdateContainerResources waits out a stall. The stock kubelet admits no pod in one, so its CPU
// manager has nothing to update. An update could meet the same hung disk, and hold up that
// container's probes.
func (l lists) UpdateContainerResources(ctx context.Context, containerID string, resources *runtimeapi.ContainerResources) error {
	for state := l.options.Stall.State(); state.Blocked != nil; state = l.options.Stall.State() {
		select {
		case <-state.Changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return l.RuntimeService.UpdateContainerResources(ctx, containerID, resources)
}

// awaitCulprit returns nil if ctx ends first.
func (l lists) awaitCulprit(ctx context.Context) error {
	slow := l.options.Clock.NewTimer(slowList)
	defer slow.Stop()
	for {
		state := l.options.Stall.State()
		if state.Blocked != nil {
			return state.Blocked
		}
		select {
		case <-ctx.Done():
			return nil
		case <-state.Changed:
		case <-slow.C():
			// The generator finds a stall only with a list of its own, and its next may
			// be 10 s away. Any pod's list will do.
			l.options.Generator.RequestRelist("")
		}
	}
}
