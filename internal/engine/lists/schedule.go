package lists

import (
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/times"
)

const (
	// A pod's list costs the runtime about a tenth of the node's, but only one
	// list is out at a time. Past this many pods, the node's is quicker.
	maxPodLists = 4
	// maxRemembered bounds a wanted list's askers, and its expectations.
	maxRemembered = 64

	// Lists on demand spend a budget that refills in real time: 50 of a pod or 5
	// of the node a second, after a burst of one second's worth. A slow list costs
	// timeCost times its own time instead.
	podListCost  = 20 * time.Millisecond
	nodeListCost = 200 * time.Millisecond
	burst        = time.Second
	timeCost     = 3

	// unchangedPause follows a requested list that found nothing, so that a caller
	// in a loop does not become a list in a loop.
	unchangedPause = 250 * time.Millisecond

	// A runtime may announce a change before its list shows it, as containerd does a sandbox's
	// removal. It is looked for again after 25 ms, 50 ms and so on, this many times.
	maxRelists  = 6
	firstRelist = 25 * time.Millisecond

	// A stretched period ends this fraction early, so that a dropped event is made
	// good within MaxPeriod, the list and the inspection included.
	periodLead = 40
)

// wanted is a list ahead of the period, of one pod or, if podUID is empty, of the node.
type wanted struct {
	podUID    string
	notBefore time.Time
	// askers are the pods whose callers wait for it.
	askers   []string
	expected []expectation
	// needed is false if the list can be dropped once its expectations are met.
	needed bool
}

// expectation is a container that a signal says has come or has gone.
type expectation struct {
	id   string
	gone bool
	// relists counts the times that it has been looked for again.
	relists int
}

// Request books a list for a caller. For a reader, who needs one that begins after
// newerThan, only a list of the node proves that a pod with no record is absent.
func (l *Lists) Request(podUID string, relist, readerWaits bool, newerThan time.Time) {
	want := wanted{
		podUID:    podUID,
		notBefore: times.Later(l.step.Now, l.unchangedAt[podUID].Add(unchangedPause)),
		askers:    []string{podUID},
		needed:    true,
	}
	listedAt := l.status.LastGood
	if pod := l.records.Pod(podUID); pod != nil {
		listedAt = pod.ListedAt
	} else if readerWaits {
		want.podUID = ""
	}
	if list := l.running; list != nil && (list.podUID == "" || list.podUID == want.podUID) {
		listedAt = list.start
	}
	if relist || !listedAt.After(newerThan) {
		l.book(want)
	}
}

// PodChanged ends the pause after a list that found nothing. Whoever asks now has news.
func (l *Lists) PodChanged(podUID string) { delete(l.unchangedAt, podUID) }

// Want books a list of the pod or, for an empty UID, of the node.
func (l *Lists) Want(podUID string) {
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, needed: true})
}

// Expect books lists until they show that a container has come or has gone.
func (l *Lists) Expect(podUID, id string, gone bool) {
	if gone {
		l.forgetExpectation(id)
	}
	// A list that is out may yet add a record, which the next one must remove.
	needed := gone && l.running != nil
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, expected: []expectation{{id: id, gone: gone}}, needed: needed})
}

func (l *Lists) forgetExpectation(id string) {
	same := func(e expectation) bool { return e.id == id }
	for i := range l.wanted {
		l.wanted[i].expected = slices.DeleteFunc(l.wanted[i].expected, same)
	}
	if l.running != nil {
		l.running.expected = slices.DeleteFunc(l.running.expected, same)
	}
}

func (l *Lists) book(want wanted) {
	if !l.canListAlone(want.podUID) {
		want.podUID = ""
	}
	if i := l.position(want.podUID); i >= 0 {
		l.wanted[i].merge(want)
	} else {
		l.wanted = append(l.wanted, want)
	}
}

func (l *Lists) canListAlone(podUID string) bool {
	if pod := l.records.Pod(podUID); pod != nil && !pod.Filterable() {
		return false
	}
	return l.position(podUID) >= 0 || len(l.wanted) < maxPodLists
}

func (l *Lists) position(podUID string) int {
	return slices.IndexFunc(l.wanted, func(w wanted) bool { return w.podUID == podUID })
}

