package engine

import (
	"fmt"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// call is a status call in flight.
type call struct {
	id     CallID
	part   *part
	sentAt time.Time
	// listedAt is the start of the pod's latest list when the call was sent.
	listedAt time.Time
	// retry is set if the part's last call was stuck.
	retry bool
	probe bool
	stuck bool
	// cancelled calls still count against the cap until they return.
	cancelled bool
}

func (c *call) timing(now time.Time, err error) pleg.InspectTiming {
	return pleg.InspectTiming{
		Pod: c.part.pod.ref, Container: c.part.ref, Call: c.part.statusCall(),
		Start: c.sentAt, Duration: now.Sub(c.sentAt), Err: err,
	}
}

// inspectPod wants a new answer from each of the pod's parts.
func (m *Machine) inspectPod(pod *pod) {
	urgent := m.critical(pod)
	for _, part := range pod.parts {
		m.inspect(part, urgent)
	}
}

// inspect wants an answer to a call sent from now on. If one is out already, it
// is repeated when it answers. A part in trouble keeps to its back-off.
func (m *Machine) inspect(part *part, urgent bool) {
	part.wantedFrom, part.mayFail = m.nextID, false
	part.updateAwaited()
	if part.trouble == nil {
		part.retryAt = time.Time{}
	}
	if part.retryAt.IsZero() {
		m.enqueue(part, urgent)
	}
}

func (m *Machine) enqueue(part *part, urgent bool) {
	if part.queued == nil && part.call == nil {
		m.backlog.add(part, urgent, m.now)
	}
}

// withdraw ends all work on a part that has gone.
func (m *Machine) withdraw(part *part) {
	m.backlog.remove(part)
	if part.call != nil {
		m.cancel(part.call)
	}
	m.endTrouble(part)
	part.updateAwaited()
}

func (m *Machine) cancel(call *call) {
	call.cancelled = true
	call.part.call = nil
	call.part.abandoned++
	m.out.Calls.Cancel(call.id)
}

func (m *Machine) critical(pod *pod) (critical bool) {
	if pod.static() {
		return true
	}
	if m.config.Critical == nil {
		return false
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.logger.Error(fmt.Errorf("%v", cause), "The Critical option panicked", "pod", podLogRef(pod.ref), "podUID", pod.ref.UID)
		}
	}()
	return m.config.Critical(pod.published)
}

// dispatch sends as many of the waiting calls as the bounds allow.
func (m *Machine) dispatch() {
	if m.backlog.len() == 0 && m.backlog.retries.Len() == 0 {
		return
	}
	// Room opens when a saturation lapses.
	m.wakeAt(m.window.saturatedUntil())
	room, roomForRetries := m.window.room(m.now, m.calls)

	for ; m.backlog.len() > 0 && room > 0 && len(m.calls) < m.config.MaxCalls; room-- {
		m.send(m.backlog.take())
	}
	// Retries leave half of the cap to the parts that may well answer.
	for m.backlog.retries.Len() > 0 && roomForRetries > 0 && len(m.calls) < max(1, m.config.MaxCalls/2) {
		part := m.backlog.takeFrom(&m.backlog.retries)
		// A Runtime that ignores cancellation leaks a call with each retry.
		if part.abandoned > 0 && len(m.calls) >= m.config.MaxCalls/4 {
			m.retryLater(part)
			continue
		}
		m.send(part)
		roomForRetries--
	}
}

func (m *Machine) send(part *part) {
	part.call = &call{id: m.newCallID(), part: part, sentAt: m.now, listedAt: part.pod.listedAt, retry: part.hangs()}
	m.window.lastActivity = m.now
	m.calls = append(m.calls, part.call)
	m.out.Calls.StartInspection(part.call.id, part.pod.ref, part.ref)
	m.wakeAt(m.now.Add(m.config.InspectTimeout))
}
