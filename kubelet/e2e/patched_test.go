//go:build measure && linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// lifeSamples is how many pods are timed on each side of a fault's start.
const lifeSamples = 8

// timeLives returns the mean times of a pod's start, its restart and its deletion. A
// mean, as the stock kubelet's times depend on where in its period they begin.
func (c *testCluster) timeLives(prefix string) map[string]time.Duration {
	const finely = 20 * time.Millisecond
	means := map[string]time.Duration{}
	for i := range lifeSamples {
		name := fmt.Sprint(prefix, i)
		timeStep := func(step string, begin func(), reached check) {
			// The pauses spread the steps over that period.
			time.Sleep(time.Duration(i) * time.Second / lifeSamples)
			began := time.Now()
			begin()
			require.EventuallyWithT(c.t, reached, time.Minute, finely, "%s of %s", step, name)
			means[step] += time.Since(began) / lifeSamples
		}
		timeStep("start", func() { c.create(name, plainPod()) }, c.runs(name))
		timeStep("restart", func() { c.crash(name) }, c.restarted(name))
		timeStep("deletion", func() { c.delete(name) }, c.gone(name))
	}
	return means
}

func TestLongPatchedContainerdSlowsNoOtherPod(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	for name, fault := range map[string]struct {
		// culpritCPU is the culprit's request in the end. Its resize to 50 waits for runc, but for no write.
		culpritCPU int64
		begin      func(t *testing.T, c *testCluster)
	}{
		"hung resize": {10, func(t *testing.T, c *testCluster) {
			wedge := c.wedge("culprit")
			c.resize("culprit", 50)
			require.NoError(t, wedge.Reached(t.Context()))
		}},
		"hung status write": {50, func(t *testing.T, c *testCluster) {
			thaw, err := c.node.FreezeStatus(t.Context(), c.appID("culprit"))
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, thaw()) })
			c.resize("culprit", 50)
		}},
		"stopped subscriber": {10, func(t *testing.T, c *testCluster) {
			sandboxes, err := c.node.Runtime.ListPodSandbox(t.Context(), &runtimeapi.ListPodSandboxRequest{
				Filter: &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.name": "culprit"}},
			})
			require.NoError(t, err)
			mend, err := c.node.StopSubscriber(t.Context(), sandboxes.GetItems()[0].GetId())
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, mend()) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, v := range []variant{stock, relist, evented} {
				t.Run(string(v), func(t *testing.T) {
					t.Parallel()
					c := startCluster(t, v, setup{node: realnode.Options{PatchedContainerd: true}})
					c.run(resizablePod(), "culprit")
					healthy := c.timeLives("before-")
					fault.begin(t, c)
					for step, took := range c.timeLives("beside-") {
						ratio := took.Seconds() / healthy[step].Seconds()
						c.measured("%s: %.2f s, and %.2f s with no fault (%.2fx)", step, took.Seconds(), healthy[step].Seconds(), ratio)
						assert.LessOrEqual(t, ratio, 1.5, step)
					}
					assert.Equal(t, fault.culpritCPU, c.app(t, "culprit").Resources.Requests.Cpu().MilliValue())
					c.checkStarts()
				})
			}
		})
	}
}
