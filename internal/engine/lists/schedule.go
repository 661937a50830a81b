package lists

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
)

const (
	// A pod's list costs the runtime about a tenth of the node's, but only one
	// list is out at a time. Past this many pods, the node's is quicker.
	maxPodLists = 4
	// maxRemembered bounds a wanted list's askers, and its expectations.
	maxRemembered = 64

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

// wanted is a list ahead of the period, of one pod or, if podUID is empty, of the node.
type wanted struct {
	podUID    string
	notBefore time.Time
	// askers are the pods whose callers wait for it.
	askers []string
	// A list that is not needed for more than its expectations is dropped once they are met.
	expected []expectation
	needed   bool
}

// expectation is a container that a signal says has come or has gone.
type expectation struct {
	id     string
	gone   bool
	checks int
}

// Request books a list for a caller. For a reader, who needs one that begins after
// newerThan, only a list of the node proves that a pod with no record is absent.
func (l *Lists) Request(podUID string, relist, readerWaits bool, newerThan time.Time) {
	want := wanted{podUID: podUID, notBefore: step.Later(l.step.Now, l.unchangedAt[podUID].Add(unchangedPause)), askers: []string{podUID}, needed: true}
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

// Want books a list of the pod or, for an empty UID, of the node.
func (l *Lists) Want(podUID string) {
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, needed: true})
}

// Expect books lists until they show that a container has come or has gone.
func (l *Lists) Expect(podUID, id string, gone bool) {
	// A list that is out may yet add a record, which the next one must remove.
	l.book(wanted{podUID: podUID, notBefore: l.step.Now, expected: []expectation{{id: id, gone: gone}}, needed: gone && l.running != nil})
}

func (l *Lists) book(want wanted) {
	i := slices.IndexFunc(l.wanted, func(w wanted) bool { return w.podUID == want.podUID })
	switch pod := l.records.Pod(want.podUID); {
	case want.podUID != "" && (pod != nil && !pod.Filterable() || i < 0 && len(l.wanted) >= maxPodLists):
		want.podUID = ""
		l.book(want)
	case i < 0:
		l.wanted = append(l.wanted, want)
	default:
		l.wanted[i].merge(want)
	}
}

func (w *wanted) merge(other wanted) {
	w.notBefore, w.needed = step.Earlier(w.notBefore, other.notBefore), w.needed || other.needed
	w.expected, w.askers = step.KeepLast(maxRemembered, w.expected, other.expected...), step.KeepLast(maxRemembered, w.askers, other.askers...)
}

func (l *Lists) unmet(e expectation) bool { return (l.records.Find(e.id) == nil) != e.gone }

// StartIfDue starts at most one list. Lists never stack, so none can overtake
// another and roll it back.
func (l *Lists) StartIfDue(period time.Duration) {
	if l.running != nil || l.status.Abandoned >= maxAbandoned {
		return
	}
	l.wanted = slices.DeleteFunc(l.wanted, func(w wanted) bool { return !w.needed && !slices.ContainsFunc(w.expected, l.unmet) })
	affordable := func(w wanted) bool { return l.step.Due(step.Later(w.notBefore, l.spentUntil.Add(-burst))) }
	periodic := l.status.LastGood.Add(max(l.status.Took+l.options.Period, period-period/periodLead))
	switch i := slices.IndexFunc(l.wanted, affordable); {
	case l.step.Due(cmp.Or(l.retryAt, periodic)):
		l.startNode(0)
	case i < 0 || !l.retryAt.IsZero():
		// Demands do not hurry a failing runtime. Its next list covers them all.
	case slices.ContainsFunc(l.wanted, func(w wanted) bool { return w.podUID == "" && affordable(w) }):
		l.startNode(nodeListCost)
	default:
		l.start(l.wanted[i], podListCost)
		l.wanted = slices.Delete(l.wanted, i, i+1)
	}
}

func (l *Lists) startNode(cost time.Duration) {
	var node wanted
	for _, want := range l.wanted {
		node.merge(want)
	}
	l.start(node, cost)
	l.wanted, l.retryAt = nil, time.Time{}
}

// followUp runs after a good list. It paces the callers for whom the list found
// nothing, and books lists for what it should have shown and did not.
func (l *Lists) followUp(list *list, changes *records.Changes) {
	now := l.step.Now
	maps.DeleteFunc(l.unchangedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= unchangedPause })
	for _, uid := range list.askers {
		if !slices.ContainsFunc(changes.Changed, func(c *records.Container) bool { return c.Pod.Ref.UID == uid }) {
			l.unchangedAt[uid] = now
		}
	}
	hidden := !changes.Complete || len(changes.Pods) == 0 && len(list.askers) > 0
	for _, e := range list.expected {
		if record := l.records.Find(e.id); record != nil && e.gone && e.checks < removalChecks {
			again := expectation{id: e.id, gone: true, checks: e.checks + 1}
			l.book(wanted{podUID: record.Pod.Ref.UID, notBefore: now.Add(firstRemovalCheck << e.checks), expected: []expectation{again}})
		}
		hidden = hidden || !e.gone && l.unmet(e)
	}
	if hidden && list.podUID != "" {
		l.book(wanted{notBefore: now, askers: list.askers, needed: true})
	}
}
