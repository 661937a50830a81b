package updateguard_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// cutOnce returns when the generator has got over the stall, and before a retry is due.
func (n node) cutOnce() {
	defer n.Inject(updatesOf(n.app), hang)()
	ctx, cancel := context.WithTimeout(n.ctx, 12*time.Second)
	defer cancel()
	n.ctx = ctx
	require.ErrorIs(n.t, n.resize(n.app), updateguard.ErrCut)
}

func TestACutIsAProblemThatNamesTheContainer(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		start := time.Now()
		n.cutOnce()

		report := n.gen.Health()
		assert.Equal(t, pleg.HealthDegraded, report.State)
		assert.EqualValues(t, 1, report.UpdateCuts)
		require.Len(t, report.Problems, 1)
		problem := report.Problems[0]
		assert.Equal(t, pleg.ReasonUpdateCut, problem.Reason)
		assert.Equal(t, "web", problem.Pod.Name)
		assert.Equal(t, pleg.ContainerRef{ID: n.app.ID(), Name: "app"}, problem.Container)
		assert.Equal(t, pleg.CallUpdateContainerResources, problem.Call)
		assert.WithinDuration(t, start, problem.Since, 0)
		assert.ErrorIs(t, problem.Err, updateguard.ErrCut)
	})
}

func TestTheProblemEnds(t *testing.T) {
	for name, end := range map[string]func(n node){
		"an update succeeds":  func(n node) { n.awaitDone(n.keepResizing(time.Second, n.app), time.Minute) },
		"the container exits": func(n node) { n.app.Exit(0) },
		"a repair succeeds":   func(node) { time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			onContainerd(t, func(t *testing.T, n node) {
				reports := health.New(n.gen).Watch(n.ctx)
				latest := func() (report pleg.Report) {
					for len(reports) > 0 {
						report = <-reports
					}
					return report
				}
				n.cutOnce()
				require.Equal(t, pleg.HealthDegraded, latest().State)

				end(n)
				time.Sleep(11 * time.Second)
				report := latest()
				assert.Equal(t, pleg.HealthHealthy, report.State)
				assert.Empty(t, report.Problems)
				assert.EqualValues(t, 1, report.UpdateCuts)
			})
		})
	}
}

func TestProblemsOfContainersStayOldestFirst(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		stick := func() string {
			pod := n.AddPod(fake.PodSpec{})
			c := pod.RunContainer(fake.ContainerSpec{})
			c.Hang()
			n.gen.RequestReinspect(pod.UID())
			time.Sleep(15 * time.Second)
			return c.ID()
		}
		before := stick()
		n.cutOnce()
		n.Inject(updatesOf(n.app), hang) // The repair must not end the problem.
		time.Sleep(time.Minute)
		after := stick()

		var order []string
		for _, problem := range n.gen.Health().Problems {
			order = append(order, problem.Container.ID)
		}
		assert.Equal(t, []string{before, n.app.ID(), after}, order)
	})
}

// reporting is a generator whose health report is given.
type reporting struct {
	pleg.Generator
	report pleg.Report
}

func (r reporting) Health() pleg.Report { return r.report }

func TestACutInAFaultOfTheHostIsNotBlamedUntilItIsCutAgain(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		causeOfCut := func(report pleg.Report) pleg.Reason {
			problems := n.guard.Wrap(reporting{Generator: n.gen, report: report}).Health().Problems
			require.NotEmpty(t, problems)
			cut := problems[len(problems)-1]
			require.Equal(t, pleg.ReasonUpdateCut, cut.Reason)
			return cut.Cause
		}
		overloaded := pleg.Problem{Reason: pleg.ReasonOverloaded, Since: time.Now()}
		n.cutOnce()
		assert.Equal(t, pleg.ReasonOverloaded, causeOfCut(pleg.Report{Problems: []pleg.Problem{overloaded}}), "during the fault")

		ended := pleg.Report{Incidents: []pleg.Incident{{Problem: overloaded, Duration: time.Since(overloaded.Since)}}}
		assert.Equal(t, pleg.ReasonOverloaded, causeOfCut(ended), "after the fault")

		n.Inject(updatesOf(n.app), hang)
		n.keepResizing(time.Second, n.app)
		time.Sleep(time.Minute)
		require.Greater(t, n.gen.Health().UpdateCuts, uint64(1))
		assert.Empty(t, causeOfCut(ended), "after another cut")
	})
}
