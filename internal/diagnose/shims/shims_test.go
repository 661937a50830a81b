package shims_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/diagnose/shims"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

var statsCalls = fake.Match{Calls: []pleg.Call{pleg.CallListContainerStats}}

// witness has a verbose sandbox status, which hangs for the stopped shims.
type witness struct {
	extras.StatsLister
	stopped map[string]bool
}

func (w witness) SandboxProcess(ctx context.Context, id string) (pleg.Process, error) {
	if w.stopped[id] {
		<-ctx.Done()
	}
	return pleg.Process{}, ctx.Err()
}

func survey(t *testing.T, runtime pleg.Runtime, stats extras.StatsLister, options shims.SurveyOptions) (lines []string) {
	t.Helper()
	start := time.Now()
	for _, problem := range shims.Survey(t.Context(), runtime, stats, options) {
		assert.ErrorIs(t, problem.Err, pleg.ErrStuck)
		if problem.Container.ID != "" {
			var inspectErr *pleg.InspectError
			require.ErrorAs(t, problem.Err, &inspectErr)
			assert.Equal(t, problem.Container, inspectErr.Container)
		}
		lines = append(lines, string(problem.Reason)+" "+problem.Pod.Name+"/"+problem.Container.Name)
	}
	assert.LessOrEqual(t, time.Since(start), 6*time.Second)
	return lines
}

func TestSurveyNamesTheCulpritAndTheStuckShim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		pods := node.AddPods(250, 2)
		node.Inject(statsCalls, fake.Fault{Delay: 8 * time.Millisecond})
		assert.Empty(t, survey(t, node, node, shims.SurveyOptions{}))

		culprit := pods[200].Container("app")
		defer culprit.HoldLock()()
		pods[6].Sandbox().StopShim()
		assert.Equal(t, []string{"StatusStuck pod-201/app", "ShimStuck pod-7/"}, survey(t, node, node, shims.SurveyOptions{}))

		read := node.Count(fake.Match{ID: culprit.ID()})
		known := func(id string) bool { return id == culprit.ID() }
		assert.Equal(t, []string{"ShimStuck pod-7/"}, survey(t, node, node, shims.SurveyOptions{Known: known}))
		assert.Zero(t, read().Total)
	})
}

func TestSurveyBlamesNoEmptySandbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		pods := node.AddPods(5, 1)
		for range 40 {
			node.AddPod(fake.PodSpec{})
		}
		stats := witness{node, map[string]bool{}}
		for _, pod := range pods[:2] {
			pod.Sandbox().StopShim()
			stats.stopped[pod.Sandbox().ID()] = true
		}
		assert.ElementsMatch(t, []string{"ShimStuck pod-1/", "ShimStuck pod-2/"}, survey(t, node, stats, shims.SurveyOptions{}))
		assert.Equal(t, []string{"ShimStuck /"}, survey(t, node, struct{ extras.StatsLister }{node}, shims.SurveyOptions{}), "with no verbose status, it cannot tell which")
		assert.Equal(t, []string{"ShimStuck /"}, survey(t, node, witness{node, nil}, shims.SurveyOptions{}), "each shim answers for itself")

		node.AddPods(250, 1)
		node.Inject(statsCalls, fake.Fault{Delay: 8 * time.Millisecond})
		assert.Empty(t, survey(t, node, witness{node, nil}, shims.SurveyOptions{}), "asking so many in turn takes that long")
	})
}

func TestSurveyBlamesNoShimWhenNoneAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		var sandboxes []shims.Sandbox
		for _, pod := range node.AddPods(250, 1) {
			sandboxes = append(sandboxes, shims.Sandbox{ID: pod.Sandbox().ID(), HasContainers: true})
		}
		defer node.Inject(statsCalls, fake.Fault{Hang: true, IgnoreContext: true})()

		problems := shims.Ask(t.Context(), node, sandboxes, shims.AskOptions{}).Problems

		require.Len(t, problems, 1)
		assert.Zero(t, problems[0].Container)
		assert.Equal(t, 128, node.Calls(pleg.CallListContainerStats).Peak)
	})
}

func TestSurveyEndsOnTimeWhateverHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		node.AddPods(3, 1)
		defer node.Inject(fake.Match{}, fake.Fault{Hang: true, IgnoreContext: true})()
		assert.Empty(t, survey(t, node, node, shims.SurveyOptions{}))
	})
}

func TestSurveyBlamesNobodyWhenItIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		node.AddPods(3, 1)[0].Sandbox().StopShim()
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		assert.Empty(t, shims.Survey(ctx, node, node, shims.SurveyOptions{}))
	})
}
