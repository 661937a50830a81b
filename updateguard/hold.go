package updateguard

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/times"
)

const (
	// A retry needs a tenth more than the time that its update has been seen to take.
	finishMargin = 1.1
	// A caller with this much of its time left would have no more on its next call.
	freshShare = 0.9

	unlimited time.Duration = math.MaxInt64
)

// caller is one call that is held. Only its own goroutine uses its plain fields.
type caller struct {
	// timeout is the time that it gave the runtime, which each attempt gets anew.
	timeout time.Duration
	endsAt  time.Time
	// hasDeadline is set if its context ends at endsAt.
	hasDeadline bool
	// outage is set, under the guard's lock, if the runtime went down during the hold.
	outage atomic.Pointer[error]
}

func (g *Guard) callerOf(ctx context.Context) *caller {
	c := &caller{timeout: g.options.Timeout}
	if deadline, ok := ctx.Deadline(); ok {
		c.timeout = time.Until(deadline)
		c.hasDeadline = true
	}
	c.endsAt = g.options.Clock.Now().Add(c.timeout)
	return c
}

// hasTimeFor returns the longest update that is worth starting now.
func (c *caller) hasTimeFor(now time.Time) time.Duration {
	left := c.endsAt.Sub(now)
	if !c.hasDeadline || left >= scale(c.timeout, freshShare) {
		return unlimited
	}
	return scale(left, 1/finishMargin)
}

// hold sends an update until the runtime completes or refuses it, or its caller's
// time is up.
func (g *Guard) hold(ctx context.Context, u update) error {
	caller := g.callerOf(ctx)
	defer g.enqueue(u.containerID, caller)()
	for first := true; ; first = false {
		permit, err := g.awaitPermit(ctx, u.containerID, caller)
		if err != nil {
			return err
		}
		if first {
			u.baseline.read(ctx, lookPause(permit, caller))
		}
		// Without a deadline nothing forces the hold to end while runc runs.
		if !caller.hasDeadline && (first || permit.slow) {
			caller.endsAt = g.options.Clock.Now().Add(caller.timeout)
		}
		result := g.attempt(ctx, u, permit, caller)
		if result.kind == answered && permit.slow {
			g.yield(u.containerID)
		}
		if result.kind == answered {
			g.conclude(ctx, u.containerID, result.err)
		}
		if result.kind != interrupted {
			return result.err
		}
	}
}

// enqueue puts a caller in its container's queue until the function that it returns is
// called. Each update has the runtime apply all that it has stored, so one that overtook
// a cut update would take that back.
func (g *Guard) enqueue(containerID string, c *caller) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.callers[containerID] = append(g.callers[containerID], c)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.callers[containerID] = slices.DeleteFunc(g.callers[containerID], func(other *caller) bool { return other == c })
		if len(g.callers[containerID]) == 0 {
			delete(g.callers, containerID)
		}
	}
}

// awaitPermit waits for the caller's turn, and returns its error if that does not come.
func (g *Guard) awaitPermit(ctx context.Context, containerID string, c *caller) (permit, error) {
	for {
		r, held := g.record(containerID)
		switch {
		case c.outage.Load() != nil:
			return permit{}, *c.outage.Load()
		case errors.Is(ctx.Err(), context.Canceled), ctx.Err() != nil && !held:
			return permit{}, contextError{ctx.Err()}
		case ctx.Err() != nil:
			return permit{}, cutError{containerID: containerID}
		// A retry that is known to be only slow is worth the wait.
		case held && !r.slow && !g.options.Clock.Now().Before(c.endsAt):
			return permit{}, cutError{containerID: containerID}
		// A stop that began while runc runs would spend its grace period waiting.
		case held && !r.shimBusy && g.options.Stopping(containerID):
			return permit{}, cutError{containerID: containerID}
		}
		if p, ok := g.admit(containerID, c); ok {
			return p, nil
		}
		times.Sleep(ctx, g.options.Clock, pollEvery)
	}
}

func (g *Guard) admit(containerID string, c *caller) (permit, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.options.Clock.Now()
	g.ledger.forgetIdle(now)
	// A retry would take the lock that the container's exit needs.
	stopping := g.ledger.records[containerID] != nil && g.stops[containerID] > 0
	yields := now.Before(g.handovers.yieldsUntil[containerID])
	if stopping || yields || g.callers[containerID][0] != c || c.outage.Load() != nil {
		return permit{}, false
	}
	return g.ledger.admit(containerID, c.hasTimeFor(now), now)
}

// conclude ends the container's record once the runtime has given its own answer. A
// refusal leaves the kernel as it was, so a record that awaits a repair stays.
func (g *Guard) conclude(ctx context.Context, containerID string, err error) {
	g.mu.Lock()
	r := g.ledger.records[containerID]
	over := r != nil && (err == nil || !r.mayHaveApplied && !r.shimBusy)
	if over {
		delete(g.ledger.records, containerID)
	}
	g.mu.Unlock()
	if over {
		klog.FromContext(ctx).Info("Container updates no longer block the lists", "containerID", containerID)
	}
}
