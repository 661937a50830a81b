// Package stall tells when a known container blocks the runtime's container lists. It
// imports nothing of k8s.io/kubernetes, so it fits any release.
package stall

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/printable"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// Watcher follows one generator. Its methods are safe for concurrent use.
type Watcher struct {
	mu sync.Mutex
	// cause is nil unless there is a stall.
	cause error
	// changed is closed and replaced whenever cause may have changed.
	changed chan struct{}
}

// Watch observes gen for as long as that lasts.
func Watch(gen pleg.Generator) *Watcher {
	w := &Watcher{changed: make(chan struct{})}
	gen.Observe(context.Background(), pleg.Observer{HealthChanged: func(state pleg.HealthState) {
		if state == pleg.HealthHealthy {
			w.set(nil)
			return
		}
		w.set(causeIn(gen.Health().Problems))
	}})
	return w
}

func causeIn(problems []pleg.Problem) error {
	for _, problem := range problems {
		if problem.Reason == pleg.ReasonListBlocked && problem.Container.ID != "" {
			return status.Errorf(codes.Unavailable, "container lists are blocked by container %q (%s) of pod %s",
				problem.Container.Name, printable.Text(problem.Container.ID), view.PodName(problem.Pod))
		}
	}
	return nil
}

func (w *Watcher) set(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cause = cause
	close(w.changed)
	w.changed = make(chan struct{})
}

// Cause returns an error that names the culprit, or nil if there is no stall. The
// channel is closed when that may have changed.
func (w *Watcher) Cause() (changed <-chan struct{}, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed, w.cause
}

// AwaitEnd returns once there is no stall, or with the context's error.
func (w *Watcher) AwaitEnd(ctx context.Context) error {
	for {
		changed, cause := w.Cause()
		if cause == nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
