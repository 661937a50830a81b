package adapter

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Syncing tells the PLEG that a pod worker has its status and begins to act. The worker calls
// end when it is done. It reads no status in between, so the PLEG reads none for it either.
// From the first call on, [Adapter.Watch] leaves out a ContainerStarted that would only wake
// a worker a second time for the same status.
//
// A nil adapter, which a kubelet has in [ModeOff], does nothing.
func (a *Adapter) Syncing(podUID types.UID) (end func()) {
	if a == nil {
		return func() {}
	}
	a.hasWorkers.Store(true)
	a.workers.SetSyncing(string(podUID), true)
	return func() {
		// The kubelet asks for this list itself, but not before 1.36, and not after an error.
		if a.unlisted.take(podUID) {
			a.generator.RequestRelist(string(podUID))
		}
		a.workers.SetSyncing(string(podUID), false)
	}
}

// unlistedPods holds the pods in which the kubelet has created a container since it last asked
// for their lists.
type unlistedPods struct{ uids sync.Map }

func (u *unlistedPods) take(podUID types.UID) (found bool) {
	_, found = u.uids.LoadAndDelete(podUID)
	return found
}

// notingCreations tells the unlisted pods of each new container.
type notingCreations struct {
	internalapi.RuntimeService
	unlisted *unlistedPods
}

func (n notingCreations) CreateContainer(ctx context.Context, sandboxID string, config *runtimeapi.ContainerConfig, sandbox *runtimeapi.PodSandboxConfig) (string, error) {
	id, err := n.RuntimeService.CreateContainer(ctx, sandboxID, config, sandbox)
	if err == nil {
		n.unlisted.uids.Store(types.UID(sandbox.GetMetadata().GetUid()), struct{}{})
	}
	return id, err
}
