package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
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
	// lateExit is how long a runtime on a busy host may take to hear of an exit.
	lateExit = 20 * time.Second
)

// conclude turns the answers and the host's findings into problems.
func (d *diagnoser) conclude(examineHost func([]pleg.Problem) *blame.Findings) Diagnosis {
	found := d.result
	found.Duration = d.options.Clock.Since(found.Start)
	found.Backlog = d.statuses.status().Backlog
	for _, list := range []*ListResult{&found.SandboxList, &found.ContainerList} {
		if errors.Is(list.Err, errUnanswered) {
			list.Duration = found.Duration
		}
	}
	end := found.Start.Add(found.Duration)
	calls := d.finishedCalls(end)
	for _, call := range calls {
		found.Inspections = append(found.Inspections, call.InspectTiming)
	}

	// With the default timeout, slow is the default InspectTimeout.
	slow := d.options.Timeout * 2 / 3
	usual := usualDurations(calls, quickestList(found))
	ofContainers, late := statusProblems(calls, slow, usual)
	// On a runtime that is slow at everything, a shim's silence is no sign.
	stuckShims := slices.DeleteFunc(d.stuckShims, func(p pleg.Problem) bool {
		return end.Sub(p.Since) < outlierFactor*usual[pleg.CallPodSandboxStatus]
	})
	ofNode := listProblems(found, slow)
	if failure := d.relistFailure; failure != nil && len(ofNode) == 0 {
		ofNode = append(ofNode, *failure)
	}
	if pods := podsIfNoneAnswered(calls, ofContainers); pods >= severalPods {
		err := fmt.Errorf("no ContainerStatus call succeeded, in %d pods", pods)
		ofNode = slices.Insert(ofNode, 0, pleg.Problem{Reason: pleg.ReasonNoStatusAnswers, Since: found.Start, Call: pleg.CallContainerStatus, Err: err})
	}
	var ofRuntime []pleg.Problem
	if len(ofNode) == 0 {
		ofRuntime = d.readyProblems()
	}
	found.StockRelist = projectRelist(found, calls)
	ofRuntime = append(ofRuntime, overloadProblems(found)...)
	late += found.Backlog
	if late > 0 {
		err := fmt.Errorf("%d of %d status calls were not answered in time", late, len(found.Inspections)+found.Backlog)
		ofRuntime = append(ofRuntime, pleg.Problem{Reason: pleg.ReasonBacklog, Since: found.Start, Err: err})
	}
	if found.Stream == pleg.StreamLost {
		ofRuntime = append(ofRuntime, pleg.Problem{Reason: pleg.ReasonStreamLost, Since: found.Start, Call: pleg.CallGetContainerEvents, Err: found.StreamErr})
	}
	ofPods := slices.Concat(ofContainers, d.goneProcesses, stuckShims)

	host := examineHost(slices.Concat(ofNode, ofPods, ofRuntime))
	d.nameCulprit(ofNode, ofContainers, host)
	found.Unchecked = slices.Concat(found.Unchecked, host.Unchecked)
	if certain := slices.DeleteFunc(slices.Clone(ofPods), d.mayBeALateExit(host)); len(certain) < len(ofPods) {
		found.Unchecked = append(found.Unchecked, fmt.Sprintf("late exits: the host is busy, and the runtime has yet to hear of %d; a timeout of %v tells whether they are lost", len(ofPods)-len(certain), lateExit))
		ofPods = certain
	}
	found.Problems = arrange(host, ofNode, ofPods, ofRuntime)
	found.Problems = d.excuseIfStarved(found)
	return found
}

// mayBeALateExit picks out the exits that a busy runtime has not had the time to hear of.
func (d *diagnoser) mayBeALateExit(host *blame.Findings) func(pleg.Problem) bool {
	return func(problem pleg.Problem) bool {
		explained := slices.ContainsFunc(host.PodFaults, func(fault pleg.Problem) bool { return fault.Pod == problem.Pod })
		return problem.Reason == pleg.ReasonProcessGone && host.Busy && d.options.Timeout < lateExit && !explained
	}
}

// arrange puts causes ahead of what follows from them: the node's faults, what holds up the
// lists, what the host shows of single pods, their calls, and the runtime's slowness.
func arrange(host *blame.Findings, ofNode, ofPods, ofRuntime []pleg.Problem) []pleg.Problem {
	podFaults := slices.DeleteFunc(slices.Clone(host.PodFaults), func(fault pleg.Problem) bool {
		// These only say again what is told of that pod.
		return slices.ContainsFunc(ofPods, func(p pleg.Problem) bool { return p.Reason == fault.Reason && p.Pod == fault.Pod }) ||
			slices.ContainsFunc(ofNode, func(p pleg.Problem) bool { return p.Container == fault.Container })
	})
	nodeFaults := slices.DeleteFunc(slices.Clone(host.NodeFaults), func(fault pleg.Problem) bool {
		// The projection says more.
		return fault.Reason == pleg.ReasonOverloaded && slices.ContainsFunc(ofRuntime, func(p pleg.Problem) bool { return p.Reason == fault.Reason })
	})
	problems := slices.Concat(nodeFaults, ofNode, podFaults, ofPods, ofRuntime)
	blame.Explain(problems, host)
	causes := slices.DeleteFunc(slices.Clone(problems), func(p pleg.Problem) bool { return p.Cause != "" })
	victims := slices.DeleteFunc(problems, func(p pleg.Problem) bool { return p.Cause == "" })
	return append(causes, victims...)
}

