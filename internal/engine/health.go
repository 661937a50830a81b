package engine

import (
	"errors"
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
	return m.verdict(m.nodeProblems(now))
}

func (m *Machine) verdict(nodeProblems []pleg.Problem) (pleg.HealthState, error) {
	switch {
	case m.health.stopped:
		return pleg.HealthStopped, pleg.ErrStopped
	case m.lists.lastGood.IsZero():
		// The kubelet's wording, which alerts match on.
		return pleg.HealthStarting, fmt.Errorf("pleg has yet to be successful: %w", m.listCause())
	case len(nodeProblems) == 0 && len(m.troubles.parts) == 0:
		return pleg.HealthHealthy, nil
	case len(nodeProblems) > 0 && (nodeProblems[0].Reason == pleg.ReasonListStale || nodeProblems[0].Reason == pleg.ReasonNoStatusAnswers):
		return pleg.HealthUnhealthy, nodeProblems[0].Err
	default:
		return pleg.HealthDegraded, nil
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

// nodeProblems returns the problems of the node as a whole, the gravest first.
func (m *Machine) nodeProblems(now time.Time) []pleg.Problem {
	if m.health.stopped {
		return nil
	}
	var problems []pleg.Problem
	if at := m.listStaleAt(); !at.IsZero() && !now.Before(at) {
		problem := m.listProblem(now)
		problem.Reason, problem.Since = pleg.ReasonListStale, at
		// The kubelet's wording, which alerts match on.
		problem.Err = fmt.Errorf("pleg was last seen active %v ago; threshold is %v: %w",
			now.Sub(m.lists.lastGood).Round(time.Millisecond), m.config.HealthThreshold, problem.Err)
		problems = append(problems, problem)
	}
	if at := m.statusesDeadAt(); !at.IsZero() && !now.Before(at) {
		silence := now.Sub(at) + m.config.HealthThreshold
		example := m.oldestTrouble(func(p *part) bool { return !p.ref.Sandbox })
		problems = append(problems, pleg.Problem{
			Reason: pleg.ReasonNoStatusAnswers, Since: at, Call: pleg.CallContainerStatus,
			Err: fmt.Errorf("no %s call has succeeded for %v, though %d pods were tried; threshold is %v: %w",
				pleg.CallContainerStatus, silence.Round(time.Millisecond), m.troubles.pods, m.config.HealthThreshold, example.inspectError(now)),
		})
	}
	if m.lists.trouble != nil {
		problems = append(problems, m.listProblem(now))
	}
	if since := m.health.backlogSince; !since.IsZero() {
		problems = append(problems, pleg.Problem{
			Reason: pleg.ReasonBacklog, Since: since,
			Err: fmt.Errorf("%d status calls wait to be sent, the oldest for %v; %d are out, of at most %d",
				m.backlog.len(), now.Sub(m.backlog.oldest()).Round(time.Millisecond), len(m.calls), m.config.MaxCalls),
		})
	}
	if s := &m.stream; s.State == pleg.StreamLost {
		problems = append(problems, pleg.Problem{Reason: pleg.ReasonStreamLost, Since: s.Since, Call: pleg.CallGetContainerEvents, Err: s.Err})
	}
	return problems
}

// listProblem describes why lists do not succeed, with the culprit if there is one.
func (m *Machine) listProblem(now time.Time) pleg.Problem {
	problem := pleg.Problem{Err: m.listCause()}
	trouble := m.lists.trouble
	if trouble == nil {
		return problem
	}
	problem.Reason, problem.Since, problem.Call = trouble.reason, trouble.since, trouble.call
	if culprit := m.listCulprit(); culprit != nil {
		problem.Pod, problem.Container = culprit.pod.ref, culprit.ref
		problem.Err = fmt.Errorf("%w; likely held by %w", problem.Err, culprit.inspectError(now))
	}
	return problem
}

func (m *Machine) listCause() error {
	switch {
	case m.lists.trouble != nil:
		return m.lists.trouble.err
	case m.now.IsZero():
		return errors.New("it has not been started")
	default:
		return errors.New("no list has finished")
	}
}

// listCulprit returns the stuck container that most likely holds the container
// list. One that was stuck while lists still worked is the second choice.
func (m *Machine) listCulprit() *part {
	if !m.lists.trouble.sweepable {
		return nil
	}
	stuck := func(p *part) bool { return !p.ref.Sandbox && p.trouble.reason == pleg.ReasonStatusStuck }
	if culprit := m.oldestTrouble(func(p *part) bool { return stuck(p) && !p.trouble.since.Before(m.lists.lastGood) }); culprit != nil {
		return culprit
	}
	return m.oldestTrouble(stuck)
}

func (m *Machine) oldestTrouble(matches func(*part) bool) *part {
	var oldest *part
	for part := range m.troubles.parts {
		if matches(part) && (oldest == nil || compareTroubles(part, oldest) < 0) {
			oldest = part
		}
	}
	return oldest
}

// judgeHealth announces what has changed in this step, and books the steps at
// which time alone changes the verdict.
func (m *Machine) judgeHealth() {
	m.judgeBacklog()
	m.due(m.listStaleAt())
	m.due(m.statusesDeadAt())

	h := &m.health
	problems := m.nodeProblems(m.now)
	changed := h.partsChanged
	var reasons []pleg.Reason
	for _, problem := range problems {
		reasons = append(reasons, problem.Reason)
		if !slices.Contains(h.reasons, problem.Reason) {
			changed = true
			m.logger.Error(problem.Err, "PLEG problem began", "reason", problem.Reason)
		}
	}
	for _, reason := range h.reasons {
		if !slices.Contains(reasons, reason) {
			changed = true
			m.logger.Info("PLEG problem ended", "reason", reason)
		}
	}

	state, _ := m.verdict(problems)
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
