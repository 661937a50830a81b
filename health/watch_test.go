package health_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// statesSoFar reads the reports that wait, and leaves out repeats of a state.
func statesSoFar(reports <-chan pleg.Report) (states []pleg.HealthState) {
	for len(reports) > 0 {
		states = append(states, (<-reports).State)
	}
	return slices.Compact(states)
}

func assertClosed(t *testing.T, reports <-chan pleg.Report) {
	t.Helper()
	_, open := <-reports
	assert.False(t, open)
}

func TestWatchTellsOfEveryState(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		reports := n.checker.Watch(t.Context())
		n.startWith(2)
		n.Down()
		fakenode.Pass(threshold + notice)
		n.stop()

		assert.Equal(t, []pleg.HealthState{
			pleg.HealthStarting, pleg.HealthHealthy, pleg.HealthDegraded, pleg.HealthUnhealthy, pleg.HealthStopped,
		}, statesSoFar(reports))
		assertClosed(t, reports)

		late := n.checker.Watch(t.Context())
		assert.Equal(t, pleg.HealthStopped, (<-late).State)
		assertClosed(t, late)
	})
}

func TestWatchKeepsTheLatestForASlowReader(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		pods := n.startWith(30)
		ctx, cancel := context.WithCancel(t.Context())
		reports := n.checker.Watch(ctx)
		for _, pod := range pods[:25] {
			stick(pod)
			fakenode.Pass(notice)
		}
		cancel()

		var counts []int
		for report := range reports {
			counts = append(counts, len(report.Problems))
		}
		assert.Equal(t, []int{10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25}, counts)
	})
}
