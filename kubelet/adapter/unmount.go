package adapter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	volumetypes "k8s.io/kubernetes/pkg/volume/util/types"

	"github.com/plegkit/plegkit/internal/times"
)

const (
	// kubeletUnmountPoll is the pause between the checks of the volume manager's WaitForUnmount.
	kubeletUnmountPoll = 300 * time.Millisecond
	unmountPoll        = 10 * time.Millisecond
)

// VolumeManager is the part of the kubelet's that [Adapter.AwaitUnmount] needs.
type VolumeManager interface {
	HasPossiblyMountedVolumesForPod(podName volumetypes.UniquePodName) bool
}

// AwaitUnmount goes before the volume manager's WaitForUnmount, and stands in for that method's
// first pause. It returns as soon as the terminated pod has no mounted volume.
//
// Under the kubelet's own PLEG, a pod's volumes are often unmounted while its worker waits for
// a status. Ours arrives sooner, so it would always miss the first check, and could end later.
// A nil adapter, which a kubelet has in [ModeOff], does nothing.
func (a *Adapter) AwaitUnmount(ctx context.Context, volumes VolumeManager, podUID types.UID) {
	if a == nil {
		return
	}
	ctx, cancel := a.withTimeout(ctx, kubeletUnmountPoll)
	defer cancel()
	for ctx.Err() == nil && volumes.HasPossiblyMountedVolumesForPod(volumetypes.UniquePodName(podUID)) {
		times.Sleep(ctx, a.clock, unmountPoll)
	}
}
