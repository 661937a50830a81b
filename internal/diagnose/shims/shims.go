// Package shims asks containerd's shims for statistics, one sandbox in each call.
// That takes no container's lock, so it finds the containers while their list is
// blocked, and it shows which shim does not answer.
//
// Use it only where the table in package runtimes says StatsCallShims.
package shims

import (
	"cmp"
	"context"
	"fmt"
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

// Sandbox is a ready sandbox.
type Sandbox struct {
	ID  string
	Pod pleg.PodRef
	// Occupant is one of its running containers. It is empty if it has none, or if that is not known.
	Occupant string
	// Handler is its runtime handler, and empty for the default.
	Handler string
}

func (s Sandbox) mayBeEmpty() bool { return s.Occupant == "" }

// Container is a container, in any state, that the statistics named.
type Container struct {
	Ref       pleg.ContainerRef
	Pod       pleg.PodRef
	SandboxID string
}

// AskOptions tunes [Ask]. The zero value of every field is its default.
type AskOptions struct {
	// Timeout is how long Ask may take. The default is that of InspectTimeout.
	Timeout time.Duration
	Clock   clock.Clock
	// Found is told a sandbox's containers as soon as it answers. It is called from
	// many goroutines, perhaps after Ask has returned.
	Found func([]Container)
}

// Answers is what [Ask] learned.
type Answers struct {
	Containers []Container
	// Problems has a ShimStuck problem for each sandbox whose shim does not answer,
	// or one with no subject if statistics hang and no shim can be named.
	Problems []pleg.Problem
	// Unjudged counts the silent sandboxes that another shim than runc's may run.
	Unjudged int
}

// severalSandboxes is how many it takes to blame the runtime and not their shims.
const severalSandboxes = 3

// Ask asks for the statistics of each sandbox, side by side. It returns within the
// timeout even if the runtime ignores its context.
//
// A filter that matches nothing calls every shim, so an empty sandbox is silent when
// any shim is. One that may be empty is blamed only if it alone is silent or, where
// stats is also a [extras.SandboxProcessReader], if its verbose status hangs too.
func Ask(ctx context.Context, stats extras.StatsLister, sandboxes []Sandbox, options AskOptions) Answers {
	timeout := cmp.Or(options.Timeout, defaults.InspectTimeout)
	clk := clockOr(options.Clock)
	var witnessTimeout time.Duration
	witness, hasWitness := stats.(extras.SandboxProcessReader)
	if hasWitness && slices.ContainsFunc(sandboxes, Sandbox.mayBeEmpty) {
		witnessTimeout = timeout / 3
	}
	kinds := newShimKinds(stats, clk)
	outcomes := sidebyside.Call(ctx, clk, timeout-witnessTimeout, sandboxes, func(ctx context.Context, sandbox Sandbox) ([]Container, error) {
		answered := kinds.learnIfSilent(ctx, sandbox, timeout/learnShare)
		defer answered()
		containers, err := containersOf(ctx, stats, sandbox)
		if len(containers) > 0 && options.Found != nil {
			options.Found(containers)
		}
		return containers, err
	})

	var answers Answers
	var silent []statsOutcome
	answered := false
	// everyShim is how long it may take to ask them all in turn, as an empty sandbox's call does.
	var everyShim time.Duration
	for _, outcome := range outcomes {
		answers.Containers = append(answers.Containers, outcome.Result...)
		if outcome.Err == nil {
			answered = true
			everyShim += outcome.Took
		}
		switch {
		case !outcome.Hung:
		case kinds.mayBeAnother(outcome.Item):
			answers.Unjudged++
		default:
			silent = append(silent, outcome)
		}
	}
	var stuck []statsOutcome
	switch {
	// An empty sandbox may only be waiting for one of those.
	case len(silent) == 0, answers.Unjudged > 0 && !slices.ContainsFunc(silent, isOccupied):
		return answers
	case hasWitness:
		stuck = confirmed(ctx, clk, witnessTimeout, witness, silent)
		// The silent calls share the runtime with each other, and with the rest.
		if len(stuck) == 0 && silent[len(silent)-1].Took <= everyShim*time.Duration(len(silent)+1) {
			return answers
		}
	case len(silent) == 1:
		stuck = silent
	default:
		stuck = slices.DeleteFunc(slices.Clone(silent), func(o statsOutcome) bool { return o.Item.mayBeEmpty() })
	}
	if len(stuck) == 0 || !answered && len(stuck) >= severalSandboxes {
		answers.Problems = []pleg.Problem{unnamedProblem(silent)}
		return answers
	}
	for _, outcome := range stuck {
		answers.Problems = append(answers.Problems, stuckProblem(outcome))
	}
	return answers
}

type statsOutcome = sidebyside.Outcome[Sandbox, []Container]

func isOccupied(outcome statsOutcome) bool { return !outcome.Item.mayBeEmpty() }

func clockOr(clk clock.Clock) clock.Clock {
	if clk == nil {
		return clock.RealClock{}
	}
	return clk
}

func containersOf(ctx context.Context, stats extras.StatsLister, sandbox Sandbox) ([]Container, error) {
	all, err := stats.ListContainerStats(ctx, &runtimeapi.ContainerStatsFilter{PodSandboxId: sandbox.ID})
	if err != nil {
		return nil, err
	}
	var containers []Container
	for _, one := range all {
		if pod, ref := reply.SubjectOfStats(one, sandbox.Pod); ref.ID != "" {
			containers = append(containers, Container{Ref: ref, Pod: pod, SandboxID: sandbox.ID})
		}
	}
	return containers, nil
}

// confirmed returns the silent sandboxes that have containers, or whose verbose status hangs too.
func confirmed(ctx context.Context, clk clock.Clock, timeout time.Duration, witness extras.SandboxProcessReader, silent []statsOutcome) (stuck []statsOutcome) {
	var unsure []statsOutcome
	for _, outcome := range silent {
		if !outcome.Item.mayBeEmpty() {
			stuck = append(stuck, outcome)
		} else {
			unsure = append(unsure, outcome)
		}
	}
	for _, verbose := range sidebyside.Call(ctx, clk, timeout, unsure, func(ctx context.Context, outcome statsOutcome) (pleg.Process, error) {
		return witness.SandboxProcess(ctx, outcome.Item.ID)
	}) {
		if verbose.Hung {
			stuck = append(stuck, verbose.Item)
		}
	}
	return stuck
}

func stuckProblem(outcome statsOutcome) pleg.Problem {
	pod := outcome.Item.Pod
	ref := pleg.ContainerRef{ID: outcome.Item.ID, Sandbox: true}
	return pleg.Problem{
		Reason: pleg.ReasonShimStuck, Since: outcome.Start, Pod: pod, Container: ref, Call: pleg.CallListContainerStats,
		Err: &pleg.InspectError{Pod: pod, Container: ref, Call: pleg.CallListContainerStats, Age: outcome.Took, Err: pleg.ErrStuck},
	}
}

func unnamedProblem(silent []statsOutcome) pleg.Problem {
	err := fmt.Errorf("%w for %d of the sandboxes, and no one shim can be named", pleg.ErrStuck, len(silent))
	return pleg.Problem{Reason: pleg.ReasonShimStuck, Since: silent[0].Start, Call: pleg.CallListContainerStats, Err: err}
}
