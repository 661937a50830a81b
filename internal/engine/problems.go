package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// nodeProblem describes one of nodeReasons. It may scan every part in trouble, so
// it is not for each step.
func (m *Machine) nodeProblem(reason pleg.Reason, now time.Time) pleg.Problem {
	age := func(since time.Time) time.Duration { return now.Sub(since).Round(time.Millisecond) }
	threshold := m.config.HealthThreshold

	switch reason {
	case pleg.ReasonListStale:
		problem := m.listProblem(now)
		problem.Reason, problem.Since = reason, m.listStaleAt()
		// The kubelet's wording, which alerts match on.
		problem.Err = fmt.Errorf("pleg was last seen active %v ago; threshold is %v: %w", age(m.lists.lastGood), threshold, problem.Err)
		return problem
	case pleg.ReasonNoStatusAnswers:
		since, example := m.statusesDeadAt(), m.oldestTrouble(func(p *part) bool { return !p.ref.Sandbox })
		return pleg.Problem{
			Reason: reason, Since: since, Call: pleg.CallContainerStatus,
			Err: fmt.Errorf("no %s call has succeeded for %v, though %d pods were tried; threshold is %v: %w",
				pleg.CallContainerStatus, age(since)+threshold, m.troubles.pods, threshold, example.inspectError(now)),
		}
	case pleg.ReasonBacklog:
		return pleg.Problem{
			Reason: reason, Since: m.health.backlogSince,
			Err: fmt.Errorf("%d status calls wait to be sent, the oldest for %v; %d are out, of at most %d",
				m.backlog.len(), age(m.backlog.oldest()), len(m.calls), m.config.MaxCalls),
		}
	case pleg.ReasonStreamLost:
		return pleg.Problem{Reason: reason, Since: m.stream.Since, Call: pleg.CallGetContainerEvents, Err: m.stream.Err}
	default:
		return m.listProblem(now)
	}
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
