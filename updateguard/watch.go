package updateguard

import (
	"context"
	"time"
)

// outcome is how one update went.
type outcome struct {
	err error
	// blocked is how long lists had hung when it ended, and zero if they answered.
	blocked time.Duration
	// expired is set if it ran out of its allowance.
	expired bool
}

// send makes one update, and cancels it if it blocks the lists for its allowance.
func (g *Guard) send(ctx context.Context, p permit, update, list func(context.Context) error) outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	start := g.options.Clock.Now()
	verdict := make(chan outcome, 1)
	go func() {
		verdict <- g.watchLists(ctx, p, start, list)
		cancel()
	}()

	call := ctx
	if p.retry {
		// A deadline reaches the shim, which then kills "runc update". A cancel does
		// not. A first update gets none, as it may be slow and harmless.
		var stop context.CancelFunc
		call, stop = context.WithTimeout(ctx, p.allowance)
		defer stop()
	}
	err := update(call)
	cancel()
	result := <-verdict
	result.err = err
	result.expired = result.expired || p.retry && g.options.Clock.Since(start) >= p.allowance
	return result
}

// watchLists keeps one list going until ctx ends, or until one has hung for the
// allowance. An update may take the lock late, so one answer does not clear it.
func (g *Guard) watchLists(ctx context.Context, p permit, start time.Time, list func(context.Context) error) outcome {
	clock := g.options.Clock
	var result outcome
	for first := true; g.sleep(ctx, g.options.listAfter()); first = false {
		sent := clock.Now()
		blockedSince := sent
		if first {
			blockedSince = start
		}
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			_ = list(ctx) // A list that fails does not hang.
		}()
		allowance := clock.NewTimer(p.allowance - sent.Sub(blockedSince))
		select {
		case <-answered:
		case <-ctx.Done():
		case <-allowance.C():
			return outcome{blocked: clock.Since(blockedSince), expired: true}
		}
		allowance.Stop()

		// The lock goes before the update's reply does, so a list that hung and has
		// just answered counts as well as one that is still out.
		result.blocked = 0
		if clock.Since(sent) >= g.options.hungAfter() {
			result.blocked = clock.Since(blockedSince)
		}
	}
	return result
}

// sleep returns false if ctx ends first.
func (g *Guard) sleep(ctx context.Context, d time.Duration) bool {
	timer := g.options.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
		return true
	case <-ctx.Done():
		return false
	}
}
