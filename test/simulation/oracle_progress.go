package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// This file checks what must happen, and by when.

const (
	// slack is the allowance for lists, calls and pacing that the guarantees give.
	slack = 250 * time.Millisecond
	// readerWait allows for the pause after a list that found nothing, too.
	readerWait = 2 * slack
)

// expectReport holds a change of an item with no fault to its deadline.
func (s *sim) expectReport(item *item, announced bool) {
	to := item.stage
	if !s.calm || item.prone || to == created || to == unknown {
		return
	}
	deadline := period + slack
	switch {
	case announced:
		deadline = slack
	case s.config.Evented && s.stream.refusal == nil:
		deadline = maxPeriod
	}
	if chased := s.chasedWithin(item); chased > 0 {
		deadline = min(deadline, chased)
	}
	if item.pod.prone {
		deadline += inspectTimeout
	}
	s.after(deadline, func() {
		s.tally["deadlines checked"]++
		told := s.users.subscribers[0].told[item.id]
		switch {
		case told >= to:
		case to == gone && told == unborn && item.cached == unborn:
			// No list has shown it, or its status was never read.
		case item.stage > to:
			// It has moved on, and that change has a deadline of its own.
		default:
			s.fail(isolation, item.pod.uid, "%s has been %v for %v and nobody was told", item.id, to, deadline)
		}
	})
}

func (s *sim) expectReaderAnswered(r *reader) {
	if !s.calm || r.patient && r.pod.prone {
		return
	}
	guarantee := isolation
	deadline := readerWait
	if r.pod.prone {
		guarantee = stuckPodAnswers
		deadline = readerWait + inspectTimeout
	}
	s.after(deadline, func() {
		if slices.Contains(s.users.readers, r) {
			s.fail(guarantee, r.pod.uid, "a reader has waited for %v", deadline)
		}
	})
}

func (s *sim) expectStuckError(inspection *call) {
	item := inspection.item
	s.after(inspectTimeout, func() {
		if item.uncancelled != inspection {
			return
		}
		item.wasStuck = true
		s.after(time.Nanosecond, func() {
			if _, err := s.cache.Get(item.pod.uid); err == nil && item.uncancelled == inspection && item.stage != gone {
				s.fail(stuckPodAnswers, item.pod.uid, "%s is stuck and its pod has no error", item.id)
			}
		})
	})
}

// expectCancelled holds a status to CallTimeout, unless it may be in a queue that moves,
// or nothing answers and it waits its turn.
func (s *sim) expectCancelled(inspection *call) {
	timeout := s.config.CallTimeout
	patience := max(inspectTimeout, timeout/8)
	var check func()
	check = func() {
		queueMoved := s.now.Sub(s.oracle.slowAnswerAt) <= timeout+engineLag
		overtaken := s.oracle.newestStatusSentAt.Sub(inspection.sent.at) >= inspectTimeout
		paced := !overtaken && s.now.Sub(s.oracle.cancelledAt) <= patience+engineLag
		switch {
		case inspection.cancelled || inspection.returned:
		case queueMoved || paced:
			s.after(patience, check)
		default:
			s.fail(convergence, inspection.item.pod.uid, "call %d is still out after CallTimeout", inspection.id)
		}
	}
	s.after(timeout+engineLag, check)
}

// expectListRetried follows a list that failed: a runtime that is back is found within a period.
func (s *sim) expectListRetried() {
	failedAt := s.now
	s.after(period+engineLag, func() {
		if starts := s.oracle.listStarts; !starts[len(starts)-1].After(failedAt) {
			s.fail(convergence, "", "no list has followed one that failed a period ago")
		}
	})
}

// checkCacheConverged leaves out what has changed within the given time.
func (s *sim) checkCacheConverged(within time.Duration) {
	for _, item := range s.node.items {
		if s.now.Sub(item.reached[item.stage].at) < within {
			continue
		}
		uid := item.pod.uid
		cached, err := s.cache.Get(uid)
		if shown, found := s.find(cached, item); err != nil || found != (item.stage != gone) || found && (shown.stage != item.stage || !shown.inspected) {
			s.fail(convergence, uid, "%s is %v, and the cache has it %v with error %v", item.id, item.stage, shown.stage, err)
		}
		for _, subscriber := range s.users.subscribers {
			told := subscriber.told[item.id]
			silent := item.stage == created || item.stage == unknown || item.stage == gone && told == unborn
			if told != item.stage && !silent {
				s.fail(convergence, uid, "%s is %v, and the %s subscriber has it %v", item.id, item.stage, subscriber.name, told)
			}
		}
	}
}

func (s *sim) checkConverged() {
	// A worker may have changed something just now.
	s.checkCacheConverged(maxPeriod)
	if state, _ := s.machine.Verdict(s.now); state != pleg.HealthHealthy {
		s.fail(healthRules, "", "a healthy node is %s: %v", state, s.machine.Report(s.now).Problems)
	}
}

// expectQuickAgain holds a node whose faults have ended to the deadlines of one that never had any.
func (s *sim) expectQuickAgain() {
	s.calm = true
	for _, item := range s.node.items {
		item.prone = false
		item.pod.prone = false
	}
	for _, pod := range s.node.pods {
		if container := pod.runningContainer(); container != nil && pod.worker == nil {
			s.tally["changes after the faults"]++
			s.advance(container, exited)
			s.after(maxPeriod+slack, s.checkStreamAwake)
		}
	}
}

// checkStreamAwake comes when a list has found a change.
func (s *sim) checkStreamAwake() {
	if s.stream.idle {
		s.fail(convergence, "", "the node has changed, and the stream is still idle")
	}
}

func (s *sim) checkWorkersAwake() {
	for _, pod := range s.node.pods {
		if pod.worker != nil && (pod.runningContainer() != nil) == pod.worker.terminating {
			s.fail(stuckPodAnswers, pod.uid, "the worker has slept through a change")
		}
	}
}

func (s *sim) checkNothingLeft() {
	if s.machine.Report(s.now).Inspections.InFlight > 0 {
		// Even an empty node is asked for its version now and then.
		s.runUntil(s.now.Add(slack))
	}
	report := s.machine.Report(s.now)
	s.hub.Describe(s.now, &report.Events)
	s.tally["folded events"] += int(report.Events.Folded)
	s.tally["vanished containers"] += int(report.Events.Vanished)
	s.tally["missed changes"] += int(report.Stream.Missed)
	if len(s.kernel.watches) > 0 {
		s.fail(nothingLeftBehind, "", "an empty node leaves %d processes watched", len(s.kernel.watches))
	}
	if calls := report.Inspections; len(s.cache.List()) > 0 || len(s.users.readers) > 0 || calls.InFlight+calls.Backlog+calls.Abandoned > 0 {
		s.fail(nothingLeftBehind, "", "an empty node leaves %d pods, %d readers, %d calls out, %d waiting and %d abandoned",
			len(s.cache.List()), len(s.users.readers), calls.InFlight, calls.Backlog, calls.Abandoned)
	}
}
