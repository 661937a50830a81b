package service

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/printable"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// recheckEvery is how often a list that is out asks whether it can ever answer.
const recheckEvery = 500 * time.Millisecond

// ListContainers fails as soon as the generator knows which container blocks the
// lists. The kubelet lists on its sync loop's goroutine and for /metrics, and
// both would otherwise stand still until the call's timeout.
func (s Service) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	// Only the container manager's list at start-up has no filter. It ignores an
	// error and takes the node for empty, so it had better wait.
	if filter == nil {
		return s.RuntimeService.ListContainers(ctx, filter)
	}
	if err := Blocked(s.Generator); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blocked := make(chan error, 1)
	go func() {
		blocked <- s.awaitCulprit(ctx)
		cancel()
	}()
	containers, err := s.RuntimeService.ListContainers(ctx, filter)
	cancel()
	if cause := <-blocked; err != nil && cause != nil {
		return nil, cause
	}
	return containers, err
}

// awaitCulprit returns nil if ctx ends first.
func (s Service) awaitCulprit(ctx context.Context) error {
	timer := s.Clock.NewTimer(recheckEvery)
	defer timer.Stop()
	for asked := false; ; asked = true {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C():
		}
		if err := Blocked(s.Generator); err != nil {
			return err
		}
		if !asked {
			// The generator finds a stall only with a list of its own, and its next may
			// be 10 s away. Any pod's list will do.
			s.Generator.RequestRelist("")
		}
		timer.Reset(recheckEvery)
	}
}

// Blocked returns an error that names the container that blocks gen's container
// lists, and nil if there is none or it is unknown.
func Blocked(gen pleg.Generator) error {
	for _, problem := range gen.Health().Problems {
		if problem.Reason == pleg.ReasonListBlocked && problem.Container.ID != "" {
			return status.Errorf(codes.Unavailable, "container lists are blocked by container %q (%s) of pod %s",
				problem.Container.Name, printable.Text(problem.Container.ID), view.PodName(problem.Pod))
		}
	}
	return nil
}
