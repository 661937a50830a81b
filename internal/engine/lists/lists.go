// Package lists decides when to list and what, and whether a list has stalled.
//
// A list never waits for the limiter. It has one place of its own, as it is what finds
// changes, and what health rests on.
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

// Lists is the list that is out, those that are wanted, and what came of earlier ones.
type Lists struct {
	step    *step.Step
	options *pleg.Options
	records *records.Records

	// wanted has at most one entry for each pod, and one for the node.
	wanted []wanted
	// spentUntil is when the budget will be whole again.
	spentUntil time.Time
	// unchangedAt holds, by pod UID, when a caller's list last found nothing.
	unchangedAt map[string]time.Time

	// running is nil between lists.
	running *list
	status  Status
	// usual is learned only from lists of the node that had no culprit.
	usual time.Duration
	// hasCulprit is set from a status that hangs beside a blocked list to the next good list.
	hasCulprit bool
	// retryAt, if set, replaces the schedule: it follows a failure or a stall.
	retryAt time.Time
	// backoff is the last pause after a list that was too large.
	backoff time.Duration
}

// Status is how the lists are doing.
type Status struct {
	// LastGood is the start of the last good list of the node.
	LastGood time.Time
	// Took and Census describe that list.
	Took   time.Duration
	Census pleg.Census
	// SlowSince is set while such lists, with no culprit, take longer than any stall bound.
	SlowSince time.Time
	// Failure is set from a list that hangs or fails to the next good one.
	Failure pleg.Problem
	// ContainersBlocked is set while only the container list hangs.
	ContainersBlocked bool
	// RunningSince and RunningCall describe the list that is out.
	RunningSince time.Time
	RunningCall  pleg.Call
	// Abandoned counts the lists that were cancelled and have not returned.
	Abandoned int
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
	cost  time.Duration
	start time.Time
	// callStart is that of the call which is out, the first or the second.
	callStart time.Time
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
	l.status.RunningSince = now
	l.status.RunningCall = pleg.CallListPodSandbox
	l.step.WakeAt(now.Add(min(minStall, l.options.CallTimeout)))
}

// SandboxesListed notes that a list has gone on to its second call.
func (l *Lists) SandboxesListed(id step.CallID) {
	if l.running != nil && l.running.id == id {
		l.running.callStart = l.step.Now
		l.status.RunningCall = pleg.CallListContainers
	}
}

// Listing returns what a list that has ended showed. If that is not nil, the caller
// applies it and passes the changes to Applied.
func (l *Lists) Listing(result *Result) *records.Listing {
	list := l.running
	if list == nil || list.id != result.ID {
		l.abandonedReturned()
		return nil
	}
	l.spend(list)
	if result.Err != nil {
		l.failed(result.Err)
		return nil
	}
	listing := &records.Listing{
		ID:       list.id,
		First:    list.podUID == "" && l.status.LastGood.IsZero(),
		PodUID:   list.podUID,
		Complete: list.podUID == "" || !l.hidesSandbox(list.podUID, result),
		Start:    list.start,
	}
	// Without its sandbox the pod would be published with no IP. The node is listed instead.
	if listing.Complete {
		listing.Sandboxes = result.Sandboxes
		listing.Containers = result.Containers
	}
	return listing
}

// abandonedReturned has a cancelled list followed at once, so that no gap in a stall is missed.
func (l *Lists) abandonedReturned() {
	l.status.Abandoned--
	if l.running == nil && l.status.Failure.Reason == pleg.ReasonListBlocked {
		l.retryAt = l.step.Now
	}
}

// hidesSandbox reports whether a pod's filter has left out a sandbox that has no label.
func (l *Lists) hidesSandbox(podUID string, result *Result) bool {
	if pod := l.records.Pod(podUID); pod != nil && !pod.Filterable() {
		return true
	}
	return len(result.Sandboxes) == 0 && len(result.Containers) > 0
}

// Applied ends a good list.
func (l *Lists) Applied(changes *records.Changes) {
	list := l.running
	l.followUp(list, changes)
	timing := l.end(nil)
	if list.podUID == "" {
		timing.Census = l.records.Census()
		l.status.Census = timing.Census
		l.status.LastGood = list.start
		l.status.Took = timing.Duration
		l.learnUsualTime(timing)
	}
	if l.status.Failure.Reason == pleg.ReasonListBlocked {
		// This list is as old as the stall, and the lock may be taken again within a second.
		l.retryAt = l.step.Now
	}
	l.status.Failure = pleg.Problem{}
	l.status.ContainersBlocked = false
	l.hasCulprit = false
}

// failed backs off only from a list that is too large, which is costly to build. A
// runtime that is down costs nothing to ask, and must be found again within a period.
func (l *Lists) failed(err error) {
	if errors.Is(err, pleg.ErrTooLarge) {
		l.setFailure(pleg.ReasonListTooLarge, err)
		l.backoff = step.Backoff(l.options.Period, l.backoff)
	} else {
		l.setFailure(pleg.ReasonListFailing, err)
	}
	l.retryAt = l.step.Now.Add(max(l.options.Period, l.backoff))
	l.end(l.status.Failure.Err)
}

func (l *Lists) setFailure(reason pleg.Reason, err error) {
	failure := &l.status.Failure
	if failure.Reason != reason {
		failure.Reason = reason
		failure.Since = l.running.callStart
		l.backoff = 0
	}
	failure.Call = l.status.RunningCall
	failure.Err = fmt.Errorf("%s: %w", failure.Call, err)
	l.status.ContainersBlocked = reason == pleg.ReasonListBlocked && l.onlyContainersHang()
}

// end adds the list to the step's timings, and returns that entry.
func (l *Lists) end(err error) *pleg.ListTiming {
	list := l.running
	timing := pleg.ListTiming{PodUID: list.podUID, Start: list.start, Duration: l.step.Now.Sub(list.start), Err: err}
	if list.podUID == "" && !l.status.LastGood.IsZero() {
		timing.Interval = list.start.Sub(l.status.LastGood)
	}
	l.running = nil
	l.status.RunningSince = time.Time{}
	l.status.RunningCall = ""
	l.step.Listed = append(l.step.Listed, timing)
	return &l.step.Listed[len(l.step.Listed)-1]
}
