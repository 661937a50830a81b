package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
)

// Runner runs trials: each scenario, in each round, on each side.
type Runner struct {
	Plan      Plan
	Scenarios []Scenario
	// Containerd is nil for the fake.
	Containerd *node.Containerd
	// NoOverlap keeps every trial alone on the machine to its end.
	NoOverlap bool
	// ProfileDir, if set, receives the profiles of the first round.
	ProfileDir string
	Progress   io.Writer

	mu sync.Mutex // Guards the run.
}

// Run takes the sides, rounds and seed from run, and adds the measures and
// failures to it. When ctx ends, it stops with what it has.
func (r *Runner) Run(ctx context.Context, run *result.Run) {
	var overlapping sync.WaitGroup
	defer overlapping.Wait()
	began, number, total := time.Now(), 0, 0
	for _, scenario := range r.Scenarios {
		total += r.rounds(scenario, run) * len(run.Sides)
	}

	for i, scenario := range r.Scenarios {
		if i > 0 && scenario.group != r.Scenarios[i-1].group {
			overlapping.Wait()
		}
		for round := range r.rounds(scenario, run) {
			for turn := range run.Sides {
				if ctx.Err() != nil {
					return
				}
				t := &trial{
					Plan: r.Plan, ctx: ctx, runner: r, run: run, scenario: scenario, round: round,
					// Each round opens with another side, and gives them all the same random numbers.
					side:   run.Sides[(turn+round)%len(run.Sides)].Name,
					random: rand.New(rand.NewPCG(run.Seed, uint64(round))), //nolint:gosec // It only randomizes timing.
				}
				number++
				fmt.Fprintf(r.Progress, "[%d/%d %v] %v\n", number, total, time.Since(began).Round(time.Second), t)
				r.takeTurn(t, &overlapping)
			}
		}
	}
}

func (r *Runner) rounds(scenario Scenario, run *result.Run) int {
	if scenario.costly && r.Containerd != nil {
		return (run.Rounds + 2) / 3
	}
	return run.Rounds
}

// takeTurn returns when the trial has ended, or has yielded and is allowed to
// overlap the next.
func (r *Runner) takeTurn(t *trial, overlapping *sync.WaitGroup) {
	turnOver := make(chan struct{})
	endTurn := sync.OnceFunc(func() { close(turnOver) })
	t.yield = func() {}
	if !r.NoOverlap && (r.Containerd == nil || t.scenario.readOnly) {
		t.yield = endTurn
	}

	// The fake runs in this process, and must not pay for the last trial's garbage.
	runtime.GC()
	overlapping.Go(func() {
		defer endTurn()
		err := t.scenario.run(t)
		if closeErr := t.close(); err == nil {
			err = closeErr
		}
		if err != nil && !errors.Is(t.ctx.Err(), context.Canceled) {
			r.mu.Lock()
			defer r.mu.Unlock()
			t.run.Failures = append(t.run.Failures, fmt.Sprintf("%v: %v", t, err))
		}
	})
	<-turnOver
}
