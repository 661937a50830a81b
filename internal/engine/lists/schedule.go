package lists

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
)

const (
	// A pod's list costs the runtime about a tenth of the node's, but only one
	// list is out at a time. Past this many pods, the node's is quicker.
	maxPodLists = 4
	// maxExpected is how many unknown containers one pod's list is checked for.
	maxExpected = 64

	// Lists on demand spend a budget that refills in real time: 50 of a pod or 5
	// of the node a second, after a burst of one second's worth. A slow list costs
	// a multiple of its time instead.
	timeCost     = 3
	podListCost  = 20 * time.Millisecond
	nodeListCost = 200 * time.Millisecond
	burst        = time.Second

	// unchangedPause follows a requested list that found nothing, so that a caller
	// in a loop does not become a list in a loop.
	unchangedPause = 250 * time.Millisecond

	// containerd announces a sandbox's removal before its list shows it. The pod is
	// listed again after 25 ms, 50 ms and so on, this many times.
	removalChecks     = 6
	firstRemovalCheck = 25 * time.Millisecond

	// A stretched period ends this fraction early, so that a dropped event is made
	// good within MaxPeriod, the list and the inspection included.
	periodLead = 40
)

// schedule is the lists that are wanted ahead of the period.
type schedule struct {
	pods []wanted
	// node has a zero notBefore while it is not wanted.
	node     wanted
	removals []removal
	// spentUntil is when the budget will be whole again.
	spentUntil time.Time
	// unchangedAt holds, by pod UID, when a caller's list last found nothing.
	unchangedAt map[string]time.Time
}

// wanted is a list of one pod or, if podUID is empty, of the node.
type wanted struct {
	podUID    string
	notBefore time.Time
	// askers are the pods whose callers wait for it.
	askers []string
	// expected are the unknown containers that signals place in the pod. Unless the
	// list is needed for more than those, it is dropped once they are known.
	expected []string
	needed   bool
}

// removal is a container that a signal says has gone.
type removal struct {
	container *records.Container
	checks    int
}

// Request books a list for a caller. With mayBeAbsent, a pod that has no record
// takes a list of the node, as no other can prove that it is absent.
func (l *Lists) Request(podUID string, mayBeAbsent bool) {
	notBefore := step.Later(l.step.Now, l.schedule.unchangedAt[podUID].Add(unchangedPause))
	want := wanted{podUID: podUID, notBefore: notBefore, askers: []string{podUID}, needed: true}
	if mayBeAbsent && l.records.Pod(podUID) == nil {
		want.podUID = ""
	}
	l.book(want)
}

// CoveredSince reports whether a list of the pod, done or still out, began after t.
func (l *Lists) CoveredSince(podUID string, t time.Time) bool {
	pod := l.records.Pod(podUID)
	if list := l.running; list != nil && list.start.After(t) && (list.podUID == "" || pod != nil && list.podUID == podUID) {
		return true
	}
	if pod != nil {
		return pod.ListedAt.After(t)
	}
	return l.status.LastGood.After(t)
}

// Want books a list of the pod or, for an empty UID, of the node.
func (l *Lists) Want(podUID string) {
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, needed: true})
}

// ExpectContainer books a list that should show a container that has no record.
func (l *Lists) ExpectContainer(podUID, id string) {
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, expected: []string{id}})
}

// ExpectRemoval books lists until the container has gone.
func (l *Lists) ExpectRemoval(container *records.Container) {
	s := &l.schedule
	s.removals = slices.DeleteFunc(s.removals, func(r removal) bool { return r.container == container })
	s.removals = append(s.removals, removal{container: container})
	l.Want(container.Pod.Ref.UID)
}

func (l *Lists) book(want wanted) {
	s, pod := &l.schedule, l.records.Pod(want.podUID)
	i := slices.IndexFunc(s.pods, func(w wanted) bool { return w.podUID == want.podUID })
	switch {
	case want.podUID == "", pod != nil && !pod.Filterable(),
		i < 0 && len(s.pods) == maxPodLists, i >= 0 && len(s.pods[i].expected) >= maxExpected:
		want.expected = nil
		s.node.merge(want)
	case i < 0:
		s.pods = append(s.pods, want)
	default:
		s.pods[i].merge(want)
	}
}

