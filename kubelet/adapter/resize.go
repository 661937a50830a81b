package adapter

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
)

// Resizer is the kubelet's runtime manager, with the patch.
type Resizer interface {
	// ResendResourcesIf has mustResend asked about each running container at each sync. If it
	// says so, the container's resources are sent though the kubelet's record has them in place.
	// As for any shrink, the kubelet first checks the memory limit against the usage.
	ResendResourcesIf(mustResend func(*v1.Pod, kubecontainer.ContainerID) bool)
}

// ResumeResizes has the limits sent again for each pod that the last kubelet left in the
// middle of a resize. A kubelet records an update only when it returns. So if it dies during
// one that is then taken back, the next sees nothing to do, and the kernel keeps limits that
// nobody wants. The updates must go through [Adapter.WrapRuntimeService].
func (a *Adapter) ResumeResizes(resizer Resizer) { resizer.ResendResourcesIf(a.resizes.mustResend) }

// interruptedResizes follows the containers of the pods that were being resized at startedAt.
type interruptedResizes struct {
	startedAt time.Time

	mu sync.Mutex
	// resent is false from a container's first sync, and true once a resize of it has succeeded.
	// The entry stays, as the pod's condition can lag for as long as the API server is down.
	resent map[string]bool
}

func (r *interruptedResizes) mustResend(pod *v1.Pod, id kubecontainer.ContainerID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if resent, known := r.resent[id.ID]; known {
		return !resent
	}
	if !slices.ContainsFunc(pod.Status.Conditions, r.predatesStart) {
		return false
	}
	r.resent[id.ID] = false
	return true
}

func (r *interruptedResizes) predatesStart(condition v1.PodCondition) bool {
	inProgress := condition.Type == v1.PodResizeInProgress && condition.Status == v1.ConditionTrue
	return inProgress && condition.LastTransitionTime.Time.Before(r.startedAt)
}

func (r *interruptedResizes) noteResized(containerID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.resent[containerID]; known {
		r.resent[containerID] = true
	}
}

// notingResizes tells the interrupted resizes of each one that succeeds.
type notingResizes struct {
	internalapi.RuntimeService
	resizes *interruptedResizes
}

func (n notingResizes) UpdateContainerResources(ctx context.Context, containerID string, resources *runtimeapi.ContainerResources) error {
	err := n.RuntimeService.UpdateContainerResources(ctx, containerID, resources)
	// The CPU manager's updates have only a cpuset.
	if err == nil && resources.GetLinux().GetCpusetCpus() == "" {
		n.resizes.noteResized(containerID)
	}
	return err
}
