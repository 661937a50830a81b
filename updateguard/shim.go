package updateguard

import (
	"context"
	"time"

	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/guard"
)

const (
	// askEvery paces the questions to a runtime that is down, and so fails them at once.
	askEvery = time.Second
	// A shim that answers this soon after a cut was not waiting for runc.
	idleShimAnswers = time.Second
	// A runc that ends this soon after its call's deadline was killed by it.
	killTakes = 5 * time.Second
)

// awaitShim asks the container's shim until it answers, which shows that the runc of
// the attempt sent at sentAt has ended.
func (g *Guard) awaitShim(ctx context.Context, u update, r *record, sentAt time.Time, timeout time.Duration) {
	clock := g.options.Clock
	cutAt := clock.Now()
	for {
		askedAt := clock.Now()
		err := guard.Call(func() error { return u.askShim(ctx) })
		if !isUnanswered(err) {
			break
		}
		g.sleep(ctx, askEvery-clock.Since(askedAt))
	}

	now := clock.Now()
	took := now.Sub(sentAt)
	end := runcFinished
	switch {
	case timeout <= took && took < timeout+killTakes:
		end = runcKilled
	case now.Sub(cutAt) < idleShimAnswers:
		end = runcUnseen
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ledger.shimAnswered(r, end, took, now)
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
			if !g.sleep(ctx, pollEvery) {
				return status.FromContextError(ctx.Err()).Err()
			}
			continue
		}
		err := send(ctx)
		after, held := g.record(containerID)
		wasCut := held && after.cutAt.After(before.cutAt)
		if !wasCut || !spoiled(err) || ctx.Err() != nil {
			return err
		}
	}
}
