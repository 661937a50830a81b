package engine

import (
	"slices"
	"time"
)

const (
	// A pod's list costs the runtime about a tenth of the node's, but only one
	// list is out at a time. Past this many pods, the node's is quicker.
	maxPodLists = 4

	// Lists on demand spend a budget that refills in real time: 50 of a pod or 5
	// of the node a second, after a burst of one second's worth. A slow list costs
	// a multiple of its time instead.
	listTimeCost = 3
	podListCost  = 20 * time.Millisecond
	nodeListCost = 200 * time.Millisecond
	listBurst    = time.Second

	// fruitlessPause follows a requested list that found nothing, so that a caller
	// in a loop does not become a list in a loop.
	fruitlessPause = 250 * time.Millisecond
)

// schedule is the lists that are wanted ahead of the period.
type schedule struct {
	pods []wantedList
	// node is when the node's list is wanted, or zero.
	node time.Time
	// askers are the pods whose callers wait for the node's list.
	askers []string
	// spentUntil is when the budget will be whole again.
	spentUntil time.Time
	// fruitless holds, by pod UID, when a caller's list last found nothing.
	fruitless map[string]time.Time
	// reinspectNew holds the reinspections asked for pods that have no record.
	reinspectNew map[string]struct{}
}

// wantedList is one pod's wanted list.
type wantedList struct {
	podUID    string
	notBefore time.Time
	// asked is set if a caller wants it, and needed if anything but hintedIDs does.
	asked, needed bool
	// hintedIDs are the unknown containers that the stream says are in the pod.
	hintedIDs []string
}

func (m *Machine) takeRequest(request Request) {
	uid := request.PodUID
	pod := m.records.pods[uid]
	if pod != nil {
		m.hurryRetries(pod)
	}
	switch {
	case request.Reinspect && pod != nil:
		pod.reinspect = true
	case request.Reinspect:
		m.schedule.rememberReinspection(uid)
	case !request.Relist && m.listedSince(uid, request.NewerThan):
		return
	}

	notBefore := later(m.now, m.schedule.fruitless[uid].Add(fruitlessPause))
	// Only the node's list can vouch that a pod is absent.
	if pod == nil && request.ReaderWaits || !m.wantPodList(wantedList{podUID: uid, notBefore: notBefore, asked: true, needed: true}) {
		m.schedule.askNode(uid, notBefore)
	}
}

// listedSince reports whether a list that covers the pod, done or still out,
// began after t.
func (m *Machine) listedSince(podUID string, t time.Time) bool {
	pod := m.records.pods[podUID]
	if running := m.lists.running; running != nil && running.start.After(t) &&
		(running.podUID == "" || pod != nil && running.podUID == podUID) {
		return true
	}
	if pod != nil {
		return pod.listedAt.After(t)
	}
	return m.lists.lastGood.After(t)
}

// relistPod is the engine's own wish for a list of a known pod.
func (m *Machine) relistPod(pod *pod) {
	if !m.wantPodList(wantedList{podUID: pod.ref.UID, notBefore: m.now, needed: true}) {
		m.relistNode()
	}
}

func (m *Machine) relistNode() {
	m.schedule.node = earlier(m.schedule.node, m.now)
}

// wantPodList books a pod's list, and returns false if it has to be the node's.
func (m *Machine) wantPodList(wanted wantedList) bool {
	if pod := m.records.pods[wanted.podUID]; wanted.podUID == "" || pod != nil && !pod.filterable() {
		return false
	}
	s := &m.schedule
	for i := range s.pods {
		if booked := &s.pods[i]; booked.podUID == wanted.podUID {
			if len(booked.hintedIDs) >= maxHintedIDs {
				return false
			}
			booked.notBefore = earlier(booked.notBefore, wanted.notBefore)
			booked.asked = booked.asked || wanted.asked
			booked.needed = booked.needed || wanted.needed
			booked.hintedIDs = append(booked.hintedIDs, wanted.hintedIDs...)
			return true
		}
	}
	if len(s.pods) == maxPodLists {
		return false
	}
	s.pods = append(s.pods, wanted)
	return true
}

func (s *schedule) askNode(podUID string, notBefore time.Time) {
	s.node = earlier(s.node, notBefore)
	if len(s.askers) < maxPodLists && !slices.Contains(s.askers, podUID) {
		s.askers = append(s.askers, podUID)
	}
}

func (s *schedule) rememberReinspection(podUID string) {
	if s.reinspectNew == nil {
		s.reinspectNew = map[string]struct{}{}
	}
	s.reinspectNew[podUID] = struct{}{}
}

// listIfDue starts at most one list. Lists never stack, so none can overtake
// another and roll it back.
func (m *Machine) listIfDue() {
	if m.lists.running != nil || m.lists.abandoned >= maxAbandonedLists {
		return
	}
	if m.due(m.nextPeriodicList()) {
		m.startNodeList(0)
		return
	}
	// Demands do not hurry a failing runtime. Its next list covers them all.
	if m.lists.trouble != nil {
		return
	}

	s := &m.schedule
	s.pods = slices.DeleteFunc(s.pods, func(w wantedList) bool { return !w.needed && m.knowsAll(w.hintedIDs) })
	affordable := s.spentUntil.Add(-listBurst)
	if !s.node.IsZero() && m.due(later(s.node, affordable)) {
		m.startNodeList(nodeListCost)
		return
	}
	for i, wanted := range s.pods {
		if m.due(later(wanted.notBefore, affordable)) {
			s.pods = slices.Delete(s.pods, i, i+1)
			m.startPodList(wanted)
			return
		}
	}
}

func (m *Machine) startNodeList(cost time.Duration) {
	s := &m.schedule
	askers := s.askers
	for _, wanted := range s.pods {
		if wanted.asked {
			askers = append(askers, wanted.podUID)
		}
	}
	s.pods, s.node, s.askers = nil, time.Time{}, nil
	m.startList(&runningList{askers: askers, cost: cost})
}

func (m *Machine) startPodList(wanted wantedList) {
	list := &runningList{podUID: wanted.podUID, hintedIDs: wanted.hintedIDs, cost: podListCost}
	if wanted.asked {
		list.askers = []string{wanted.podUID}
	}
	m.startList(list)
}

// charge takes a finished list out of the budget. No debt outlasts a period.
func (m *Machine) charge(list *runningList) {
	if list.cost == 0 {
		return
	}
	s := &m.schedule
	spent := later(s.spentUntil, list.start).Add(max(list.cost, listTimeCost*m.now.Sub(list.start)))
	s.spentUntil = earlier(spent, m.now.Add(listBurst+m.config.Period))
}

// followUp runs after a good list. It paces the callers for whom the list found
// nothing, and lists the node for what a filter may have hidden.
func (m *Machine) followUp(list *runningList) {
	s := &m.schedule
	for uid, at := range s.fruitless {
		if m.now.Sub(at) >= fruitlessPause {
			delete(s.fruitless, uid)
		}
	}
	for _, uid := range list.askers {
		pod := m.records.pods[uid]
		if pod == nil && list.podUID != "" {
			s.askNode(uid, m.now)
		}
		if pod == nil || !pod.differs {
			s.fruitless[uid] = m.now
		}
	}
	if !m.knowsAll(list.hintedIDs) {
		m.relistNode()
	}
}

func (m *Machine) knowsAll(ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return m.records.find(id) == nil })
}
