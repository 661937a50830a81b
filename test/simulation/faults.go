package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/pleg"
)

// calmFaultyItems is few enough that their calls cannot fill the narrowest window.
const calmFaultyItems = 3

// fault is what is wrong with one item's status.
type fault struct {
	until time.Time
	fails bool
	// deaf calls ignore cancellation.
	deaf bool
	// calls counts those that have failed since countedFrom.
	calls       int
	countedFrom time.Time
}

func (s *sim) planFaults() {
	if !s.faultless {
		s.often(pick(s, []time.Duration{3 * time.Second, 12 * time.Second}), s.faultItem)
	}
	if !s.calm && s.chance(0.1) {
		s.startInAStall()
	} else if !s.calm {
		s.often(pick(s, []time.Duration{6 * time.Second, 25 * time.Second}), s.faultRuntime)
	}
	if s.config.Evented {
		s.planStreamFaults()
	}
}

// faultEnd picks when a fault ends. All have by the time the node settles.
func (s *sim) faultEnd() time.Time {
	length := s.upTo(pick(s, []time.Duration{time.Second, 4 * time.Second, 20 * time.Second}))
	return s.now.Add(min(length, activeFor-s.now.Sub(s.start)))
}

func (s *sim) faultItem() {
	var prone []*item
	faulty := 0
	for _, item := range s.node.items {
		if item.fault != nil && item.fault.until.After(s.now) {
			faulty++
		} else if item.prone && item.stage != gone {
			prone = append(prone, item)
		}
	}
	if len(prone) == 0 || s.calm && faulty >= calmFaultyItems {
		return
	}
	item := pick(s, prone)
	item.fault = &fault{until: s.faultEnd(), fails: s.chance(0.25), deaf: s.chance(0.3)}
	s.log(item.pod.uid, "%s has a fault for %v (fails %t, deaf %t)", item.id, item.fault.until.Sub(s.now), item.fault.fails, item.fault.deaf)
}

func (s *sim) faultRuntime() {
	r := &s.runtime
	until := s.faultEnd()
	switch s.rand.IntN(7) {
	case 0:
		s.log("", "the runtime is down for %v", until.Sub(s.now))
		s.tally["restarts"]++
		r.downUntil = until
		s.breakStream(errUnavailable)
	case 1:
		s.holdLock(pick(s, s.node.items), until)
	case 3:
		s.guardedUpdate(pick(s, s.node.items))
	case 4:
		s.log("", "verbose statuses hang for %v", until.Sub(s.now))
		r.verboseHangsUntil = until
	case 2:
		s.log("", "every container status hangs for %v", until.Sub(s.now))
		r.statusesHangUntil = until
	default:
		s.log("", "every call is slow for %v", until.Sub(s.now))
		r.slowUntil = until
		r.slowest = pick(s, []time.Duration{300 * time.Millisecond, 4 * time.Second})
	}
}

// holdLock blocks the container lists. On other runtimes than containerd, no container is the cause.
func (s *sim) holdLock(culprit *item, until time.Time) {
	s.log("", "container lists are blocked for %v", until.Sub(s.now))
	s.runtime.blockedUntil = until
	if !culprit.sandbox && s.runtime.traits.LockBlocksLists {
		culprit.fault = &fault{until: until}
	}
}

// guardedUpdate is a slow update under the update guard, as the engine sees it: a stall that
// is cut, a pause while runc runs on, and the retry's stall.
func (s *sim) guardedUpdate(culprit *item) {
	const allowance, runcTakes = 4 * time.Second, 6 * time.Second
	if s.activeUntil.Sub(s.now) < 3*runcTakes {
		return
	}
	s.tally["guarded updates"]++
	s.holdLock(culprit, s.now.Add(allowance))
	s.after(runcTakes+s.upTo(period), func() { s.holdLock(culprit, s.now.Add(runcTakes)) })
}

// startInAStall has a lock held before the first list, and expects its culprit to be named.
func (s *sim) startInAStall() {
	const stallBound = 3 * time.Second
	culprit := s.addItem(s.node.pods[0], false, running)
	s.holdLock(culprit, s.now.Add(20*time.Second))
	traits := s.runtime.traits
	if !traits.LockBlocksLists || !traits.StatsCallShims || s.config.Window < defaults.Window {
		return
	}
	s.after(stallBound+inspectTimeout+slack, func() {
		if culprit.stage == gone || culprit.pod.items[0].stage != running {
			return
		}
		s.tally["cold starts checked"]++
		stuck := func(p pleg.Problem) bool { return p.Container.ID == culprit.id }
		if problems := s.machine.Report(s.now).Problems; !slices.ContainsFunc(problems, stuck) {
			s.fail(healthRules, "", "%s blocks the first list, and the problems are %v", culprit.id, problems)
		}
	})
}
