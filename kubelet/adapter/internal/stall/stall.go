// Package stall tells when a known container blocks the runtime's container lists, or the
// runtime is down. It imports nothing of k8s.io/kubernetes, so it fits any release.
package stall

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// State is what is known of the runtime's lists.
type State struct {
	// Blocked is nil unless a known container blocks them, and then names it.
	Blocked error
	// Down is set while they fail because the runtime cannot be reached.
	Down bool
	// DownUntil is when Down last ended.
	DownUntil time.Time
	// Changed is closed when this may be out of date.
	Changed <-chan struct{}
}

// Watcher follows one generator. Its methods are safe for concurrent use.
type Watcher struct {
	mu    sync.Mutex
	state State
	// changed is the state's Changed.
	changed chan struct{}
}

// Watch observes gen for as long as that lasts.
func Watch(gen pleg.Generator, clock clock.PassiveClock) *Watcher {
	w := &Watcher{changed: make(chan struct{})}
	w.state.Changed = w.changed
	gen.Observe(context.Background(), pleg.Observer{HealthChanged: func(state pleg.HealthState) {
		var problems []pleg.Problem
		if state != pleg.HealthHealthy {
			problems = gen.Health().Problems
		}
		w.update(problems, clock.Now())
	}})
	return w
}

func (w *Watcher) update(problems []pleg.Problem, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.Down {
		w.state.DownUntil = now
	}
	w.state.Blocked = culpritIn(problems)
	w.state.Down = slices.ContainsFunc(problems, isOutage)
	close(w.changed)
	w.changed = make(chan struct{})
	w.state.Changed = w.changed
}

func isOutage(problem pleg.Problem) bool {
	return problem.Reason == pleg.ReasonListFailing && status.Code(problem.Err) == codes.Unavailable
}

func culpritIn(problems []pleg.Problem) error {
	for _, problem := range problems {
		if problem.Reason == pleg.ReasonListBlocked && problem.Container.ID != "" {
			return status.Errorf(codes.Unavailable, "container lists are blocked by container %q (%s) of pod %s",
				problem.Container.Name, printable.Text(problem.Container.ID), view.PodName(problem.Pod))
		}
	}
	return nil
}

// State returns the present state.
func (w *Watcher) State() State {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

// AwaitEnd returns once the lists are neither blocked nor down, or with the context's error.
func (w *Watcher) AwaitEnd(ctx context.Context) error {
	for {
		state := w.State()
		if state.Blocked == nil && !state.Down {
			return nil
		}
		select {
		case <-state.Changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
