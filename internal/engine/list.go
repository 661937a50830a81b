package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// listBlockedAfter is how long one call of a list may take before it is a problem.
	listBlockedAfter = 3 * time.Second
	// maxAbandonedLists bounds the lists left inside a Runtime that ignores its context.
	maxAbandonedLists = 64
)

// lists is the list that is out and what came of the earlier ones.
type lists struct {
	running   *runningList
	abandoned int
	// lastGood is the start of the last good list of the node, and lastEnd its end.
	lastGood, lastEnd time.Time
	// took is how long the last two good lists took.
	took    [2]time.Duration
	census  pleg.Census
	trouble *listTrouble
	// unchanged is reused from list to list, so that a quiet node allocates nothing.
	unchanged []string
}

type runningList struct {
	id CallID
	// podUID is empty for the node.
	podUID    string
	askers    []string
	hintedIDs []string
	// cost is the least that the list takes from the budget, and zero for a periodic one.
	cost time.Duration

	start     time.Time
	call      pleg.Call
	callStart time.Time
	// alone is set if no status call was out when the list began.
	alone   bool
	blocked bool
	// regroups is set if the result has a known item under another pod.
	regroups bool
}

// listTrouble lasts from a list that hangs or fails to the next good one.
type listTrouble struct {
	reason  pleg.Reason
	since   time.Time
	call    pleg.Call
	err     error
	retryAt time.Time
	backoff time.Duration
	// sweepable is set when only the container list hangs.
	sweepable bool
}

// blockedAfter does not take a list that is always slow for one that hangs.
func (l *lists) blockedAfter() time.Duration {
	return max(listBlockedAfter, 2*min(l.took[0], l.took[1]))
}

func (l *runningList) sandboxesTook() time.Duration {
	return l.callStart.Sub(l.start)
}

func (m *Machine) startList(list *runningList) {
	list.id = m.newCallID()
	// The call leaves after this moment, so the stamp can only understate freshness.
	list.start, list.callStart = m.now, m.now
	list.call = pleg.CallListPodSandbox
	list.alone = len(m.calls) == 0
	m.lists.running = list
	m.out.Calls.StartList(list.id, list.podUID)
	m.wakeAt(m.now.Add(min(listBlockedAfter, m.config.CallTimeout)))
}

func (m *Machine) takeSandboxesListed(id CallID) {
	if list := m.lists.running; list != nil && list.id == id {
		list.call, list.callStart, list.blocked = pleg.CallListContainers, m.now, false
	}
}

func (m *Machine) takeList(result *ListResult) {
	list := m.lists.running
	if list == nil || list.id != result.ID {
		m.lists.abandoned--
		return
	}
	m.lists.running = nil
	m.charge(list)
	if result.Err != nil {
		m.listFailed(list, result.Err)
		return
	}

	if list.alone {
		m.window.sawLoneList(m.now, list.sandboxesTook())
	}
	if m.showsWholePods(list, result) {
		m.applyList(list, result)
	} else {
		m.relistNode()
	}
	m.recordList(list, nil)
	if list.podUID == "" {
		m.lists.lastGood, m.lists.lastEnd = list.start, m.now
		m.stretchPeriod(list)
	}
	m.lists.took = [2]time.Duration{m.lists.took[1], m.now.Sub(list.start)}
	if trouble := m.lists.trouble; trouble != nil && trouble.reason == pleg.ReasonListFailing {
		// The runtime is back, so whatever backs off from it need not wait.
		m.retryTroubledParts()
		m.stream.reopenAt = m.now
	}
	m.lists.trouble = nil
}

func (m *Machine) listFailed(list *runningList, err error) {
	reason := pleg.ReasonListFailing
	if errors.Is(err, pleg.ErrTooLarge) {
		reason = pleg.ReasonListTooLarge
	}
	trouble := m.troubleList(list, reason, err)
	// A runtime that is down costs nothing to ask, and must be found again within
	// a period. Building an oversized reply costs it dearly.
	if reason == pleg.ReasonListTooLarge {
		trouble.backoff = m.nextBackoff(trouble.backoff)
	}
	trouble.retryAt = m.now.Add(max(m.config.Period, trouble.backoff))
	m.recordList(list, trouble.err)
}

// expireList marks the list that is out as blocked, and in the end cancels it.
func (m *Machine) expireList() {
	list := m.lists.running
	if list == nil {
		return
	}
	if m.due(list.callStart.Add(m.config.CallTimeout)) {
		m.out.Calls.Cancel(list.id)
		m.lists.running = nil
		m.lists.abandoned++
		trouble := m.troubleList(list, pleg.ReasonListBlocked, &stuckError{cancelledAfter: m.config.CallTimeout})
		trouble.retryAt = m.now.Add(m.config.Period)
		m.recordList(list, trouble.err)
		return
	}
	if !list.blocked && m.due(list.callStart.Add(m.lists.blockedAfter())) {
		list.blocked = true
		m.troubleList(list, pleg.ReasonListBlocked, &stuckError{})
	}
}

func (m *Machine) troubleList(list *runningList, reason pleg.Reason, err error) *listTrouble {
	trouble := m.lists.trouble
	if trouble == nil || trouble.reason != reason {
		trouble = &listTrouble{reason: reason, since: list.callStart}
		m.lists.trouble = trouble
	}
	trouble.call, trouble.err = list.call, fmt.Errorf("%s: %w", list.call, err)
	trouble.sweepable = reason == pleg.ReasonListBlocked &&
		list.call == pleg.CallListContainers && list.sandboxesTook() <= quickSandboxList
	m.resetPeriod()
	return trouble
}

func (m *Machine) recordList(list *runningList, err error) {
	timing := pleg.ListTiming{PodUID: list.podUID, Start: list.start, Duration: m.now.Sub(list.start), Err: err}
	if list.podUID == "" {
		if !m.lists.lastGood.IsZero() {
			timing.Interval = list.start.Sub(m.lists.lastGood)
		}
		if err == nil {
			timing.Census = m.lists.census
		}
		m.history.lists.add(timing)
	}
	if logger := m.logger.V(5); logger.Enabled() {
		logger.Info("Listed", "podUID", list.podUID, "duration", timing.Duration, "err", err)
	}
	notify(m.out.Observer.ListDone, timing)
}
