// Package verdict turns a snapshot of the other owners into problems and a health state.
package verdict

import (
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// severalPods is how many must fail before silence is the runtime's fault.
	severalPods = 3

	// An observer may answer with a report of every failure. So from this many on, it is told
	// of their changes only after a pause for each.
	manyFailures    = 16
	pausePerFailure = time.Millisecond
)

// Snapshot is what a verdict rests on.
type Snapshot struct {
	Now      time.Time
	Started  bool
	Stopped  bool
	Lists    lists.Status
	Calls    limiter.Status
	Statuses inspections.Status
	Stream   pleg.StreamReport
	// Failures describes those of single containers, the oldest first. It sorts them
	// all, so it is called only to word a problem.
	Failures func(now time.Time) []pleg.Problem
	// MissedExits are the problems that the kernel shows.
	MissedExits []pleg.Problem
	// Surveyed are those that the shims show.
	Surveyed []pleg.Problem
	Traits   runtimes.Traits
	// Host is what the host last showed of their causes.
	Host *blame.Findings
}

// Verdict is what was last announced, so that each problem is logged once as it begins.
type Verdict struct {
	options *pleg.Options

	// These are as last told to the observers, at announcedAt.
	state          pleg.HealthState
	reasons        []pleg.Reason
	failureChanges uint64
	culpritID      string
	announcedAt    time.Time
	anyProblem     bool
	// backlogSince is zero while there is no Backlog problem.
	backlogSince time.Time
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
	problems = append(problems, s.ofContainers()...)
	blame.Explain(problems, s.Host)
	return problems
}

// ofContainers returns the problems of single containers and sandboxes, the oldest first.
func (s *Snapshot) ofContainers() []pleg.Problem {
	problems := slices.Concat(s.Failures(s.Now), s.MissedExits, s.Surveyed)
	slices.SortStableFunc(problems, func(a, b pleg.Problem) int { return a.Since.Compare(b.Since) })
	return problems
}

func (s *Snapshot) anyOfContainers() bool {
	return s.Statuses.Failures > 0 || len(s.MissedExits) > 0 || len(s.Surveyed) > 0
}

func stateOf(s *Snapshot, nodeReasons []pleg.Reason) pleg.HealthState {
	switch {
	case s.Stopped:
		return pleg.HealthStopped
	case s.Lists.LastGood.IsZero():
		return pleg.HealthStarting
	case slices.Contains(nodeReasons, pleg.ReasonListStale), slices.Contains(nodeReasons, pleg.ReasonNoStatusAnswers):
		return pleg.HealthUnhealthy
	case len(nodeReasons) > 0 || s.anyOfContainers():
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
	for _, silent := range s.Statuses.Silences {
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
	faultsAt := len(reasons)
	add(s.Lists.Failure.Reason, s.Lists.Failure.Since)
	add(pleg.ReasonListSlow, s.Lists.SlowSince)
	add(pleg.ReasonBacklog, v.backlogSince)
	if s.Stream.State == pleg.StreamLost {
		add(pleg.ReasonStreamLost, s.Stream.Since)
	}
	// What the host shows only explains the other problems, and ends with them.
	if len(s.Host.NodeFaults) > 0 && (len(reasons) > 0 || s.anyOfContainers()) {
		reasons = slices.Insert(reasons, faultsAt, s.Host.NodeFaults[0].Reason)
	}
	return reasons
}

// Announce logs and tells what has changed in this step, and books the steps at
// which time alone changes the verdict. It reports whether any problem has begun or ended.
func (v *Verdict) Announce(to *step.Step, s *Snapshot) (changed bool) {
	v.followBacklog(to, s.Calls.WaitingSince)
	to.WakeAt(v.threshold(s.Lists.LastGood))
	to.WakeAt(v.threshold(silence(s).Since))

	reasons := v.nodeReasons(s)
	v.logNew(to, s, reasons)
	v.anyProblem = len(reasons) > 0 || s.anyOfContainers()

	state := stateOf(s, reasons)
	culprit, _ := culpritOf(s)
	changed = state != v.state || !slices.Equal(reasons, v.reasons) || culprit.Container.ID != v.culpritID || to.ProblemsChanged
	if s.Statuses.FailureChanges != v.failureChanges {
		dueAt := v.announcedAt.Add(pauseFor(s.Statuses.Failures))
		to.WakeAt(dueAt)
		changed = changed || to.Reached(dueAt)
	}
	if changed || to.EvidenceChanged {
		to.Health = state
		v.state = state
		v.reasons = reasons
		v.culpritID = culprit.Container.ID
		v.failureChanges = s.Statuses.FailureChanges
		v.announcedAt = s.Now
	}
	return changed
}

// AnyProblem reports whether there was one at the last Announce.
func (v *Verdict) AnyProblem() bool { return v.anyProblem }

// followBacklog ends a backlog at half the wait that begins it, so that it does not flap.
func (v *Verdict) followBacklog(to *step.Step, waitingSince time.Time) {
	if waitingSince.IsZero() {
		v.backlogSince = time.Time{}
		return
	}
	timeout := v.options.InspectTimeout
	to.WakeAt(waitingSince.Add(timeout))
	switch waited := to.Now.Sub(waitingSince); {
	case waited >= timeout:
		v.backlogSince = times.Earlier(v.backlogSince, to.Now)
	case waited < timeout/2:
		v.backlogSince = time.Time{}
	}
}

func (v *Verdict) logNew(to *step.Step, s *Snapshot, reasons []pleg.Reason) {
	for _, reason := range reasons {
		if !slices.Contains(v.reasons, reason) {
			to.Log(step.Log{Err: v.describe(s, reason).Err, Message: "PLEG problem began", Keys: []any{"reason", reason}})
		}
	}
}

func pauseFor(failures int) time.Duration {
	if failures < manyFailures {
		return 0
	}
	return time.Duration(failures) * pausePerFailure
}
