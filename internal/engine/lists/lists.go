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
	// minStall is the least time for which a call must be out to count as stalled.
	minStall = 3 * time.Second
	// A sandbox list this quick shows that the runtime as a whole is not slow.
	quickSandboxList = time.Second
	// maxAbandoned bounds the lists left inside a Runtime that ignores its context.
	maxAbandoned = 64
)

// Lists is the list that is out, those that are wanted, and what came of earlier ones.
type Lists struct {
	step    *step.Step
	options *pleg.Options
	records *records.Records

	schedule schedule
	running  *list
	status   Status
	// lastEnd is when the last good list of the node ended.
	lastEnd time.Time
	took    [2]time.Duration
	retryAt time.Time
	backoff time.Duration
}

// Status is how the lists are doing.
type Status struct {
	// LastGood is the start of the last good list of the node, and Census what it showed.
	LastGood time.Time
	Census   pleg.Census
	// Failure lasts from a list that hangs or fails to the next good one. It is
	// zero otherwise.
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
	call             pleg.Call
	stalled          bool
}

// New returns lists that begin with one of the node.
func New(s *step.Step, options *pleg.Options, known *records.Records) *Lists {
	return &Lists{step: s, options: options, records: known, schedule: schedule{unchangedAt: map[string]time.Time{}}}
}

// Status returns how the lists are doing.
func (l *Lists) Status() Status {
	status := l.status
	if l.running != nil {
		status.RunningSince, status.RunningCall = l.running.start, l.running.call
	}
	return status
}

func (l *Lists) start(want wanted, cost time.Duration) {
	// The call leaves after this moment, so the stamp can only understate freshness.
	now := l.step.Now
	id := l.step.Start(step.Call{Kind: step.List, Pod: pleg.PodRef{UID: want.podUID}})
	l.running = &list{wanted: want, id: id, cost: cost, start: now, callStart: now, call: pleg.CallListPodSandbox}
	l.step.WakeAt(now.Add(min(minStall, l.options.CallTimeout)))
}

// SandboxesListed notes that a list has gone on to its second call.
func (l *Lists) SandboxesListed(id step.CallID) {
	if list := l.running; list != nil && list.id == id {
		list.call, list.callStart, list.stalled = pleg.CallListContainers, l.step.Now, false
	}
}

// Listing returns what a list that has ended showed. If that is not nil, the caller
// applies it and passes the changes to Applied.
func (l *Lists) Listing(result *Result) *records.Listing {
	list := l.running
	if list == nil || list.id != result.ID {
		l.status.Abandoned--
		return nil
	}
	l.charge(list)
	if result.Err != nil {
		l.failed(result.Err)
		return nil
	}
	// A pod's filter hides a sandbox that has no label.
	pod := l.records.Pod(list.podUID)
	hidesSandbox := pod != nil && !pod.Filterable() || len(result.Sandboxes) == 0 && len(result.Containers) > 0
	listing := &records.Listing{PodUID: list.podUID, Complete: list.podUID == "" || !hidesSandbox, Start: list.start, SandboxesTook: list.sandboxesTook()}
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
	if list.podUID == "" {
		l.status.Census = l.records.Census()
	}
	l.end(nil)
	if list.podUID == "" {
		l.status.LastGood, l.lastEnd = list.start, now
	}
	l.took = [2]time.Duration{l.took[1], now.Sub(list.start)}
	recovered = l.status.Failure.Reason == pleg.ReasonListFailing
	l.status.Failure, l.status.ContainersBlocked = pleg.Problem{}, false
	return recovered
}

func (l *Lists) failed(err error) {
	// A runtime that is down costs nothing to ask, and must be found again within
	// a period. Building an oversized reply costs it dearly.
	if errors.Is(err, pleg.ErrTooLarge) {
		l.setFailure(pleg.ReasonListTooLarge, err)
		l.backoff = step.Backoff(l.options, l.backoff)
	} else {
		l.setFailure(pleg.ReasonListFailing, err)
	}
	l.retryAt = l.step.Now.Add(max(l.options.Period, l.backoff))
	l.end(l.status.Failure.Err)
}

// Expire marks the list that is out as stalled, and in the end cancels it.
func (l *Lists) Expire() {
	switch list := l.running; {
	case list == nil:
	case l.step.Due(list.callStart.Add(l.options.CallTimeout)):
		l.step.Cancel(list.id)
		l.status.Abandoned++
		l.setFailure(pleg.ReasonListBlocked, &step.StuckError{CancelledAfter: l.options.CallTimeout})
		l.retryAt = l.step.Now.Add(l.options.Period)
		l.end(l.status.Failure.Err)
	case !list.stalled && l.step.Due(list.callStart.Add(max(minStall, 2*min(l.took[0], l.took[1])))):
		list.stalled = true
		l.setFailure(pleg.ReasonListBlocked, &step.StuckError{})
	}
}

func (l *Lists) setFailure(reason pleg.Reason, err error) {
	list, failure := l.running, &l.status.Failure
	if failure.Reason != reason {
		failure.Reason, failure.Since, l.backoff = reason, list.callStart, 0
	}
	failure.Call, failure.Err = list.call, fmt.Errorf("%s: %w", list.call, err)
	l.status.ContainersBlocked = reason == pleg.ReasonListBlocked &&
		list.call == pleg.CallListContainers && list.callStart.Sub(list.start) <= quickSandboxList
}

func (l *Lists) end(err error) {
	list := l.running
	timing := pleg.ListTiming{PodUID: list.podUID, Start: list.start, Duration: l.step.Now.Sub(list.start), Err: err}
	if list.podUID == "" && !l.status.LastGood.IsZero() {
		timing.Interval = list.start.Sub(l.status.LastGood)
	}
	if list.podUID == "" && err == nil {
		timing.Census = l.status.Census
	}
	l.running, l.step.Listed = nil, append(l.step.Listed, timing)
}

func (l *list) sandboxesTook() time.Duration { return l.callStart.Sub(l.start) }
