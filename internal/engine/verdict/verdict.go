// Package verdict turns a snapshot of the other owners into problems and a health state.
package verdict

import (
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// severalPods is how many must fail before silence is the runtime's fault.
const severalPods = 3

// Snapshot is what a verdict rests on.
type Snapshot struct {
	Now              time.Time
	Started, Stopped bool
	Lists            lists.Status
	Calls            inspections.Status
	Stream           pleg.StreamReport
	// Failures describes those of single containers, the oldest first. It sorts them
	// all, so it is called only to word a problem.
	Failures func(now time.Time) []pleg.Problem
	// MissedExits and Surveyed are the problems that the kernel and the shims show.
	MissedExits, Surveyed []pleg.Problem
}

// Verdict is what was last announced, so that each problem is logged once as it
// begins and once as it ends.
type Verdict struct {
	options *pleg.Options

	state                     pleg.HealthState
	reasons                   []pleg.Reason
	failureChanges            uint64
	announcedAt, backlogSince time.Time
}

// New returns a verdict of Starting.
func New(options *pleg.Options) *Verdict {
	return &Verdict{options: options, state: pleg.HealthStarting}
}

// State returns the state, and an error in those that are not healthy.
func (v *Verdict) State(s *Snapshot) (pleg.HealthState, error) {
	reasons := v.nodeReasons(s)
	switch state := stateOf(s, reasons); state {
	case pleg.HealthStopped:
		return state, pleg.ErrStopped
	case pleg.HealthStarting:
		// The kubelet's wording, which alerts match on.
		return state, fmt.Errorf("pleg has yet to be successful: %w", listProblem(s).Err)
	case pleg.HealthUnhealthy:
		return state, v.describe(s, reasons[0]).Err
	default:
		return state, nil
	}
}

// Problems returns those of the whole node, the gravest first, and then those of containers.
func (v *Verdict) Problems(s *Snapshot) (problems []pleg.Problem) {
	for _, reason := range v.nodeReasons(s) {
		problems = append(problems, v.describe(s, reason))
	}
	return append(problems, s.ofContainers()...)
}

// ofContainers returns the problems of single containers and sandboxes, the oldest first.
func (s *Snapshot) ofContainers() []pleg.Problem {
	problems := slices.Concat(s.Failures(s.Now), s.MissedExits, s.Surveyed)
	slices.SortStableFunc(problems, func(a, b pleg.Problem) int { return a.Since.Compare(b.Since) })
	return problems
}

func stateOf(s *Snapshot, nodeReasons []pleg.Reason) pleg.HealthState {
	switch {
	case s.Stopped:
		return pleg.HealthStopped
	case s.Lists.LastGood.IsZero():
		return pleg.HealthStarting
	case slices.Contains(nodeReasons, pleg.ReasonListStale), slices.Contains(nodeReasons, pleg.ReasonNoStatusAnswers):
		return pleg.HealthUnhealthy
	case len(nodeReasons) > 0 || s.Calls.Failures > 0 || len(s.MissedExits) > 0:
		return pleg.HealthDegraded
	default:
		return pleg.HealthHealthy
	}
}

// threshold returns when what began at since will have lasted too long, or zero.
func (v *Verdict) threshold(since time.Time) time.Time {
	if since.IsZero() {
		return since
	}
	return since.Add(v.options.HealthThreshold)
}

// silence returns the longest of those that would show the runtime to be dead, or a zero
// one. With MaxCalls out for good, no call can be tried at all.
func silence(s *Snapshot) inspections.Silence {
	longest := inspections.Silence{Since: s.Calls.FullSince}
	for _, silent := range s.Calls.Silences {
		if silent.Pods >= severalPods && (longest.Since.IsZero() || silent.Since.Before(longest.Since)) {
			longest = silent
		}
	}
	return longest
}

func (v *Verdict) nodeReasons(s *Snapshot) (reasons []pleg.Reason) {
	add := func(reason pleg.Reason, from time.Time) {
		if !from.IsZero() && !s.Now.Before(from) {
			reasons = append(reasons, reason)
		}
	}
	add(pleg.ReasonListStale, v.threshold(s.Lists.LastGood))
	add(pleg.ReasonNoStatusAnswers, v.threshold(silence(s).Since))
	add(s.Lists.Failure.Reason, s.Lists.Failure.Since)
	add(pleg.ReasonListSlow, s.Lists.SlowSince)
	add(pleg.ReasonBacklog, v.backlogSince)
	if s.Stream.State == pleg.StreamLost {
		add(pleg.ReasonStreamLost, s.Stream.Since)
	}
	return reasons
}

// Announce logs and tells what has changed in this step, and books the steps at
// which time alone changes the verdict.
func (v *Verdict) Announce(to *step.Step, s *Snapshot) {
	// A backlog ends at half the wait that begins it, so that it does not flap.
	waiting := s.Calls.WaitingSince
	if !waiting.IsZero() && to.Due(waiting.Add(v.options.InspectTimeout)) {
		v.backlogSince = step.Earlier(v.backlogSince, s.Now)
	} else if waiting.IsZero() || s.Now.Sub(waiting) < v.options.InspectTimeout/2 {
		v.backlogSince = time.Time{}
	}
	to.WakeAt(v.threshold(s.Lists.LastGood))
	to.WakeAt(v.threshold(silence(s).Since))

	reasons := v.nodeReasons(s)
	for _, reason := range reasons {
		if !slices.Contains(v.reasons, reason) {
			to.Log(step.Log{Err: v.describe(s, reason).Err, Message: "PLEG problem began", Keys: []any{"reason", reason}})
		}
	}
	for _, reason := range v.reasons {
		if !slices.Contains(reasons, reason) {
			to.Log(step.Log{Message: "PLEG problem ended", Keys: []any{"reason", reason}})
		}
	}
	// An observer may answer with a report of every failure, so the more there are, the
	// less often it is told of them.
	pause := time.Duration(s.Calls.Failures/16) * 16 * time.Millisecond
	failuresChanged := s.Calls.FailureChanges != v.failureChanges && to.Due(v.announcedAt.Add(pause))
	if state := stateOf(s, reasons); state != v.state || !slices.Equal(reasons, v.reasons) || failuresChanged || to.ProblemsChanged {
		to.Health, v.state, v.reasons, v.failureChanges, v.announcedAt = state, state, reasons, s.Calls.FailureChanges, s.Now
	}
}
