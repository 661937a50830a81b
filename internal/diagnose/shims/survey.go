package shims

import (
	"cmp"
	"context"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// SurveyOptions tunes [Survey]. The zero value of every field is its default.
type SurveyOptions struct {
	// Timeout is how long each of the three rounds of calls may take. The default is
	// that of InspectTimeout.
	Timeout time.Duration
	// Spacing is that of [AskOptions].
	Spacing time.Duration
	Clock   clock.Clock
	// Known reports whether the caller reads that container's status itself. It is
	// called from Survey's own goroutine.
	Known func(containerID string) bool
}

// Survey looks for what blocks the container list, with no need of that list. It lists
// the sandboxes, asks their shims, and reads the status of each container found that
// is not known. It returns a StatusStuck problem for each status that hangs, and then
// the problems of [Ask]. It returns none if the sandbox list fails or ctx ends.
//
// It takes at most three timeouts and its pauses, even if the runtime ignores its context.
func Survey(ctx context.Context, runtime pleg.Runtime, stats extras.StatsLister, options SurveyOptions) []pleg.Problem {
	timeout, clk := cmp.Or(options.Timeout, defaults.InspectTimeout), clockOr(options.Clock)
	answers := Ask(ctx, stats, readySandboxes(ctx, clk, timeout, runtime), AskOptions{Timeout: timeout, Spacing: options.Spacing, Clock: clk})
	unknown := slices.DeleteFunc(answers.Containers, func(c Container) bool { return options.Known != nil && options.Known(c.Ref.ID) })

	var problems []pleg.Problem
	for _, outcome := range sidebyside.Call(ctx, clk, timeout, unknown, func(ctx context.Context, c Container) (struct{}, error) {
		_, err := reply.ReadStatus(ctx, runtime, c.Ref)
		return struct{}{}, err
	}) {
		if c := outcome.Item; outcome.Hung {
			problems = append(problems, pleg.Problem{
				Reason: pleg.ReasonStatusStuck, Since: outcome.Start, Pod: c.Pod, Container: c.Ref, Call: pleg.CallContainerStatus,
				Err: &pleg.InspectError{Pod: c.Pod, Container: c.Ref, Call: pleg.CallContainerStatus, Age: outcome.Took, Err: pleg.ErrStuck},
			})
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return append(problems, answers.Problems...)
}

func readySandboxes(ctx context.Context, clk clock.Clock, timeout time.Duration, runtime pleg.Runtime) (ready []Sandbox) {
	list := sidebyside.Call(ctx, clk, timeout, []*runtimeapi.PodSandboxFilter{{}}, runtime.ListPodSandbox)[0]
	if list.Err != nil {
		return nil
	}
	for _, sandbox := range list.Result {
		if sandbox.GetId() != "" && reply.SandboxState(sandbox.GetState()) == pleg.StateRunning {
			ready = append(ready, Sandbox{ID: sandbox.GetId(), Pod: reply.PodOfSandbox(sandbox)})
		}
	}
	return ready
}
