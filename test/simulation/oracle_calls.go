package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
)

// This file bounds the calls.

const (
	// listsInASecond is what pacing allows at most: a burst, and a second's refill.
	listsInASecond = 105

	// A change costs each of its pod's items a call for the signal, one for the list, and a
	// repeat. The item itself may be rechecked besides.
	callsPerChange = 3
	rechecks       = 7
	// chaseCalls is for a change that is told before the status shows it.
	chaseCalls = 64
)

func (s *sim) checkListMayStart(list *call) {
	for _, other := range s.runtime.calls {
		if other.kind == step.List && !other.cancelled {
			s.fail(doNoHarm, "", "list %d is stacked on another", list.id)
		}
	}
	s.oracle.listStarts = slices.DeleteFunc(s.oracle.listStarts, func(t time.Time) bool { return s.now.Sub(t) > time.Second })
	s.oracle.listStarts = append(s.oracle.listStarts, s.now)
	if len(s.oracle.listStarts) > listsInASecond {
		s.fail(doNoHarm, "", "lists are sent in a loop")
	}
}

// checkBudget comes before every call but a list.
func (s *sim) checkBudget() {
	out := 1
	pending := 1
	for _, other := range s.runtime.calls {
		if other.kind == step.List {
			continue
		}
		out++
		if !other.cancelled && s.now.Sub(other.sent.at) < inspectTimeout {
			pending++
		}
	}
	if out > s.config.MaxCalls || pending > s.config.Window {
		s.fail(doNoHarm, "", "%d calls are out, %d of them not yet stuck", out, pending)
	}
}

func (s *sim) checkInspectionMayStart(inspection *call) {
	item := inspection.item
	if earlier := item.uncancelled; earlier != nil && (!earlier.verbose || inspection.verbose || s.now.Sub(earlier.sent.at) < inspectTimeout) {
		s.fail(doNoHarm, item.pod.uid, "%s has two calls out", item.id)
	}
	s.tally["statuses"]++
	s.checkNodeIsNotQuiet(item)
	s.checkBudget()
	item.pod.callsLeft--
	if s.faultless && item.pod.callsLeft < 0 {
		s.fail(doNoHarm, item.pod.uid, "the pod gets more calls than its changes and requests account for")
	}
	s.checkBackOff(item)
}

// checkBackOff counts the calls about an item that fails, while nobody asks about its pod.
func (s *sim) checkBackOff(item *item) {
	fault := item.fault
	if fault == nil || !fault.fails || !fault.until.After(s.now) || !s.calm {
		return
	}
	if fault.calls == 0 || item.pod.touchedAt.After(fault.countedFrom) {
		fault.calls = 0
		fault.countedFrom = s.now
	}
	fault.calls++
	// A verbose call, a plain one and a recheck may fail before pauses that double from the period.
	const beforeBackOff = 5
	if fault.calls <= beforeBackOff {
		return
	}
	s.tally["back-offs checked"]++
	if s.now.Sub(fault.countedFrom) < period<<(fault.calls-beforeBackOff) {
		s.fail(doNoHarm, item.pod.uid, "%s fails, and has had %d calls in %v", item.id, fault.calls, s.now.Sub(fault.countedFrom))
	}
}

// allowCalls notes something that gives the engine a reason for that many calls about the pod.
func (s *sim) allowCalls(pod *pod, count int) {
	pod.callsLeft += count
	pod.touchedAt = s.now
}

func (s *sim) checkPIDMayBeAsked(item *item, reader step.ReaderID) {
	s.tally["calls for a PID"]++
	if s.faultless && reader == 0 && item.stage == running {
		s.fail(doNoHarm, item.pod.uid, "%s's PID costs a second call", item.id)
	}
}

func (s *sim) checkSurveyMayAsk() {
	s.tally["survey calls"]++
	traits := s.runtime.traits
	if !traits.LockBlocksLists || !traits.StatsCallShims || !s.oracle.nodeListedAt.IsZero() {
		s.fail(doNoHarm, "", "the shims are surveyed for no reason")
	}
}
