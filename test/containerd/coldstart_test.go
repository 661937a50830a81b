package containerd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

func TestAGeneratorThatStartsInAStallNamesTheCulpritAndAStuckShim(t *testing.T) {
	inBothModes(t, realnode.Options{}, func(t *testing.T, mode mode, node *realnode.Node) {
		resized, frozen, other := runPod(t, node.Pods, "resized"), runPod(t, node.Pods, "frozen"), runPod(t, node.Pods, "other")
		held := runContainer(t, node.Pods, resized, "held")
		sibling := runContainer(t, node.Pods, resized, "sibling")
		behindShim, bystander := runContainer(t, node.Pods, frozen, "app"), runContainer(t, node.Pods, other, "app")
		resume, err := node.StopShim(patient(t), frozen)
		require.NoError(t, err)
		release, err := node.HoldUpdate(patient(t), held)
		require.NoError(t, err)

		w := startWatcher(t, mode, node.Endpoint(), pleg.Options{})
		blocked := w.awaitProblem(pleg.ReasonListBlocked, held)
		assert.Equal(t, "resized", blocked.Pod.Name)
		assert.Equal(t, "held", blocked.Container.Name)
		assert.Equal(t, "frozen", w.awaitProblem(pleg.ReasonShimStuck, frozen.SandboxID).Pod.Name)

		report := w.Health()
		for _, problem := range report.Problems {
			assert.Contains(t, []string{held, frozen.SandboxID}, problem.Container.ID, "%s blames a bystander", problem.Reason)
		}
		assert.Equal(t, pleg.HealthStarting, report.State)
		assert.Empty(t, w.seen(), "statistics make no event")
		assert.Empty(t, w.Cache().List(), "statistics make no record")

		require.NoError(t, resume())
		require.NoError(t, release())
		w.awaitState(pleg.HealthHealthy)
		assert.Equal(t, history{
			resized.SandboxID: started, held: started, sibling: started,
			frozen.SandboxID: started, behindShim: started, other.SandboxID: started, bystander: started,
		}, w.finalHistory())
	})
}
