// Package host decides when the host is examined, and owns what that last found. With no
// problem it asks for nothing, and books no step.
package host

import (
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine/step"
)

const (
	// afterChange is the pause between two examinations while problems come and go.
	afterChange = 3 * time.Second
	// While they only last, the pause doubles within these bounds. It stays at the first for as
	// long as the node is blamed, since that hides every pod's fault.
	firstPause   = 30 * time.Second
	longestPause = 10 * time.Minute
)

// Host is the examination that is under way, and the last one's findings.
type Host struct {
	step *step.Step
	// findings is zero while there is no problem.
	findings blame.Findings

	// call is zero unless an examination is under way.
	call    step.CallID
	endedAt time.Time
	pause   time.Duration
	// wanted is set while there are problems, on a host that can be examined.
	wanted bool
	// outdated is set if they have changed since the last examination began.
	outdated bool
}

// Result is the end of an examination.
type Result struct {
	ID       step.CallID
	Findings *blame.Findings
}

// New returns a host that has not been examined.
func New(s *step.Step) *Host { return &Host{step: s} }

// Findings returns the last examination's. The caller must not change them.
func (h *Host) Findings() *blame.Findings { return &h.findings }

// Awaited reports whether some problem has yet to be looked into.
func (h *Host) Awaited() bool { return h.wanted && (h.call != 0 || h.outdated) }

// Take takes a result in.
func (h *Host) Take(result *Result) {
	h.call = 0
	h.endedAt = h.step.Now
	if !h.wanted {
		return
	}
	for i, fault := range result.Findings.NodeFaults {
		for _, earlier := range h.findings.NodeFaults {
			if earlier.Reason == fault.Reason {
				result.Findings.NodeFaults[i].Since = earlier.Since
			}
		}
	}
	h.findings = *result.Findings
	h.pause = min(max(firstPause, 2*h.pause), longestPause)
	if len(h.findings.NodeFaults) > 0 {
		h.pause = firstPause
	}
	h.step.EvidenceChanged = true
}

// Tend starts an examination if one is due.
func (h *Host) Tend(wanted, problemsChanged bool) {
	h.wanted = wanted
	if !wanted {
		h.findings = blame.Findings{}
		h.pause = 0
		return
	}
	h.outdated = h.outdated || problemsChanged || h.pause == 0 && h.call == 0
	if h.call != 0 {
		return
	}
	dueAt := h.endedAt.Add(h.pause)
	if h.outdated {
		dueAt = h.endedAt.Add(afterChange)
	}
	if !h.step.Reached(dueAt) {
		h.step.WakeAt(dueAt)
		return
	}
	h.outdated = false
	h.call = h.step.Start(step.Call{Kind: step.Examine})
}
