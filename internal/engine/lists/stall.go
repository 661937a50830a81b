package lists

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// A call has stalled after stallFactor times the usual time of a list, within these bounds.
	stallFactor = 2
	minStall    = 3 * time.Second
	maxStall    = 30 * time.Second
	// A short health threshold lowers the upper bound to this share of it.
	thresholdShare = 6

	// The usual time rises at once, and falls by this share with each list. So lists that are
	// only uneven are no stall.
	usualDecayShare = 10

	// After a sandbox list slower than InspectTimeout, the container list must take this
	// many times as long before one container, and not the runtime, is suspected.
	slowSandboxFactor = 12
)

// Expire marks the list that is out as stalled, and in the end cancels it. A status
// call that has just timed out beside a blocked container list is taken for its culprit.
func (l *Lists) Expire(statusTimedOut bool) {
	if statusTimedOut && l.status.ContainersBlocked {
		l.hasCulprit = true
	}
	list := l.running
	if list == nil {
		return
	}
	stalledAt := list.callStart.Add(max(minStall, min(stallFactor*l.usual, l.longestStall())))
	cancelAt := list.callStart.Add(l.options.CallTimeout)
	switch {
	case l.step.Reached(cancelAt):
		l.cancel()
		return
	case l.step.Reached(stalledAt):
		l.setFailure(pleg.ReasonListBlocked, &step.StuckError{})
		l.step.WakeAt(l.containerSuspectedAt())
	}
	l.step.WakeAt(stalledAt)
	l.step.WakeAt(cancelAt)
}

func (l *Lists) cancel() {
	l.step.Cancel(l.running.id)
	l.status.Abandoned++
	l.setFailure(pleg.ReasonListBlocked, &step.StuckError{CancelledAfter: l.options.CallTimeout})
	// This is for a call that ignores its cancellation. If it returns, the next list goes at once.
	l.retryAt = l.step.Now.Add(l.options.Period)
	l.end(l.status.Failure.Err)
}

// onlyContainersHang reports whether the stall of the list that is out may be one container's doing.
func (l *Lists) onlyContainersHang() bool {
	return l.status.RunningCall == pleg.CallListContainers && l.step.Reached(l.containerSuspectedAt())
}

func (l *Lists) containerSuspectedAt() time.Time {
	list := l.running
	sandboxesTook := list.callStart.Sub(list.start)
	if sandboxesTook < l.options.InspectTimeout {
		return list.callStart
	}
	return list.callStart.Add(slowSandboxFactor * sandboxesTook)
}

func (l *Lists) longestStall() time.Duration {
	return max(minStall, min(maxStall, l.options.HealthThreshold/thresholdShare))
}

func (l *Lists) learnUsualTime(timing *pleg.ListTiming) {
	switch {
	case l.hasCulprit:
	case timing.Duration > l.longestStall():
		l.status.SlowSince = times.Earlier(l.status.SlowSince, timing.Start)
	default:
		l.usual = max(timing.Duration, l.usual-l.usual/usualDecayShare)
		l.status.SlowSince = time.Time{}
	}
}
