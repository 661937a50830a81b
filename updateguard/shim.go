package updateguard

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/times"
)

const (
	// askEvery paces the questions to a runtime that is down, and so fails them at once.
	askEvery = time.Second
	// A shim that answers this soon after a cut was not waiting for runc.
	idleShimAnswers = time.Second
	// A runc that ends this soon after its call's deadline was killed by it.
	killTakes = 5 * time.Second
	// containerd gives a busy shim 2 s, so a call that fails much later than a cut had got past it.
	busyShimFails = 5 * time.Second
)

// abandon begins the wait for the runc of an attempt that was cancelled. It outlasts the caller.
func (g *Guard) abandon(ctx context.Context, u update, r *record, sentAt time.Time, timeout time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.runcEndsBy = sentAt.Add(timeout + killTakes)
	if u.askShim != nil {
		r.shimBusy = true
		go g.awaitShim(context.WithoutCancel(ctx), u, r, sentAt, timeout)
	}
}

func (g *Guard) runcMayBeRunning(r *record) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.options.Clock.Now().Before(r.runcEndsBy)
}

// awaitShim asks the container's shim until it answers, which shows that runc has ended.
// It gives up soon after the call's deadline, when nothing would wait unguarded either.
func (g *Guard) awaitShim(ctx context.Context, u update, r *record, sentAt time.Time, timeout time.Duration) {
	clock := g.options.Clock
	cutAt := clock.Now()
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go func() {
		times.Sleep(ctx, g.options.Clock, timeout+killTakes-clock.Since(sentAt))
		giveUp()
	}()
	if u.baseline.holdsLockStill(ctx) {
		// runc has applied the update, and the runtime's write hangs.
		g.mu.Lock()
		r.mayHaveApplied = true
		g.mu.Unlock()
	}
	for ctx.Err() == nil {
		askedAt := clock.Now()
		err := safely.Call(func() error { return u.askShim(ctx) })
		if !isUnanswered(err) {
			break
		}
		if isOutage(ctx, u, err) && g.endAtOutage(u.containerID, r, err) {
			return
		}
		times.Sleep(ctx, g.options.Clock, askEvery-clock.Since(askedAt))
	}

	now := clock.Now()
	took := now.Sub(sentAt)
	end := runcFinished
	switch {
	case ctx.Err() != nil:
		end = runcOutlasted
	case took >= timeout:
		end = runcKilled
	case now.Sub(cutAt) < idleShimAnswers:
		end = runcUnseen
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ledger.shimAnswered(r, end, took, now)
}

// isOutage tells a runtime that is down from a busy shim, which can give the same code.
func isOutage(ctx context.Context, u update, err error) bool {
	if status.Code(err) != codes.Unavailable {
		return false
	}
	_, err = safely.Result(func() (bool, error) { return u.lockBlocksLists(ctx) })
	return status.Code(err) == codes.Unavailable
}

// endAtOutage fails the container's callers, as the outage would have done unguarded. It has
// killed runc too, and their updates may be out of date by the time that the runtime is back.
// If the update may have been applied, the hold goes on and the result is false.
func (g *Guard) endAtOutage(containerID string, r *record, err error) (ended bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.mayHaveApplied {
		return false
	}
	r.shimBusy = false
	delete(g.ledger.records, containerID)
	for _, c := range g.callers[containerID] {
		c.outage.Store(&err)
	}
	return true
}

// afterRunc makes a call that needs the container's shim. Unguarded, it would wait for
// an update's lock. After a cut it would meet a busy shim and fail, so it waits here.
//
// A call that was already waiting for the lock is set free by the cut. It is made
// again if spoiled says so of its result.
func (g *Guard) afterRunc(ctx context.Context, containerID string, send call, spoiled func(error) bool) error {
	for {
		before, _ := g.record(containerID)
		if before.shimBusy {
			if !times.Sleep(ctx, g.options.Clock, pollEvery) {
				return contextError{ctx.Err()}
			}
			continue
		}
		err := send(ctx)
		after, held := g.record(containerID)
		wasCut := held && after.cutAt.After(before.cutAt) && g.options.Clock.Since(after.cutAt) < busyShimFails
		if !wasCut || !spoiled(err) || ctx.Err() != nil {
			return err
		}
	}
}
