package adapter

import (
	"context"
	"fmt"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// kubeletRuntime does for the generator's calls what the kubelet's CRI client
// does for its own: it counts them, and refuses statuses that lack a field on
// which the kubelet relies without checking.
//
// It would hide the further methods of a runtime that is not plegkit's own client,
// so it does for that runtime what package extras asks of a client.
type kubeletRuntime struct {
	pleg.EventRuntime
	// offer is used once, or it would keep displacing the offer of a client within.
	offer sync.Once
}

func (r *kubeletRuntime) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	if versioner, ok := r.EventRuntime.(extras.Versioner); ok {
		if err := extras.CheckStream(ctx, versioner); err != nil {
			return nil, err
		}
	}
	return r.EventRuntime.GetContainerEvents(ctx)
}

func (r *kubeletRuntime) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	r.offer.Do(func() { extras.Offer(ctx, r.EventRuntime) })
	start := time.Now()
	sandboxes, err := r.EventRuntime.ListPodSandbox(ctx, filter)
	recordOperation("list_podsandbox", start, err)
	return sandboxes, err
}

func (r *kubeletRuntime) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	start := time.Now()
	containers, err := r.EventRuntime.ListContainers(ctx, filter)
	recordOperation("list_containers", start, err)
	return containers, err
}

func (r *kubeletRuntime) PodSandboxStatus(ctx context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	start := time.Now()
	status, err := r.EventRuntime.PodSandboxStatus(ctx, id)
	if err == nil {
		err = requireFields(
			field{"metadata.uid", status.GetMetadata().GetUid() != ""},
			field{"metadata.namespace", status.GetMetadata().GetNamespace() != ""},
			field{"metadata.name", status.GetMetadata().GetName() != ""},
			field{"created_at", status.GetCreatedAt() != 0},
		)
	}
	recordOperation("podsandbox_status", start, err)
	return status, err
}

func (r *kubeletRuntime) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	start := time.Now()
	status, err := r.EventRuntime.ContainerStatus(ctx, id)
	if err == nil {
		err = requireFields(
			field{"metadata.name", status.GetMetadata().GetName() != ""},
			field{"created_at", status.GetCreatedAt() != 0},
			field{"image", status.GetImage().GetImage() != ""},
			field{"image_ref", status.GetImageRef() != ""},
		)
	}
	recordOperation("container_status", start, err)
	return status, err
}

type field struct {
	name string
	set  bool
}

func requireFields(fields ...field) error {
	for _, f := range fields {
		if !f.set {
			return fmt.Errorf("%w: the status has no %s", pleg.ErrInvalidReply, f.name)
		}
	}
	return nil
}