// finishedCalls returns the status calls as they stand at the end, the slowest first.
func (d *diagnoser) finishedCalls(end time.Time) []*statusCall {
	calls := slices.Clone(d.statuses.sent)
	for _, call := range calls {
		if call.ticket.State != limiter.Ended {
			call.Duration = end.Sub(call.Start)
			call.Err = errUnanswered
		}
		call.Pod = d.podOf(call.subject)
	}
	slices.SortStableFunc(calls, func(a, b *statusCall) int { return cmp.Compare(b.Duration, a.Duration) })
	return calls
}

// podOf names an unlabelled container's pod by its own sandbox. It cannot go by
// the UID, which the pods that crictl makes may lack or share.
func (d *diagnoser) podOf(s subject) pleg.PodRef {
	if pod, ok := d.pods[s.sandboxID]; ok && s.pod.Name == "" {
		return pod
	}
	return s.pod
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
			problem.Reason = pleg.ReasonListBlocked
			problem.Err = answeredLate(list.Duration)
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
func statusProblems(slowestFirst []*statusCall, slow time.Duration, usual map[pleg.Call]time.Duration) (problems []pleg.Problem, late int) {
	for _, call := range slowestFirst {
		problem := pleg.Problem{Reason: pleg.ReasonStatusStuck, Since: call.Start, Pod: call.Pod, Container: call.Container, Call: call.Call, Err: call.Err}
		unanswered := errors.Is(call.Err, errUnanswered)
		switch {
		case call.failure == failureUnconfirmed || call.failure == failureConfirming:
			late++
			continue
		case call.failure == failureOfNode:
			continue
		case call.failure == failureConfirmed:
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

// usualDurations says how long each kind of status call takes on this node: the
// median of its kind if several have answered, or else of both kinds, or else the
// time of a list. A runtime that is slow at all of these has no call that hangs.
func usualDurations(sorted []*statusCall, quickestList time.Duration) map[pleg.Call]time.Duration {
	median := func(fallback time.Duration, kinds ...pleg.Call) time.Duration {
		answered := slices.DeleteFunc(slices.Clone(sorted), func(call *statusCall) bool {
			return call.Err != nil || !slices.Contains(kinds, call.Call)
		})
		if len(answered) < severalPods {
			return fallback
		}
		return answered[len(answered)/2].Duration
	}
	ofBoth := median(quickestList, pleg.CallContainerStatus, pleg.CallPodSandboxStatus)
	return map[pleg.Call]time.Duration{
		pleg.CallContainerStatus:  median(ofBoth, pleg.CallContainerStatus),
		pleg.CallPodSandboxStatus: median(ofBoth, pleg.CallPodSandboxStatus),
	}
}

// quickestList is the time of the quicker list that succeeded, or 0.
func quickestList(d Diagnosis) (quickest time.Duration) {
	for _, list := range []ListResult{d.SandboxList, d.ContainerList} {
		if list.Err == nil && (quickest == 0 || list.Duration < quickest) {
			quickest = max(list.Duration, time.Nanosecond)
		}
	}
	return quickest
}

// podsIfNoneAnswered counts the pods with a container that is blamed, or is 0 if a
// ContainerStatus succeeded. A call that was only sent late does not count.
func podsIfNoneAnswered(calls []*statusCall, problems []pleg.Problem) int {
	if slices.ContainsFunc(calls, func(call *statusCall) bool { return call.Call == pleg.CallContainerStatus && call.Err == nil }) {
		return 0
	}
	pods := map[pleg.PodRef]bool{}
	for _, problem := range problems {
		if problem.Call == pleg.CallContainerStatus {
			pods[problem.Pod] = true
		}
	}
	return len(pods)
}

// nameCulprit blames a blocked container list on a container, if that can be done.
func (d *diagnoser) nameCulprit(ofNode, ofContainers []pleg.Problem, host *blame.Findings) {
	if len(ofNode) == 0 || ofNode[0].Reason != pleg.ReasonListBlocked || ofNode[0].Call != pleg.CallListContainers {
		return
	}
	if culprit, found := blame.Culprit(blame.Stall{Traits: d.traits, NodeFaults: host.NodeFaults}, ofContainers); found {
		ofNode[0].Pod = culprit.Pod
		ofNode[0].Container = culprit.Container
	}
}
