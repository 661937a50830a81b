package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func TestThirtyPodsStartOnceAndAreDeleted(t *testing.T) {
	t.Parallel()
	eachKubelet(t, []variant{relist, evented}, func(t *testing.T, k *kubelet) {
		// A quick init container is what a stale status would start twice.
		spec := plainPod()
		spec.InitContainers = []v1.Container{container("init", "true")}
		var names []string
		once := map[string]int{}
		for i := range 30 {
			name := fmt.Sprint("pod-", i)
			names = append(names, name)
			once[name+".init"], once[name+".app"] = 1, 1
			k.add(name, spec)
		}
		k.awaitRunning(names...)
		k.eventually("every script to begin", func(c *assert.CollectT) { assert.Len(c, k.starts(c), len(once)) })
		assert.Len(t, k.live(t), 2*len(names), "a sandbox and a container for each pod")

		for _, name := range names {
			k.remove(name)
		}
		k.eventually("the pods to go", func(c *assert.CollectT) {
			assert.Empty(c, k.statuses(c))
			assert.Empty(c, k.live(c))
		})
		assert.Equal(t, once, k.starts(t))
		// These also count the attempts that failed before a script could run.
		assert.InDelta(t, len(names), k.metric(t, `kubelet_runtime_operations_total{operation_type="run_podsandbox"}`), 0)
		assert.InDelta(t, len(once), k.metric(t, `kubelet_runtime_operations_total{operation_type="create_container"}`), 0)
	})
}
