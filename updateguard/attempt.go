package updateguard

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/times"
)

const (
	// The lock is looked at this often, or at least looksPerAllowance times in a short
	// allowance or timeout. A look that takes as long again has met the lock.
	lookEvery         = 500 * time.Millisecond
	looksPerAllowance = 6
	// A runtime that takes longer to give its version is slow as a whole, and no cut
	// would free it.
	promptAnswer = time.Second
)

// outcome is how one attempt went.
type outcome struct {
	err  error
	kind outcomeKind
}

type outcomeKind int

const (
	// answered: the runtime completed or refused the update.
	answered outcomeKind = iota
	// timedOut: it failed for want of an answer, as it would have unguarded.
	timedOut
	// interrupted: it failed because of a cut, so its caller must not be told.
	interrupted
)

// attempt sends the update once, and cancels it if it holds the lock for its allowance.
func (g *Guard) attempt(ctx context.Context, u update, p permit, c *caller) outcome {
	defer g.release(p)
	defer g.afterSessions(ctx, u.containerID)()
	sentAt := g.options.Clock.Now()
	callCtx, cancel := attemptContext(ctx, p, c)
	defer cancel()

	var (
		blocked time.Duration
		cut     bool
	)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		blocked, cut = g.watchLock(callCtx, u, p.allowance, lookPause(p, c))
		if cut {
			// The record comes first, so that the calls which the cancel sets free see it.
			g.abandon(ctx, u, g.recordCut(ctx, u.containerID, p, blocked), sentAt, c.timeout)
			cancel()
		}
	}()
	err := u.send(callCtx)
	cancel()
	<-watched

	unanswered := isUnanswered(err) || ctx.Err() != nil
	switch {
	case err == nil:
		return outcome{kind: answered}
	case cut:
		return outcome{err: err, kind: interrupted}
	case !unanswered || blocked == 0 && p.record == nil:
		return outcome{err: err, kind: answered}
	}

	r := g.recordCut(ctx, u.containerID, p, blocked)
	if ctx.Err() != nil {
		g.abandon(ctx, u, r, sentAt, c.timeout)
	}
	// A retry also fails when the runc of an earlier attempt still keeps the shim busy.
	if p.record != nil && (ctx.Err() != nil || g.runcMayBeRunning(r)) {
		return outcome{err: err, kind: interrupted}
	}
	return outcome{err: err, kind: timedOut}
}

func lookPause(p permit, c *caller) time.Duration {
	return min(lookEvery, min(p.allowance, c.timeout)/looksPerAllowance)
}

// attemptContext never gives an attempt less time than its caller gave the first. A
// deadline reaches the shim, which kills runc halfway, so a hold ends by a cancel.
func attemptContext(ctx context.Context, p permit, c *caller) (context.Context, context.CancelFunc) {
	if p.record == nil || !c.hasDeadline {
		return context.WithCancel(ctx)
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	stop := context.AfterFunc(ctx, cancel)
	return detached, func() {
		stop()
		cancel()
	}
}

func (g *Guard) release(p permit) {
	if p.record == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	p.record.sending = false
}

// watchLock looks at the lock until ctx ends, or until it has been held for the
// allowance. It returns how long it had been held by then. An update may take the
// lock late, so one answer does not clear it.
func (g *Guard) watchLock(ctx context.Context, u update, allowance, pause time.Duration) (blocked time.Duration, cut bool) {
	clock := g.options.Clock
	freeAt := clock.Now()
	if !times.Sleep(ctx, g.options.Clock, pause) || !g.cutWouldHelp(ctx, u, pause) {
		return 0, false
	}
	// Time spent on a slow runtime's version is no evidence of a held lock.
	freeAt = times.Later(freeAt, clock.Now().Add(-pause-promptAnswer))
	for {
		lookedAt := clock.Now()
		free := make(chan struct{})
		go func() {
			defer close(free)
			_ = safely.Call(func() error { return u.awaitLock(ctx) }) // A call that fails does not hang.
		}()
		expiry := clock.NewTimer(allowance - lookedAt.Sub(freeAt))
		select {
		case <-free:
		case <-ctx.Done():
		case <-expiry.C():
			return max(allowance, clock.Since(freeAt)), true
		}
		expiry.Stop()

		// The lock goes before the update's reply does, so a look that hung and has
		// just answered counts as well as one that is still out.
		blocked = 0
		if clock.Since(lookedAt) >= pause {
			blocked = clock.Since(freeAt)
		}
		if !times.Sleep(ctx, g.options.Clock, pause) {
			return blocked, false
		}
		freeAt = clock.Now()
	}
}

// cutWouldHelp waits until the runtime says promptly what it is, and reports whether
// its lock stalls the node.
func (g *Guard) cutWouldHelp(ctx context.Context, u update, pause time.Duration) bool {
	if u.lockBlocksLists == nil {
		return true
	}
	for {
		askedAt := g.options.Clock.Now()
		blocks, err := safely.Result(func() (bool, error) { return u.lockBlocksLists(ctx) })
		if !isUnanswered(err) && !blocks {
			return false
		}
		if err == nil && g.options.Clock.Since(askedAt) < promptAnswer {
			return true
		}
		if !times.Sleep(ctx, g.options.Clock, pause) {
			return false
		}
	}
}

func (g *Guard) recordCut(ctx context.Context, containerID string, p permit, blocked time.Duration) *record {
	if blocked > 0 {
		klog.FromContext(ctx).Error(cutError{containerID: containerID}, "Cut a container update",
			"containerID", containerID, "blocked", blocked.Round(time.Millisecond))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ledger.cut(containerID, p, blocked, g.options.Clock.Now())
}
