package updateguard_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// withProblems is a generator whose report has only these problems.
type withProblems struct {
	pleg.Generator
	problems []pleg.Problem
}

func (g withProblems) Health() pleg.Report {
	return pleg.Report{State: pleg.HealthDegraded, Problems: g.problems}
}

func TestACutComesAfterTheNodesProblemsAndBeforeNewerOnesOfContainers(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		guard, err := updateguard.New(updateguard.Options{})
		require.NoError(t, err)
		n.client = connect(t, n.Runtime, guard)
		n.cutOnce()

		for _, reason := range []pleg.Reason{pleg.ReasonStatusFailing, pleg.ReasonProcessGone, pleg.ReasonShimStuck} {
			newer := []pleg.Problem{{Reason: pleg.ReasonBacklog, Since: time.Now()}, {Reason: reason, Since: time.Now()}}
			report := guard.Wrap(withProblems{n.gen, newer}).Health()
			order := view.Map(report.Problems, func(p pleg.Problem) pleg.Reason { return p.Reason })
			assert.Equal(t, []pleg.Reason{pleg.ReasonBacklog, pleg.ReasonUpdateCut, reason}, order)
		}
	})
}
