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
	began, trials := time.Now(), r.trials(ctx, run)
	for i, t := range trials {
		if i > 0 && t.scenario.group != trials[i-1].scenario.group {
			overlapping.Wait()
		}
		if ctx.Err() != nil {
			return
		}
		fmt.Fprintf(r.Progress, "[%d/%d %v] %v\n", i+1, len(trials), time.Since(began).Round(time.Second), t)
		r.takeTurn(t, &overlapping)
	}
}

func (r *Runner) trials(ctx context.Context, run *result.Run) []*trial {
	var trials []*trial
	for _, scenario := range r.Scenarios {
		for round := range run.Rounds {
			for turn := range run.Sides {
				// Each round opens with another side, and gives them all the same random numbers.
				side := run.Sides[(turn+round)%len(run.Sides)]
				rounds := scenario.rounds(side, run.Rounds)
				if round >= rounds || !scenario.Takes(side, r.Containerd != nil) {
					continue
				}
				trials = append(trials, &trial{
					Plan: r.Plan, ctx: ctx, runner: r, run: run, scenario: scenario, side: side, round: round, rounds: rounds,
					random: rand.New(rand.NewPCG(run.Seed, uint64(round))), //nolint:gosec // It only randomizes timing.
				})
			}
		}
	}
	return trials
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
