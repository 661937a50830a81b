package containerd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

func TestRestartMakesUpNoEvent(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		w := watch(t, mode, node.Endpoint(), pleg.Options{})
		pod := runPod(t, node.Pods, "web")
		steady := runContainer(t, node.Pods, pod, "steady")
		before, during, after := runExitable(t, node, pod, "before"), runExitable(t, node, pod, "during"), runExitable(t, node, pod, "after")
		w.awaitAll(pleg.ContainerStarted, steady, before.ID, during.ID, after.ID)
		require.NoError(t, before.Exit(patient(t), 1))
		w.awaitExit(before.ID, 1)
		w.awaitStream(pleg.StreamConnected)
		ips := w.fresh(pod.UID).IPs
		want := history{pod.SandboxID: started, steady: started, before.ID: died, during.ID: started, after.ID: started}

		restart := func(meanwhile func()) {
			node.KillContainerd()
			w.awaitProblem(pleg.ReasonListFailing, "")
			w.awaitStream(pleg.StreamLost)
			w.assertHealthy()
			meanwhile()
			require.NoError(t, node.StartContainerd(patient(t)))
			w.awaitState(pleg.HealthHealthy)
			w.awaitStream(pleg.StreamConnected)
		}

		restart(func() {})
		require.Equal(t, want, w.finalHistory(), "after a restart in which nothing changed")

		restart(func() { require.NoError(t, during.Exit(patient(t), 2)) })
		// containerd drops a task that ended while it was down, and calls that 255.
		code := w.await(pleg.ContainerDied, during.ID).Status.GetExitCode()
		assert.Equal(t, subject{Pods: node.Pods}.containerStatus(t, during.ID).GetExitCode(), code)

		require.NoError(t, after.Exit(patient(t), 3))
		w.awaitExit(after.ID, 3)
		want[during.ID], want[after.ID] = died, died
		assert.Equal(t, want, w.finalHistory())
		assert.Equal(t, ips, w.fresh(pod.UID).IPs)
		if mode == eventedMode {
			w.awaitReport(func(c *assert.CollectT, report pleg.Report) {
				assert.Greater(c, report.Lists.Period, time.Second, "the new stream has proved itself")
			})
		}
	})
}
