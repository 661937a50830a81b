package adapter

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
)

// Resizer is the kubelet's runtime manager, with the patch.
type Resizer interface {
	// ResendResourcesIf has a running container's resources sent to the runtime if
	// mustResend says so, though the kubelet's record says that they are in place.
	ResendResourcesIf(mustResend func(*v1.Pod, kubecontainer.ContainerID) bool)
}

// ResumeResizes has the limits sent again, once, for each pod that the last kubelet left
// in the middle of a resize. A kubelet records an update only when it returns. So if it dies
// during one that is then taken back, the next sees nothing to do, and the kernel keeps the
// limits that nobody wants. Call it as the kubelet starts.
func (a *Adapter) ResumeResizes(resizer Resizer) {
	resizes := &interruptedResizes{startedAt: a.clock.Now(), resent: sets.New[string]()}
	resizer.ResendResourcesIf(resizes.claim)
}

type interruptedResizes struct {
	startedAt time.Time

	mu sync.Mutex
	// resent keeps a pod whose condition lags in the API server from being updated in a loop.
	// It holds containers only of the pods that were being resized at startedAt.
	resent sets.Set[string]
}

// claim returns true the first time that it is asked about a container of such a pod.
func (r *interruptedResizes) claim(pod *v1.Pod, id kubecontainer.ContainerID) bool {
	if !slices.ContainsFunc(pod.Status.Conditions, r.predatesStart) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	first := !r.resent.Has(id.ID)
	r.resent.Insert(id.ID)
	return first
}

func (r *interruptedResizes) predatesStart(condition v1.PodCondition) bool {
	inProgress := condition.Type == v1.PodResizeInProgress && condition.Status == v1.ConditionTrue
	return inProgress && condition.LastTransitionTime.Time.Before(r.startedAt)
}
