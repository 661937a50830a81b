package engine

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

func (m *Machine) takeAnswers(answers []Answer) {
	for i := range answers {
		m.takeAnswer(&answers[i])
	}
	if len(answers) > 0 && len(m.calls) == 0 && m.backlog.len() == 0 && len(m.troubles.parts) == 0 {
		m.window.sawIdle()
	}
}

func (m *Machine) takeAnswer(answer *Answer) {
	index, found := slices.BinarySearchFunc(m.calls, answer.ID, func(c *call, id CallID) int { return cmp.Compare(c.id, id) })
	if !found {
		return
	}
	call := m.calls[index]
	m.calls = slices.Delete(m.calls, index, index+1)
	part := call.part
	if call.cancelled {
		// A newer call may have answered, so this one's answer could roll it back.
		part.abandoned--
		return
	}
	part.call = nil

	notFound := status.Code(answer.Err) == codes.NotFound && !answer.HookFailed
	failed := answer.Err != nil && !notFound
	// The hook runs only on a status that the runtime did give.
	if !part.ref.Sandbox && (!failed || answer.HookFailed) {
		m.troubles.lastContainerAnswer = m.now
	}
	if failed {
		m.recordCall(call, answer.Err)
		m.callFailed(call, answer.Err)
		return
	}
	m.recordCall(call, nil)
	m.window.sawAnswer(m.now, call)
	if !call.stuck {
		m.probe.sawSound(part)
	}
	m.endTrouble(part)
	if notFound {
		m.keepNotFound(part)
	} else {
		m.keepStatus(part, answer)
	}
	m.creditAnswer(call)
	m.markUnpublished(part.pod)
}

// keepNotFound leaves the part out of the pod's status. Only a list removes it.
func (m *Machine) keepNotFound(part *part) {
	if !part.notFound {
		part.notFound = true
		m.relistPod(part.pod)
	}
}

func (m *Machine) keepStatus(part *part, answer *Answer) {
	pod := part.pod
	before := part.state
	// Readers have gone without a part that was not found, or without a detail.
	if part.notFound || fillsInLateDetail(part, answer) {
		pod.wake = true
	}
	part.notFound = false

	if part.ref.Sandbox {
		part.sandboxStatus, part.state = answer.Sandbox, reply.SandboxState(answer.Sandbox.GetState())
		if ips := reply.SandboxIPs(answer.Sandbox); len(ips) > 0 && part == pod.firstSandbox() {
			pod.lastIPs = ips
		}
	} else {
		part.containerStatus, part.state = answer.Container, reply.ContainerState(answer.Container.GetState())
		part.hookResult = answer.HookResult
	}
	if part.state != before {
		part.looks = 0
		if before == fanout.Absent && exitedLongAgo(answer.Container, m.now) {
			part.looks = looksWorthTaking(part)
		}
		pod.noticedAt = earlier(pod.noticedAt, earlier(part.noticedAt, part.lastCall.start))
	}
}

// creditAnswer settles what the part owed when the call was sent. What came to
// be wanted after that needs the call repeated.
func (m *Machine) creditAnswer(call *call) {
	part := call.part
	if call.id >= part.requiredFrom {
		part.requiredFrom = 0
		part.unconfirmed = part.unconfirmed && part.notFound
	} else {
		part.freshAsOf = call.listedAt
	}
	if call.id >= part.wantedFrom {
		part.wantedFrom, part.noticedAt = 0, time.Time{}
		m.planNextLook(part)
	} else {
		m.enqueue(part, m.critical(part.pod))
	}
	part.updateAwaited()
}

func (m *Machine) callFailed(call *call, err error) {
	part := call.part
	if part.mayFail && part.trouble == nil {
		part.wantedFrom = 0
		part.updateAwaited()
		m.planNextLook(part)
		return
	}
	m.setTrouble(call, pleg.ReasonStatusFailing, err)
	m.retryLater(part)
}

// expireCalls applies the two deadlines. Cancelling does not free a handler that
// waits on a lock, and a retry would only join it there, so the first deadline
// just lets the pod go on.
func (m *Machine) expireCalls() {
	for _, call := range m.calls {
		if call.cancelled {
			continue
		}
		if !call.stuck && m.due(call.sentAt.Add(m.config.InspectTimeout)) {
			call.stuck = true
			m.history.timeouts++
			m.setTrouble(call, pleg.ReasonStatusStuck, &stuckError{})
			notify(m.out.Observer.InspectTimedOut, call.timing(m.now, call.part.trouble.err))
		}
		if call.stuck && m.due(call.sentAt.Add(m.config.CallTimeout)) {
			err := &stuckError{cancelledAfter: m.config.CallTimeout}
			m.cancel(call)
			m.window.sawCancel(call)
			m.recordCall(call, err)
			m.setTrouble(call, pleg.ReasonStatusStuck, err)
			call.part.backoff = 0
			m.retryLater(call.part)
		}
	}
}

func (m *Machine) recordCall(call *call, err error) {
	timing := call.timing(m.now, err)
	last := &call.part.lastCall
	last.start, last.took, last.err = timing.Start, timing.Duration, err
	m.history.inspections.add(timing)
	notify(m.out.Observer.InspectDone, timing)
}
