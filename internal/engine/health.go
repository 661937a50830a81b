package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// severalPods is how many must be in trouble before silence is the runtime's fault.
const severalPods = 3

// health is what was last announced, so that each problem is logged once as it
// begins and once as it ends.
type health struct {
	state   pleg.HealthState
	reasons []pleg.Reason
	// partsChanged is set when a part's trouble has begun or ended in this step.
	partsChanged bool
	backlogSince time.Time
	stopped      bool
}

// Stop ends the machine's work. It must not be stepped again.
func (m *Machine) Stop(now time.Time) {
	m.health.stopped = true
	m.lists.running = nil
	m.stream.State, m.stream.Since, m.stream.Err = pleg.StreamOff, now, nil
	notify(m.out.Observer.HealthChanged, pleg.HealthStopped)
}

// Verdict returns the state, and an error in those that are not healthy. It
// takes the time, so that a machine that is no longer stepped turns unhealthy.
func (m *Machine) Verdict(now time.Time) (pleg.HealthState, error) {
	reasons := m.nodeReasons(now)
	switch state := m.healthState(reasons); state {
	case pleg.HealthStopped:
		return state, pleg.ErrStopped
	case pleg.HealthStarting:
		// The kubelet's wording, which alerts match on.
		return state, fmt.Errorf("pleg has yet to be successful: %w", m.listCause())
	case pleg.HealthUnhealthy:
		return state, m.nodeProblem(reasons[0], now).Err
	default:
		return state, nil
	}
}

func (m *Machine) healthState(nodeReasons []pleg.Reason) pleg.HealthState {
	switch {
	case m.health.stopped:
		return pleg.HealthStopped
	case m.lists.lastGood.IsZero():
		return pleg.HealthStarting
	case slices.Contains(nodeReasons, pleg.ReasonListStale), slices.Contains(nodeReasons, pleg.ReasonNoStatusAnswers):
		return pleg.HealthUnhealthy
	case len(nodeReasons) > 0 || len(m.troubles.parts) > 0:
		return pleg.HealthDegraded
	default:
		return pleg.HealthHealthy
	}
}

// listStaleAt returns when the last good list will be too old, or zero.
func (m *Machine) listStaleAt() time.Time {
	if m.lists.lastGood.IsZero() {
		return time.Time{}
	}
	return m.lists.lastGood.Add(m.config.HealthThreshold)
}

// statusesDeadAt returns when container statuses will have failed for too long, or zero.
func (m *Machine) statusesDeadAt() time.Time {
	if m.troubles.pods < severalPods {
		return time.Time{}
	}
	return later(m.troubles.podsSince, m.troubles.lastContainerAnswer).Add(m.config.HealthThreshold)
}

// nodeReasons returns what is wrong with the node as a whole, the gravest first.
func (m *Machine) nodeReasons(now time.Time) []pleg.Reason {
	if m.health.stopped {
		return nil
	}
	var reasons []pleg.Reason
	if at := m.listStaleAt(); !at.IsZero() && !now.Before(at) {
		reasons = append(reasons, pleg.ReasonListStale)
	}
	if at := m.statusesDeadAt(); !at.IsZero() && !now.Before(at) {
		reasons = append(reasons, pleg.ReasonNoStatusAnswers)
	}
	if m.lists.trouble != nil {
		reasons = append(reasons, m.lists.trouble.reason)
	}
	if !m.health.backlogSince.IsZero() {
		reasons = append(reasons, pleg.ReasonBacklog)
	}
	if m.stream.State == pleg.StreamLost {
		reasons = append(reasons, pleg.ReasonStreamLost)
	}
	return reasons
}

// judgeHealth announces what has changed in this step, and books the steps at
// which time alone changes the verdict.
func (m *Machine) judgeHealth() {
	m.judgeBacklog()
	m.wakeAt(m.listStaleAt())
	m.wakeAt(m.statusesDeadAt())

	h := &m.health
	reasons := m.nodeReasons(m.now)
	changed := h.partsChanged
	for _, reason := range reasons {
		if !slices.Contains(h.reasons, reason) {
			changed = true
			m.logger.Error(m.nodeProblem(reason, m.now).Err, "PLEG problem began", "reason", reason)
		}
	}
	for _, reason := range h.reasons {
		if !slices.Contains(reasons, reason) {
			changed = true
			m.logger.Info("PLEG problem ended", "reason", reason)
		}
	}

	state := m.healthState(reasons)
	if changed || state != h.state {
		notify(m.out.Observer.HealthChanged, state)
	}
	h.state, h.reasons, h.partsChanged = state, reasons, false
}

// judgeBacklog ends the problem at half the wait that begins it, so that it does not flap.
func (m *Machine) judgeBacklog() {
	oldest := m.backlog.oldest()
	switch {
	case oldest.IsZero() || m.now.Sub(oldest) < m.config.InspectTimeout/2:
		m.health.backlogSince = time.Time{}
		if !oldest.IsZero() {
			m.wakeAt(oldest.Add(m.config.InspectTimeout))
		}
	case m.health.backlogSince.IsZero() && m.due(oldest.Add(m.config.InspectTimeout)):
		m.health.backlogSince = m.now
	}
}
