package adapter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	volumetypes "k8s.io/kubernetes/pkg/volume/util/types"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
)

// mountedUntil is a volume manager that has each pod's volumes mounted until its time.
type mountedUntil map[volumetypes.UniquePodName]time.Time

func (m mountedUntil) HasPossiblyMountedVolumesForPod(pod volumetypes.UniquePodName) bool {
	return time.Now().Before(m[pod])
}

func TestAwaitUnmountNeverOutlastsTheKubeletsOwnPause(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours := n.start(t, mode)
		waited := func(ctx context.Context, a *adapter.Adapter, unmountTakes time.Duration) time.Duration {
			began := time.Now()
			a.AwaitUnmount(ctx, mountedUntil{volumetypes.UniquePodName(n.uid): began.Add(unmountTakes)}, n.uid)
			return time.Since(began)
		}

		assert.Zero(t, waited(t.Context(), ours, 0))
		assert.Equal(t, 100*time.Millisecond, waited(t.Context(), ours, 95*time.Millisecond))
		assert.Equal(t, 300*time.Millisecond, waited(t.Context(), ours, time.Hour))
		assert.Zero(t, waited(t.Context(), nil, time.Hour), "with the kubelet's own PLEG")

		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Millisecond)
		defer cancel()
		assert.Equal(t, 25*time.Millisecond, waited(ctx, ours, time.Hour))
	})
}
