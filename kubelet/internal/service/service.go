// Package service stands between a kubelet and its CRI client, and keeps one
// locked container from freezing the kubelet. It imports nothing of
// k8s.io/kubernetes, so it fits any release.
package service

import (
	"context"

	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// Service is the kubelet's runtime service with two calls changed.
type Service struct {
	internalapi.RuntimeService
	// Generator watches the same runtime.
	Generator pleg.Generator
	// Guard is nil if updates go unguarded.
	Guard *updateguard.Guard
	Clock clock.Clock
}

// UpdateContainerResources sends the update through the guard.
func (s Service) UpdateContainerResources(ctx context.Context, containerID string, resources *runtimeapi.ContainerResources) error {
	update := func(ctx context.Context) error {
		return s.RuntimeService.UpdateContainerResources(ctx, containerID, resources)
	}
	if s.Guard == nil {
		return update(ctx)
	}
	return s.Guard.Do(ctx, containerID, update, func(ctx context.Context) error {
		// Not s.ListContainers: the guard would take its refusal for an answer.
		_, err := s.RuntimeService.ListContainers(ctx, &runtimeapi.ContainerFilter{Id: containerID})
		return err
	})
}
