package incidents

import (
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// closeInTime is how far apart a victim and its cause may begin, or end.
const closeInTime = time.Minute

// history is what has been known of one problem. Its culprit, evidence and cause may each
// fade just before it ends.
type history struct {
	key key
	// own is the best that was known while it had no cause, and asVictim the last while it had one.
	own      pleg.Problem
	asVictim pleg.Problem
	// causedFrom is when it first had a cause, and causedUntil is zero while it has.
	causedFrom  time.Time
	causedUntil time.Time
}

func (h *history) update(problem pleg.Problem, now time.Time) {
	if problem.Cause != "" {
		if h.causedFrom.IsZero() {
			h.causedFrom = now
		}
		h.asVictim = problem
		h.causedUntil = time.Time{}
		return
	}
	if !h.causedFrom.IsZero() && h.causedUntil.IsZero() {
		h.causedUntil = now
	}
	if view.HasSubject(h.own) && !view.HasSubject(problem) {
		return
	}
	if h.own.Evidence != nil && !blame.ShowsCause(problem.Evidence) {
		problem.Evidence = h.own.Evidence
	}
	h.own = problem
}

// outcome calls a problem a victim only if it came and went with its cause. One that a restart
// of the runtime has cured, or has not, was a fault of its own.
func (h *history) outcome(now time.Time) pleg.Problem {
	if h.causedFrom.IsZero() {
		return h.own
	}
	cameWithIt := h.causedFrom.Sub(h.asVictim.Since) < closeInTime
	wentWithIt := h.causedUntil.IsZero() || now.Sub(h.causedUntil) < closeInTime
	if cameWithIt && wentWithIt || h.own.Reason == "" {
		return h.asVictim
	}
	return h.own
}
