package updateguard

import (
	"context"
	"maps"
	"time"

	"github.com/plegkit/plegkit/internal/times"
)

// handover is how long a session has to connect, and an update to take the lock.
const handover = time.Second

// handovers keeps sessions and updates of one container from beginning together. Exec
// and Attach only give a URL, whose connection does not pass the guard. If that waited
// for an update's lock, a cut would send it to a busy shim.
type handovers struct {
	// connectedBy holds, by container id, when the last session will have connected.
	connectedBy map[string]time.Time
	// lockedBy holds when the last attempt will have taken the lock, while it is out.
	lockedBy map[string]time.Time
	// yieldsUntil holds when the next update may follow a slow retry.
	yieldsUntil map[string]time.Time
}

// session makes an Exec or Attach call.
func (g *Guard) session(ctx context.Context, containerID string, send call) error {
	// The URL is given without asking the shim, so success does not show that it is free.
	always := func(error) bool { return true }
	for {
		if err := g.afterRunc(ctx, containerID, send, always); err != nil || g.beginSession(containerID) {
			return err
		}
		if !times.Sleep(ctx, g.options.Clock, pollEvery) {
			return contextError{ctx.Err()}
		}
	}
}

// beginSession returns false if an update is about to take the lock.
func (g *Guard) beginSession(containerID string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.options.Clock.Now()
	if now.Before(g.handovers.lockedBy[containerID]) {
		return false
	}
	maps.DeleteFunc(g.handovers.connectedBy, func(_ string, by time.Time) bool { return by.Before(now) })
	g.handovers.connectedBy[containerID] = now.Add(handover)
	return true
}

// afterSessions waits until the container's new sessions have connected. Further ones
// wait for the attempt to take the lock, or for a call of the function that it returns.
func (g *Guard) afterSessions(ctx context.Context, containerID string) (done func()) {
	g.mu.Lock()
	now := g.options.Clock.Now()
	sendAt := times.Later(now, g.handovers.connectedBy[containerID])
	g.handovers.lockedBy[containerID] = sendAt.Add(handover)
	g.mu.Unlock()
	if sendAt.After(now) {
		times.Sleep(ctx, g.options.Clock, sendAt.Sub(now))
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.handovers.lockedBy, containerID)
	}
}

// yield lets the calls that waited for a slow retry reach the shim before the next update does.
// That update has been waiting too, and a probe's deadline may not outlast both.
func (g *Guard) yield(containerID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.options.Clock.Now()
	maps.DeleteFunc(g.handovers.yieldsUntil, func(_ string, until time.Time) bool { return until.Before(now) })
	g.handovers.yieldsUntil[containerID] = now.Add(g.options.headStart())
}
