// Package lists decides when to list and what, and whether a list has stalled.
package lists

import (
	"errors"
	"fmt"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// A call has stalled after twice the usual time of a list, within these bounds.
	minStall, maxStall = 3 * time.Second, 30 * time.Second
	// After a sandbox list slower than InspectTimeout, the container list must take this
	// many times as long before one container, and not the runtime, is suspected.
	slowSandboxFactor = 12
	// maxAbandoned bounds the lists left inside a Runtime that ignores its context.
	maxAbandoned = 64
)

// Lists is the list that is out, those that are wanted, and what came of earlier ones.
type Lists struct {
	step    *step.Step
	options *pleg.Options
	records *records.Records

	wanted []wanted
	// spentUntil is when the budget will be whole again.
	spentUntil time.Time
	// unchangedAt holds, by pod UID, when a caller's list last found nothing.
	unchangedAt map[string]time.Time

	running *list
	status  Status
	// usual is learned only from lists of the node that had no culprit.
	usual      time.Duration
	hasCulprit bool
	// retryAt, if set, replaces the schedule: it follows a failure or a stall.
	retryAt time.Time
	backoff time.Duration
}

// Status is how the lists are doing.
type Status struct {
	// LastGood is the start of the last good list of the node, Took its time and Census
	// what it showed. SlowSince is set while such lists, with no culprit, pass every bound.
	LastGood, SlowSince time.Time
	Took                time.Duration
	Census              pleg.Census
	// Failure is set from a list that hangs or fails to the next good one.
	Failure pleg.Problem
	// ContainersBlocked is set while only the container list hangs.
	ContainersBlocked bool
	// RunningSince and RunningCall describe the list that is out.
	RunningSince time.Time
	RunningCall  pleg.Call
	Abandoned    int
}

// Result is the end of a list.
type Result struct {
	ID         step.CallID
	Sandboxes  []*runtimeapi.PodSandbox
	Containers []*runtimeapi.Container
	Err        error
}

type list struct {
	wanted
	id step.CallID
	// cost is the least that the list takes from the budget, and zero for a periodic one.
	cost             time.Duration
	start, callStart time.Time
}

// New returns lists that begin with one of the node.
func New(s *step.Step, options *pleg.Options, known *records.Records) *Lists {
	return &Lists{step: s, options: options, records: known, unchangedAt: map[string]time.Time{}}
}

// Status returns how the lists are doing.
func (l *Lists) Status() Status { return l.status }

func (l *Lists) start(want wanted, cost time.Duration) {
	// The call leaves after this moment, so the stamp can only understate freshness.
	now := l.step.Now
	id := l.step.Start(step.Call{Kind: step.List, Pod: pleg.PodRef{UID: want.podUID}})
	l.running = &list{wanted: want, id: id, cost: cost, start: now, callStart: now}
	l.status.RunningSince, l.status.RunningCall = now, pleg.CallListPodSandbox
	l.step.WakeAt(now.Add(min(minStall, l.options.CallTimeout)))
}

// SandboxesListed notes that a list has gone on to its second call.
func (l *Lists) SandboxesListed(id step.CallID) {
	if list := l.running; list != nil && list.id == id {
		l.status.RunningCall, list.callStart = pleg.CallListContainers, l.step.Now
	}
}

// Listing returns what a list that has ended showed. If that is not nil, the caller
// applies it and passes the changes to Applied.
func (l *Lists) Listing(result *Result) *records.Listing {
	list := l.running
	if list == nil || list.id != result.ID {
		// A cancelled list is followed as soon as it has returned, so that no gap in a stall is missed.
		if l.status.Abandoned--; list == nil && l.status.Failure.Reason == pleg.ReasonListBlocked {
			l.retryAt = l.step.Now
		}
		return nil
	}
	if now := l.step.Now; list.cost > 0 {
		// The wait is capped at one period, so that a slow list cannot delay requests past the next periodic one.
		spent := step.Later(l.spentUntil, list.start).Add(max(list.cost, timeCost*now.Sub(list.start)))
		l.spentUntil = step.Earlier(spent, now.Add(burst+l.options.Period))
	}
	if result.Err != nil {
		l.failed(result.Err)
		return nil
	}
	// A pod's filter hides a sandbox that has no label.
	pod := l.records.Pod(list.podUID)
	hidesSandbox := pod != nil && !pod.Filterable() || len(result.Sandboxes) == 0 && len(result.Containers) > 0
	listing := &records.Listing{
		ID: list.id, First: list.podUID == "" && l.status.LastGood.IsZero(), PodUID: list.podUID,
		Complete: list.podUID == "" || !hidesSandbox, Start: list.start, SandboxesTook: list.sandboxesTook(),
	}
	// Without its sandbox the pod would be published with no IP. The node is listed instead.
	if listing.Complete {
		listing.Sandboxes, listing.Containers = result.Sandboxes, result.Containers
	}
	return listing
}

