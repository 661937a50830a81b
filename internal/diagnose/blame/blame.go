// Package blame tells a cause from its victims, for a generator and a diagnosis alike. It does no I/O.
package blame

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// Container is a container or a sandbox that the runtime has named.
type Container struct {
	Pod pleg.PodRef
	Ref pleg.ContainerRef
}

// Findings is what one examination of the host has found. Its zero value is nothing.
type Findings struct {
	// NodeFaults can hold up any pod. The gravest is first.
	NodeFaults []pleg.Problem
	// PodFaults each hold up one pod.
	PodFaults []pleg.Problem
	// Node is the evidence for a problem that names no container.
	Node *pleg.Evidence
	// Pods holds the evidence for each pod that a problem names, by the ids of all its containers.
	Pods map[string]*pleg.Evidence
	// Busy is set if tasks have lately waited for CPU or for disks most of the time.
	Busy bool
	// Unchecked says what could not be judged, and why.
	Unchecked []string
}

// Stall is what is known of a container list that hangs while the sandbox list answers.
type Stall struct {
	Traits     runtimes.Traits
	NodeFaults []pleg.Problem
	// LastGoodList is when the last list that succeeded began, or zero.
	LastGoodList time.Time
	// NewestAnswered is when the newest call that has returned was sent.
	NewestAnswered time.Time
}

// Culprit returns the problem of the container whose lock blocks the list, if that can be
// told. The problems are in the order in which they began.
func Culprit(stall Stall, problems []pleg.Problem) (culprit pleg.Problem, found bool) {
	if !stall.Traits.LockBlocksLists || len(stall.NodeFaults) > 0 {
		return culprit, false
	}
	for _, problem := range problems {
		// In a runtime that is starved of CPU any status hangs. So a newer call must have answered,
		// or with no list yet the statistics that named the container.
		othersAnswer := stall.NewestAnswered.After(problem.Since) || stall.LastGoodList.IsZero()
		switch {
		case problem.Container.Sandbox || problem.Reason != pleg.ReasonStatusStuck || !othersAnswer:
		case !problem.Since.Before(stall.LastGoodList):
			return problem, true
		case !found:
			// One that was stuck while lists still worked is the second choice.
			culprit = problem
			found = true
		}
	}
	return culprit, found
}

// Hangs reports whether a problem is one of waiting, of which the host may show the cause.
func Hangs(reason pleg.Reason) bool {
	switch reason {
	case pleg.ReasonListFailing, pleg.ReasonListTooLarge, pleg.ReasonStatusFailing, pleg.ReasonStreamLost:
		return false
	default:
		return true
	}
}

// Explain gives each problem its evidence, and marks those that only follow from a fault of the node.
func Explain(problems []pleg.Problem, host *Findings) {
	runtimeFault := faultOfRuntime(problems)
	listBlocked := slices.ContainsFunc(problems, func(p pleg.Problem) bool { return p.Reason == pleg.ReasonListBlocked })
	for i := range problems {
		problem := &problems[i]
		isNodeFault := slices.ContainsFunc(host.NodeFaults, func(fault pleg.Problem) bool { return fault.Reason == problem.Reason })
		ofStatus := problem.Reason == pleg.ReasonStatusStuck || problem.Reason == pleg.ReasonStatusFailing
		switch {
		case len(host.NodeFaults) > 0 && Hangs(problem.Reason) && !isNodeFault:
			problem.Cause = host.NodeFaults[0].Reason
		case ofStatus && runtimeFault != "":
			problem.Cause = runtimeFault
		// containerd handles some exits of all containers in turn, so one's lock can hold up the others'.
		case problem.Reason == pleg.ReasonProcessGone && listBlocked && !ShowsCause(host.Pods[problem.Container.ID]):
			problem.Cause = pleg.ReasonListBlocked
		case problem.Evidence != nil:
		case problem.Container.ID != "":
			problem.Evidence = host.Pods[problem.Container.ID]
		case Hangs(problem.Reason):
			problem.Evidence = host.Node
		}
	}
}

// ShowsCause reports whether the evidence has a process or a shortage that explains its problem.
func ShowsCause(evidence *pleg.Evidence) bool {
	return evidence != nil && (len(evidence.Processes) > 0 || evidence.Shortage != nil)
}

// IsHostFault reports whether a generator's problem is a cause that only the host shows.
func IsHostFault(reason pleg.Reason) bool {
	return reason == pleg.ReasonDiskStuck || reason == pleg.ReasonRuntimeStuck || reason == pleg.ReasonOverloaded
}

// AnyFaultOfNode reports whether one of a generator's problems can make a victim of any pod.
func AnyFaultOfNode(problems []pleg.Problem) bool {
	return faultOfRuntime(problems) != "" || slices.ContainsFunc(problems, func(p pleg.Problem) bool { return IsHostFault(p.Reason) })
}

// faultOfRuntime returns the reason of a problem under which no status can be expected, or "".
func faultOfRuntime(problems []pleg.Problem) pleg.Reason {
	for _, problem := range problems {
		sandboxesHang := problem.Reason == pleg.ReasonListBlocked && problem.Call == pleg.CallListPodSandbox
		if sandboxesHang || problem.Reason == pleg.ReasonListFailing || problem.Reason == pleg.ReasonNoStatusAnswers {
			return problem.Reason
		}
	}
	return ""
}
