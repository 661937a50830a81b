package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/pleg"
)

// This file checks delay, load and health in storms.

const (
	isolationBound = period + 3*inspectTimeout
	// sweepBound allows for the list that blocks, its 3 s, the culprit and a pause.
	sweepBound = maxPeriod + 3*time.Second + inspectTimeout + 5*time.Second + 2*time.Second
)

// expectBystanderReported holds a change in a pod that is out of the weather to guarantee 1.
func (s *sim) expectBystanderReported(item *item, announced bool) {
	st := s.storm
	to := item.stage
	changedAt := s.now
	if item.pod.prone || st.ends.IsZero() || st.weather == slowLists || !s.now.Before(st.ends) {
		return
	}
	deadline := isolationBound
	if st.weather == repeatedStalls {
		deadline = sweepBound
	} else if s.config.Evented && !announced {
		return
	}
	s.after(deadline, func() {
		rivals := 0
		for _, at := range st.proneChanges {
			if changedAt.Sub(at) < period+slack {
				rivals++
			}
		}
		// The guarantee's exception: new hangs come faster than the reserve drains.
		if rivals >= s.config.Window/8 {
			return
		}
		s.tally["storm deadlines checked"]++
		if s.users.subscribers[0].told[item.id] < to {
			s.fail(isolation, item.pod.uid, "%s has been %v for %v and nobody was told", item.id, to, deadline)
		}
	})
}

// expectStartAmongSlowCalls allows for a list, a call that was out, a verbose one that is given
// up, and an outlier.
func (s *sim) expectStartAmongSlowCalls(started *item) {
	deadline := period + s.storm.perCall + inspectTimeout + slowOutlier + slack
	s.after(deadline, func() {
		s.tally["starts among slow calls checked"]++
		if s.users.subscribers[0].told[started.id] < running {
			s.fail(isolation, started.pod.uid, "%s has been running for %v and nobody was told", started.id, deadline)
		}
	})
}

// expectFewSweeps comes once the engine has seen how uneven the lists of an idle node are.
func (s *sim) expectFewSweeps() {
	const sweeps = 4
	before := s.tally["statuses"]
	s.after(s.storm.ends.Sub(s.now), func() {
		if calls := s.tally["statuses"] - before; calls > sweeps*len(s.node.items) {
			s.fail(doNoHarm, "", "an idle node of %d items with uneven lists has had %d status calls", len(s.node.items), calls)
		}
	})
}

// checkBurstIsQuick has every pod change once the weather is over. That must take no longer than
// on a node that never had it: the calls' own time through a whole window, and half as much again.
func (s *sim) checkBurstIsQuick() {
	if s.storm.weather == slowLists {
		return
	}
	const perCall = 200 * time.Millisecond
	s.runtime.statusesTake = perCall
	calls := 0
	for _, pod := range s.node.pods {
		s.restartContainer(pod)
		calls += len(pod.live())
	}
	s.request(engine.Request{Relist: true})
	const roundsForAPod = 4
	rounds := roundsForAPod + calls*3/2/s.config.Window
	s.runUntil(s.now.Add(slack + time.Duration(rounds)*perCall))
	s.tally["bursts after a storm"]++
	s.checkCacheConverged(0)
	s.runtime.statusesTake = 0
}

func (s *sim) expectRecovery(pod *pod) {
	s.after(pod.recovers.Sub(s.now)+s.config.HealthThreshold, func() {
		s.tally["partial recoveries checked"]++
		cached, err := s.cache.Get(pod.uid)
		for _, item := range pod.items {
			if shown, _ := s.find(cached, item); err != nil || shown.stage != item.stage || !shown.inspected {
				s.fail(isolation, pod.uid, "the pod has answered for the threshold, and the cache has %s %v with error %v", item.id, shown.stage, err)
			}
		}
		if state, err := s.machine.Verdict(s.now); err != nil {
			s.fail(healthRules, pod.uid, "the pod has answered for the threshold, and the node is %s: %v", state, err)
		}
	})
}

func (s *sim) expectDeadRuntimeNoticed() {
	s.after(s.config.HealthThreshold+period+slack, func() {
		if slices.ContainsFunc(s.node.pods, func(p *pod) bool { return !p.prone || !p.recovers.After(s.now) }) {
			return
		}
		s.tally["dead runtimes checked"]++
		if state, _ := s.machine.Verdict(s.now); state != pleg.HealthUnhealthy {
			s.fail(healthRules, "", "no status has answered for the threshold, and the node is %s", state)
		}
	})
}

func (s *sim) expectCulpritNamed(culprit *item) {
	s.after(sweepBound-2*time.Second-slack, func() {
		s.tally["culprits checked"]++
		problems := s.machine.Report(s.now).Problems
		if !slices.ContainsFunc(problems, func(p pleg.Problem) bool { return p.Reason == pleg.ReasonListBlocked && p.Container.ID == culprit.id }) {
			s.fail(healthRules, "", "%s blocks the list, and the problems are %v", culprit.id, problems)
		}
	})
}

// checkStormHealth follows each step. A stall ends before the threshold, and no weather but hangs is silent.
func (s *sim) checkStormHealth(state pleg.HealthState, err error) {
	// In a queue this slow, one kind of call may go unanswered for the threshold. A stock kubelet would be NotReady throughout.
	verySlow := s.storm.weather == wholeQueue && s.storm.perCall > 2*time.Second
	if state == pleg.HealthUnhealthy && s.storm.weather != hangs && !verySlow {
		s.fail(healthRules, "", "the node is unhealthy in %v: %v", s.storm.weather, err)
	}
}

// callsAllowed is for a queue: a tenth more than one for each container of the weather's
// pods, once they have restarted one, and the recheck of that exit. Two windows may go out before the list that
// makes them void.
func (s *sim) callsAllowed() int {
	needed := 0
	for _, pod := range s.node.pods {
		if pod.prone {
			needed += len(pod.items) + 2
		}
	}
	return needed*11/10 + 2*s.config.Window
}

// checkQueueDrained comes when a queue has had the time for all the calls allowed.
func (s *sim) checkQueueDrained() {
	if st := s.storm; st.weather == groupQueue || st.weather == wholeQueue {
		if st.calls > st.callsAllowed {
			s.fail(doNoHarm, "", "a queue was sent %d calls, of %d allowed", st.calls, st.callsAllowed)
		}
		s.checkCacheConverged(2 * maxPeriod)
	}
}

func (s *sim) checkNodeIsNotQuiet(item *item) {
	if s.storm != nil && !s.storm.quietFrom.IsZero() && s.now.After(s.storm.quietFrom) {
		s.fail(doNoHarm, item.pod.uid, "%s is inspected, though nothing has changed", item.id)
	}
}
