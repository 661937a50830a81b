package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// holdAContainer starts the pod "held", holds its container's status and kills
// the container, so that the PLEG asks for that status.
func (k *kubelet) holdAContainer() (release func()) {
	k.add("held", plainPod())
	k.awaitRunning("held")
	k.eventually("its script to begin", func(c *assert.CollectT) { assert.Equal(c, 1, k.starts(c)["held.app"]) })
	_, id, _ := strings.Cut(k.statuses(k.t)["held"].ContainerStatuses[0].ContainerID, "://")
	release = k.proxy.HoldStatus(id)
	require.NoError(k.t, k.node.KillContainer(k.t.Context(), id))
	k.eventually("a status call to be held", func(c *assert.CollectT) { assert.Positive(c, k.proxy.Waiting()) })
	return release
}

func TestANewPodRunsWhileAStatusIsHeld(t *testing.T) {
	t.Parallel()
	eachKubelet(t, []variant{relist, evented}, func(t *testing.T, k *kubelet) {
		release := k.holdAContainer()
		heldAt, logged := time.Now(), len(k.log())
		failures := `kubelet_runtime_operations_errors_total{operation_type="container_status"}`
		failed := k.metric(t, failures)

		k.add("new", plainPod())
		k.awaitRunning("new")
		t.Logf("the new pod ran after %v", time.Since(heldAt))

		// A standalone kubelet serves no verdict of its PLEG check. It logs a failed
		// one, and shows the time that the check judges by.
		k.eventually("lists to go on", func(c *assert.CollectT) {
			assert.Greater(c, k.metric(c, "kubelet_pleg_last_seen_seconds"), float64(heldAt.Add(5*time.Second).Unix()))
		})
		assert.Regexp(t, `"Status cannot be read".*held-node`, k.log())
		assert.NotContains(t, k.log()[logged:], "PLEG is not healthy")
		require.Positive(t, k.proxy.Waiting(), "the hold must have lasted")
		require.InDelta(t, failed, k.metric(t, failures), 0, "the new pod must not have waited for the held call to time out")
		assert.Equal(t, 1, k.starts(t)["held.app"], "the held pod must not be synced on a guess")

		release()
		k.eventually("the held pod to recover", func(c *assert.CollectT) {
			assert.Equal(c, "Running; app running after 1 restarts, last exited 137", outline(k.statuses(c)["held"]))
			assert.Equal(c, map[string]int{"held.app": 2, "new.app": 1}, k.starts(c))
		})
	})
}
