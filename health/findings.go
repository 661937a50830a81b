package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/printable"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// errUnanswered is the error of a call that was still out at the end.
var errUnanswered = fmt.Errorf("%w", pleg.ErrStuck)

const (
	// severalPods is how many pods it takes to blame the runtime and not them.
	severalPods = 3
	// outlierFactor is how many times the usual time a call must take to be
	// blamed on its container.
	outlierFactor = 4
)

// conclude turns the answers into problems.
func (d *diagnoser) conclude() Diagnosis {
	found := d.result
	found.Duration = d.options.Clock.Since(found.Start)
	found.Backlog = len(d.statuses.waiting)
	for _, list := range []*ListResult{&found.SandboxList, &found.ContainerList} {
		if errors.Is(list.Err, errUnanswered) {
			list.Duration = found.Duration
		}
	}
	for _, call := range d.statuses.sent {
		if !call.done {
			call.Duration, call.Err = found.Start.Add(found.Duration).Sub(call.Start), errUnanswered
		}
		found.Inspections = append(found.Inspections, call.InspectTiming)
	}
	slices.SortStableFunc(found.Inspections, func(a, b pleg.InspectTiming) int { return cmp.Compare(b.Duration, a.Duration) })

	// With the default timeout, slow is the default InspectTimeout.
	slow := d.options.Timeout * 2 / 3
	ofContainers, late := statusProblems(found.Inspections, slow)
	ofNode := listProblems(found, slow)
	if pods := podsIfNoneAnswered(found.Inspections); pods >= severalPods {
		err := fmt.Errorf("no ContainerStatus call succeeded, in %d pods", pods)
		ofNode = slices.Insert(ofNode, 0, pleg.Problem{Reason: pleg.ReasonNoStatusAnswers, Since: found.Start, Call: pleg.CallContainerStatus, Err: err})
	} else {
		nameCulprit(ofNode, ofContainers)
	}
	found.Problems = slices.Concat(ofNode, ofContainers)
	if late += found.Backlog; late > 0 {
		err := fmt.Errorf("%d of %d status calls were not answered in time", late, len(found.Inspections)+found.Backlog)
		found.Problems = append(found.Problems, pleg.Problem{Reason: pleg.ReasonBacklog, Since: found.Start, Err: err})
	}
	if d.streamErr != nil {
		found.Problems = append(found.Problems, pleg.Problem{Reason: pleg.ReasonStreamLost, Since: found.Start, Call: pleg.CallGetContainerEvents, Err: d.streamErr})
	}
	return found
}

func listProblems(d Diagnosis, slow time.Duration) []pleg.Problem {
	var problems []pleg.Problem
	for _, list := range []ListResult{d.SandboxList, d.ContainerList} {
		problem := pleg.Problem{Since: d.Start, Call: list.Call, Err: list.Err}
		switch {
		case errors.Is(list.Err, errUnanswered):
			problem.Reason = pleg.ReasonListBlocked
		case errors.Is(list.Err, pleg.ErrTooLarge):
			problem.Reason = pleg.ReasonListTooLarge
		case list.Err != nil:
			problem.Reason = pleg.ReasonListFailing
		case list.Bytes > ListSizeLimit:
			problem.Reason = pleg.ReasonListTooLarge
			problem.Err = fmt.Errorf("%w: %d bytes, past the %s that a kubelet takes unless it streams lists",
				pleg.ErrTooLarge, list.Bytes, printable.Size(ListSizeLimit))
		case list.Duration >= slow:
			problem.Reason, problem.Err = pleg.ReasonListBlocked, answeredLate(list.Duration)
		default:
			continue
		}
		// A runtime that is down fails both lists alike, and is one problem.
		if len(problems) == 0 || problem.Reason != pleg.ReasonListFailing || problem.Err.Error() != problems[0].Err.Error() {
			problems = append(problems, problem)
		}
	}
	return problems
}

// statusProblems blames the containers that failed or were far slower than their
// peers, and counts the other calls that were late.
func statusProblems(slowestFirst []pleg.InspectTiming, slow time.Duration) (problems []pleg.Problem, late int) {
	usual := usualDurations(slowestFirst)
	for _, call := range slowestFirst {
		problem := pleg.Problem{Reason: pleg.ReasonStatusStuck, Since: call.Start, Pod: call.Pod, Container: call.Container, Call: call.Call, Err: call.Err}
		unanswered := errors.Is(call.Err, errUnanswered)
		switch {
		case call.Err != nil && !unanswered:
			problem.Reason = pleg.ReasonStatusFailing
		case call.Err == nil && call.Duration < slow:
			continue
		case call.Duration < max(slow/2, outlierFactor*usual[call.Call]):
			late++
			continue
		case !unanswered:
			problem.Err = answeredLate(call.Duration)
		}
		problems = append(problems, problem)
	}
	return problems, late
}

func answeredLate(took time.Duration) error {
	return fmt.Errorf("%w for %s", pleg.ErrStuck, view.Duration(took))
}

// usualDurations is the median of each kind of call that several have answered.
func usualDurations(sorted []pleg.InspectTiming) map[pleg.Call]time.Duration {
	answers := map[pleg.Call][]time.Duration{}
	for _, call := range sorted {
		if call.Err == nil {
			answers[call.Call] = append(answers[call.Call], call.Duration)
		}
	}
	medians := map[pleg.Call]time.Duration{}
	for call, durations := range answers {
		if len(durations) >= severalPods {
			medians[call] = durations[len(durations)/2]
		}
	}
	return medians
}

// podsIfNoneAnswered counts the pods tried, or is 0 if a ContainerStatus succeeded.
func podsIfNoneAnswered(calls []pleg.InspectTiming) int {
	pods := map[string]bool{}
	for _, call := range calls {
		if call.Call != pleg.CallContainerStatus {
			continue
		}
		if call.Err == nil {
			return 0
		}
		pods[call.Pod.UID] = true
	}
	return len(pods)
}

// nameCulprit blames a blocked container list on the container stuck longest.
func nameCulprit(ofNode, ofContainers []pleg.Problem) {
	list := slices.IndexFunc(ofNode, func(p pleg.Problem) bool {
		return p.Reason == pleg.ReasonListBlocked && p.Call == pleg.CallListContainers
	})
	culprit := slices.IndexFunc(ofContainers, func(p pleg.Problem) bool {
		return p.Reason == pleg.ReasonStatusStuck && p.Call == pleg.CallContainerStatus
	})
	if list >= 0 && culprit >= 0 {
		ofNode[list].Pod, ofNode[list].Container = ofContainers[culprit].Pod, ofContainers[culprit].Container
	}
}