func (w *wanted) merge(other wanted) {
	w.notBefore = times.Earlier(w.notBefore, other.notBefore)
	w.needed = w.needed || other.needed
	w.expected = step.KeepLast(maxRemembered, w.expected, other.expected...)
	w.askers = step.KeepLast(maxRemembered, w.askers, other.askers...)
}

func (l *Lists) unmet(e expectation) bool {
	absent := l.records.Find(e.id) == nil
	return absent != e.gone
}

// StartIfDue starts at most one list. Lists never stack, so none can overtake
// another and roll it back.
func (l *Lists) StartIfDue(period time.Duration) {
	if l.running != nil || l.status.Abandoned >= l.options.MaxCalls {
		return
	}
	l.wanted = slices.DeleteFunc(l.wanted, func(w wanted) bool { return !w.needed && !slices.ContainsFunc(w.expected, l.unmet) })
	scheduledAt := l.scheduledAt(period)
	if l.step.Reached(scheduledAt) {
		l.startNode(0)
		return
	}
	l.step.WakeAt(scheduledAt)
	// Demands do not hurry a failing runtime. Its next list covers them all.
	if l.retryAt.IsZero() {
		l.startWanted()
	}
}

// scheduledAt returns when the node is next listed unasked.
func (l *Lists) scheduledAt(period time.Duration) time.Time {
	if !l.retryAt.IsZero() {
		return l.retryAt
	}
	return l.status.LastGood.Add(max(l.status.Took+l.options.Period, period-period/periodLead))
}

// startWanted starts the node's list if that is due, and otherwise the first pod's that is.
func (l *Lists) startWanted() {
	dueAt := func(w wanted) time.Time { return times.Later(w.notBefore, l.spentUntil.Add(-burst)) }
	isDue := func(w wanted) bool { return l.step.Reached(dueAt(w)) }
	if node := l.position(""); node >= 0 && isDue(l.wanted[node]) {
		l.startNode(nodeListCost)
		return
	}
	if pod := slices.IndexFunc(l.wanted, isDue); pod >= 0 {
		l.start(l.wanted[pod], podListCost)
		l.wanted = slices.Delete(l.wanted, pod, pod+1)
		return
	}
	for _, want := range l.wanted {
		l.step.WakeAt(dueAt(want))
	}
}

func (l *Lists) startNode(cost time.Duration) {
	var node wanted
	for _, want := range l.wanted {
		node.merge(want)
	}
	l.start(node, cost)
	l.wanted = nil
	l.retryAt = time.Time{}
}

// spend charges the budget for a list on demand that has ended.
func (l *Lists) spend(ended *list) {
	if ended.cost == 0 {
		return
	}
	now := l.step.Now
	cost := max(ended.cost, timeCost*now.Sub(ended.start))
	// The wait is capped at one period, so that a slow list cannot delay requests past the next periodic one.
	l.spentUntil = times.Earlier(times.Later(l.spentUntil, ended.start).Add(cost), now.Add(burst+l.options.Period))
}

// followUp runs after a good list. It paces the callers for whom the list found
// nothing, and books lists for what it should have shown and did not.
func (l *Lists) followUp(ended *list, changes *records.Changes) {
	now := l.step.Now
	maps.DeleteFunc(l.unchangedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= unchangedPause })
	for _, uid := range ended.askers {
		if !slices.ContainsFunc(changes.Changed, func(c *records.Container) bool { return c.Pod.Ref.UID == uid }) {
			l.unchangedAt[uid] = now
		}
	}
	podNotFound := len(changes.Pods) == 0 && len(ended.askers) > 0
	if ended.podUID != "" && (!changes.Complete || podNotFound) {
		l.book(wanted{notBefore: now, askers: ended.askers, needed: true})
	}
	for _, e := range ended.expected {
		if l.unmet(e) && e.relists < maxRelists {
			l.lookAgain(e, ended)
		}
	}
}

func (l *Lists) lookAgain(e expectation, ended *list) {
	want := wanted{notBefore: l.step.Now.Add(firstRelist << e.relists)}
	switch {
	case e.gone:
		want.podUID = l.records.Find(e.id).Pod.Ref.UID
	case ended.podUID != "":
		// The pod's filter may have hidden it.
		want.notBefore = l.step.Now
	}
	e.relists++
	want.expected = []expectation{e}
	l.book(want)
}
