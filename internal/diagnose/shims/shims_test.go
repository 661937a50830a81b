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

// ask asks the shims of a node whose container list is blocked, so that any sandbox may be empty.
func ask(t *testing.T, node *fake.Runtime, stats extras.StatsLister) (lines []string) {
	t.Helper()
	var sandboxes []shims.Sandbox
	for _, pod := range node.Pods() {
		sandboxes = append(sandboxes, shims.Sandbox{ID: pod.Sandbox().ID(), Pod: pod.Ref()})
	}
	start := time.Now()
	for _, problem := range shims.Ask(t.Context(), stats, sandboxes, shims.AskOptions{}).Problems {
		assert.ErrorIs(t, problem.Err, pleg.ErrStuck)
		if problem.Container.ID != "" {
			var inspectErr *pleg.InspectError
			require.ErrorAs(t, problem.Err, &inspectErr)
			assert.Equal(t, problem.Container, inspectErr.Container)
		}
		lines = append(lines, string(problem.Reason)+" "+problem.Pod.Name+"/")
	}
	assert.LessOrEqual(t, time.Since(start), 2*time.Second)
	return lines
}

func TestAskNamesTheStuckShim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		pods := node.AddPods(250, 2)
		node.Inject(statsCalls, fake.Fault{Delay: 8 * time.Millisecond})
		assert.Empty(t, ask(t, node, node))

		defer pods[200].Container("app").HoldLock()()
		pods[6].Sandbox().StopShim()
		assert.Equal(t, []string{"ShimStuck pod-7/"}, ask(t, node, node))
	})
}

func TestAskBlamesNoEmptySandbox(t *testing.T) {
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
		assert.ElementsMatch(t, []string{"ShimStuck pod-1/", "ShimStuck pod-2/"}, ask(t, node, stats))
		assert.Equal(t, []string{"ShimStuck /"}, ask(t, node, struct{ extras.StatsLister }{node}), "with no verbose status, it cannot tell which")
		assert.Equal(t, []string{"ShimStuck /"}, ask(t, node, witness{node, nil}), "each shim answers for itself")

		node.AddPods(250, 1)
		node.Inject(statsCalls, fake.Fault{Delay: 8 * time.Millisecond})
		assert.Empty(t, ask(t, node, witness{node, nil}), "asking so many in turn takes that long")
	})
}

func TestAskBlamesNoShimWhenNoneAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		var sandboxes []shims.Sandbox
		for _, pod := range node.AddPods(250, 1) {
			sandboxes = append(sandboxes, shims.Sandbox{ID: pod.Sandbox().ID(), Occupant: "app"})
		}
		defer node.Inject(statsCalls, fake.Fault{Hang: true, IgnoreContext: true})()

		problems := shims.Ask(t.Context(), node, sandboxes, shims.AskOptions{}).Problems

		require.Len(t, problems, 1)
		assert.Zero(t, problems[0].Container)
		assert.Equal(t, 128, node.Calls(pleg.CallListContainerStats).Peak)
	})
}

func TestAskEndsOnTimeWhateverHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		node.AddPods(3, 1)
		defer node.Inject(fake.Match{}, fake.Fault{Hang: true, IgnoreContext: true})()
		assert.Equal(t, []string{"ShimStuck /"}, ask(t, node, node))
	})
}

func TestAskBlamesNobodyWhenItIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		stopped := node.AddPods(3, 1)[0].Sandbox()
		stopped.StopShim()
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		sandboxes := []shims.Sandbox{{ID: stopped.ID(), Occupant: "app"}}
		assert.Empty(t, shims.Ask(ctx, node, sandboxes, shims.AskOptions{}).Problems)
	})
}