func (w *wanted) merge(other wanted) {
	w.notBefore, w.needed = step.Earlier(w.notBefore, other.notBefore), w.needed || other.needed
	w.expected = append(w.expected, other.expected...)
	for _, uid := range other.askers {
		if len(w.askers) < 2*maxPodLists && !slices.Contains(w.askers, uid) {
			w.askers = append(w.askers, uid)
		}
	}
}

// StartIfDue starts at most one list. Lists never stack, so none can overtake
// another and roll it back.
func (l *Lists) StartIfDue(period time.Duration) {
	s := &l.schedule
	if l.running != nil || l.status.Abandoned >= maxAbandoned {
		return
	}
	if !l.retryAt.IsZero() {
		// Demands do not hurry a failing runtime. Its next list covers them all.
		if l.step.Due(l.retryAt) {
			l.startNode(0)
		}
		return
	}

	s.pods = slices.DeleteFunc(s.pods, func(w wanted) bool { return !w.needed && l.knowsAll(w.expected) })
	affordable := func(w wanted) bool { return l.step.Due(step.Later(w.notBefore, s.spentUntil.Add(-burst))) }
	if l.step.Due(step.Later(l.status.LastGood.Add(l.status.Took+l.options.Period), l.status.LastGood.Add(period-period/periodLead))) {
		l.startNode(0)
	} else if !s.node.notBefore.IsZero() && affordable(s.node) {
		l.startNode(nodeListCost)
	} else if i := slices.IndexFunc(s.pods, affordable); i >= 0 {
		l.start(s.pods[i], podListCost)
		s.pods = slices.Delete(s.pods, i, i+1)
	}
}

func (l *Lists) startNode(cost time.Duration) {
	s := &l.schedule
	for _, want := range s.pods {
		s.node.merge(wanted{askers: want.askers})
	}
	l.start(s.node, cost)
	s.pods, s.node, l.retryAt = nil, wanted{}, time.Time{}
}

// charge takes a finished list out of the budget. The wait is capped at one
// period, so that a slow list cannot delay requests past the next periodic one.
func (l *Lists) charge(list *list) {
	if s, now := &l.schedule, l.step.Now; list.cost > 0 {
		spent := step.Later(s.spentUntil, list.start).Add(max(list.cost, timeCost*now.Sub(list.start)))
		s.spentUntil = step.Earlier(spent, now.Add(burst+l.options.Period))
	}
}

// followUp runs after a good list. It paces the callers for whom the list found
// nothing, and books lists for what it should have shown and did not.
func (l *Lists) followUp(list *list, changes *records.Changes) {
	s, now := &l.schedule, l.step.Now
	for uid, at := range s.unchangedAt {
		if now.Sub(at) >= unchangedPause {
			delete(s.unchangedAt, uid)
		}
	}
	for _, uid := range list.askers {
		pod := l.records.Pod(uid)
		if len(changes.Pods) == 0 && list.podUID != "" {
			l.book(wanted{notBefore: now, askers: []string{uid}})
		}
		if pod == nil || !changes.Differs(pod) {
			s.unchangedAt[uid] = now
		}
	}
	if !changes.Complete || !l.knowsAll(list.expected) {
		l.Want("")
	}

	s.removals = slices.DeleteFunc(s.removals, func(r removal) bool {
		return r.container.State == fanout.Absent || r.checks == removalChecks
	})
	for i, r := range s.removals {
		if uid := r.container.Pod.Ref.UID; list.podUID == "" || list.podUID == uid {
			l.book(wanted{podUID: uid, notBefore: now.Add(firstRemovalCheck << r.checks), needed: true})
			s.removals[i].checks++
		}
	}
}

func (l *Lists) knowsAll(ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return l.records.Find(id) == nil })
}
