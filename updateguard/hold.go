package updateguard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/klog/v2"
)

const (
	// A retry needs a tenth more than the time that its update has been seen to take.
	finishMargin = 1.1
	// A caller with this much of its time left would have no more on its next call.
	freshShare = 0.9

	unlimited time.Duration = math.MaxInt64
)

// patience is how long one caller can be held.
type patience struct {
	// timeout is the time that the caller gave the runtime, which each attempt gets anew.
	timeout time.Duration
	endsAt  time.Time
	// hasDeadline is set if the caller's context ends at endsAt.
	hasDeadline bool
}

func (g *Guard) patienceOf(ctx context.Context) patience {
	p := patience{timeout: g.options.Timeout}
	if deadline, ok := ctx.Deadline(); ok {
		p.timeout = time.Until(deadline)
		p.hasDeadline = true
	}
	p.endsAt = g.options.Clock.Now().Add(p.timeout)
	return p
}

// hasTimeFor returns the longest update that is worth starting now.
func (p patience) hasTimeFor(now time.Time) time.Duration {
	left := p.endsAt.Sub(now)
	if !p.hasDeadline || left >= scale(p.timeout, freshShare) {
		return unlimited
	}
	return scale(left, 1/finishMargin)
}

// hold sends an update until the runtime completes or refuses it, or its caller's
// time is up.
func (g *Guard) hold(ctx context.Context, u update) error {
	defer g.track(g.updates, u.containerID)()
	patience := g.patienceOf(ctx)
	for first := true; ; first = false {
		permit, err := g.awaitPermit(ctx, u.containerID, patience)
		if err != nil {
			return err
		}
		// Without a deadline nothing forces the hold to end while runc runs, or just before
		// a retry that will succeed.
		if !patience.hasDeadline && (first || permit.slow) {
			patience.endsAt = g.options.Clock.Now().Add(patience.timeout)
		}
		result := g.attempt(ctx, u, permit, patience)
		if result.final {
			g.conclude(ctx, u.containerID, result.err)
			return result.err
		}
		// A first attempt that met its caller's deadline ended as it would have unguarded.
		if first && permit.record == nil && !result.cut && ctx.Err() != nil {
			return result.err
		}
	}
}

// awaitPermit waits for the container's turn, and returns the error for the caller if
// that does not come.
func (g *Guard) awaitPermit(ctx context.Context, containerID string, patience patience) (permit, error) {
	for {
		if r, held := g.record(containerID); held {
			if errors.Is(ctx.Err(), context.Canceled) {
				return permit{}, fmt.Errorf("waiting to update container %q: %w", containerID, ctx.Err())
			}
			timeIsUp := ctx.Err() != nil || !g.options.Clock.Now().Before(patience.endsAt)
			// A stop that began while runc runs would spend its grace period waiting.
			if timeIsUp || !r.shimBusy && g.options.Stopping(containerID) {
				return permit{}, cutError{containerID: containerID}
			}
		}
		if p, ok := g.admit(containerID, patience); ok {
			return p, nil
		}
		g.sleep(ctx, pollEvery)
	}
}

func (g *Guard) admit(containerID string, patience patience) (permit, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.options.Clock.Now()
	g.ledger.forgetIdle(now)
	// A retry would take the lock that the container's exit needs.
	if g.ledger.records[containerID] != nil && g.stops[containerID] > 0 {
		return permit{}, false
	}
	return g.ledger.admit(containerID, patience.hasTimeFor(now), now)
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
