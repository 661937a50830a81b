//go:build measure

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

// TestTimeANewPod measures, one kubelet after another, how long a new pod takes
// from its manifest to Running. The stock kubelet's part takes minutes.
func TestTimeANewPod(t *testing.T) {
	const pods = 7
	for _, v := range []variant{relist, evented, stock} {
		t.Run(string(v), func(t *testing.T) {
			k := startKubelet(t, v)
			k.timePods("warm-up", 1)
			free := k.timePods("free", pods)
			defer k.holdAContainer()()
			if v == stock {
				k.timePods("beside-held", 1)
				return
			}
			assert.LessOrEqual(t, k.timePods("beside-held", pods)-free, 5*time.Second)
		})
	}
}

// timePods starts pods one at a time, and returns the median of their times.
func (k *kubelet) timePods(label string, count int) time.Duration {
	var times []time.Duration
	for i := range count {
		name, start := fmt.Sprint(label, "-", i), time.Now()
		k.add(name, plainPod())
		require.EventuallyWithT(k.t, func(c *assert.CollectT) {
			assert.Equal(c, v1.PodRunning, k.statuses(c)[name].Phase)
		}, 10*time.Minute, 50*time.Millisecond)
		times = append(times, time.Since(start).Round(10*time.Millisecond))
	}
	median := slices.Sorted(slices.Values(times))[count/2]
	k.t.Logf("%s: median %v of %v", label, median, times)
	return median
}