// Applied ends a good list. It returns true if the lists before it had failed.
func (l *Lists) Applied(changes *records.Changes) (recovered bool) {
	list, now := l.running, l.step.Now
	l.followUp(list, changes)
	if timing := l.end(nil); list.podUID == "" {
		timing.Census = l.records.Census()
		l.status.LastGood, l.status.Took, l.status.Census = list.start, timing.Duration, timing.Census
		switch {
		case l.hasCulprit:
		case timing.Duration > l.longestStall():
			l.status.SlowSince = step.Earlier(l.status.SlowSince, list.start)
		default:
			l.usual, l.status.SlowSince = timing.Duration, time.Time{}
		}
	}
	reason := l.status.Failure.Reason
	if reason == pleg.ReasonListBlocked {
		// This list is as old as the stall, and the lock may be taken again within a second.
		l.retryAt = now
	}
	l.status.Failure, l.status.ContainersBlocked, l.hasCulprit = pleg.Problem{}, false, false
	return reason == pleg.ReasonListFailing
}

func (l *Lists) longestStall() time.Duration {
	return max(minStall, min(maxStall, l.options.HealthThreshold/6))
}

// failed backs off only from a list that is too large, which is costly to build. A
// runtime that is down costs nothing to ask, and must be found again within a period.
func (l *Lists) failed(err error) {
	if errors.Is(err, pleg.ErrTooLarge) {
		l.setFailure(pleg.ReasonListTooLarge, err)
		l.backoff = step.Backoff(l.options, l.backoff)
	} else {
		l.setFailure(pleg.ReasonListFailing, err)
	}
	l.retryAt = l.step.Now.Add(max(l.options.Period, l.backoff))
	l.end(l.status.Failure.Err)
}

// Expire marks the list that is out as stalled, and in the end cancels it. A status
// call that has just timed out beside a blocked container list is taken for its culprit.
func (l *Lists) Expire(statusTimedOut bool) {
	l.hasCulprit = l.hasCulprit || statusTimedOut && l.status.ContainersBlocked
	switch list := l.running; {
	case list == nil:
	case l.step.Due(list.callStart.Add(l.options.CallTimeout)):
		l.step.Cancel(list.id)
		l.status.Abandoned++
		l.setFailure(pleg.ReasonListBlocked, &step.StuckError{CancelledAfter: l.options.CallTimeout})
		l.retryAt = l.step.Now.Add(l.options.Period)
		l.end(l.status.Failure.Err)
	case l.step.Due(list.callStart.Add(max(minStall, min(2*l.usual, l.longestStall())))):
		l.setFailure(pleg.ReasonListBlocked, &step.StuckError{})
	}
}

func (l *Lists) setFailure(reason pleg.Reason, err error) {
	list, failure := l.running, &l.status.Failure
	if failure.Reason != reason {
		failure.Reason, failure.Since, l.backoff = reason, list.callStart, 0
	}
	failure.Call, failure.Err = l.status.RunningCall, fmt.Errorf("%s: %w", l.status.RunningCall, err)
	l.status.ContainersBlocked = reason == pleg.ReasonListBlocked && failure.Call == pleg.CallListContainers &&
		(list.sandboxesTook() < l.options.InspectTimeout || l.step.Due(list.callStart.Add(slowSandboxFactor*list.sandboxesTook())))
}

func (l *Lists) end(err error) *pleg.ListTiming {
	list := l.running
	timing := pleg.ListTiming{PodUID: list.podUID, Start: list.start, Duration: l.step.Now.Sub(list.start), Err: err}
	if list.podUID == "" && !l.status.LastGood.IsZero() {
		timing.Interval = list.start.Sub(l.status.LastGood)
	}
	l.running, l.status.RunningSince, l.status.RunningCall = nil, time.Time{}, ""
	l.step.Listed = append(l.step.Listed, timing)
	return &l.step.Listed[len(l.step.Listed)-1]
}

func (l *list) sandboxesTook() time.Duration { return l.callStart.Sub(l.start) }
