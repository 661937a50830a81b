package inspections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// notFoundGrace is how long a list may lag behind the removal of an exited container.
const notFoundGrace = 5 * time.Second

// Answer is the end of a status call: a status, or an error.
type Answer struct {
	ID step.CallID
	reply.Status
	HookResult any
	Err        error
	// HookFailed is set if Err is the status hook's, so that its code says nothing
	// of the container.
	HookFailed bool
}

// call is a status call that waits or is out. A cancelled one is out until it returns.
type call = limiter.Ticket[request]

type request struct {
	container *container
	id        step.CallID
	// listedAt is the start of the pod's latest list when the call was sent.
	listedAt time.Time
}

// Dispatch sends as many of the waiting calls as the limiter allows.
func (i *Inspections) Dispatch() {
	for ticket := i.limiter.Next(); ticket != nil; ticket = i.limiter.Next() {
		// A Runtime that ignores cancellation leaks a call with each retry.
		if c := ticket.Value.container; c.failure != nil && i.limiter.Status().Abandoned >= i.options.MaxCalls/4 && i.hasAbandonedCall(c) {
			i.becomeIdle(c)
			i.backOff(c)
		} else {
			i.becomeAsked(c)
		}
	}
}

func (i *Inspections) hasAbandonedCall(c *container) bool {
	return slices.ContainsFunc(i.limiter.Out(), func(out *call) bool { return out.Cancelled && out.Value.container == c })
}

// Take takes an answer in. It returns true, with the pod, if that needs a list.
func (i *Inspections) Take(answer *Answer) (podUID string, relist bool) {
	index, found := slices.BinarySearchFunc(i.limiter.Out(), answer.ID, func(c *call, id step.CallID) int { return cmp.Compare(c.Value.id, id) })
	if !found {
		return "", false
	}
	call := i.limiter.Out()[index]
	c, err, notFound := call.Value.container, answer.Err, reply.NotFound(answer.Err) && !answer.HookFailed
	if notFound {
		err = nil
	}
	failed := err != nil
	if i.limiter.Done(call, failed); call.Cancelled {
		// A newer call may have answered, so this one's answer could roll it back.
		return "", false
	}

	// The hook runs only on a status that the runtime did give.
	if !failed || answer.HookFailed {
		i.silences[c.kind()].Since = i.step.Now
	}
	if !failed && c.state == asked {
		i.canaries[c.kind()].prompt = c
	}
	c.call = nil // It has returned, so there is nothing to cancel.
	i.becomeIdle(c)
	i.markUnpublished(c.pod, call.SentAt.Add(i.options.InspectTimeout))
	i.record(call, err)
	switch relist = notFound && !c.notFound(); {
	case failed && c.mayFail && c.failure == nil:
		c.wantedFrom = 0
		i.planRecheck(c)
	case failed && c.failure == nil && !answer.HookFailed:
		i.becomeDoubted(call)
		relist = true
	case failed:
		i.setFailure(call, pleg.ReasonStatusFailing, err)
		i.backOff(c)
	case notFound:
		i.keepNotFound(call, answer.Err)
		i.credit(call)
	default:
		i.endFailure(c)
		i.keepStatus(c, answer)
		i.credit(call)
	}
	return c.pod.record.Ref.UID, relist
}

func (i *Inspections) record(call *call, err error) {
	c := call.Value.container
	c.last.start, c.last.took, c.last.err = call.SentAt, i.step.Now.Sub(call.SentAt), err
	i.step.Inspected = append(i.step.Inspected, c.timing(call.SentAt, i.step.Now, err))
}

// keepNotFound leaves the container out of its pod's status. Only a list removes it,
// and if lists go on showing it, that is a problem.
func (i *Inspections) keepNotFound(call *call, err error) {
	c, grace := call.Value.container, notFoundGrace
	if !c.notFound() {
		now := i.step.Now
		c.notFoundAt = &now
	}
	if c.listed != exited {
		// Its removal may have to stop it first.
		grace = i.options.CallTimeout
	}
	if call.Value.listedAt.Sub(*c.notFoundAt) < grace {
		i.endFailure(c)
		return
	}
	c.pod.wake = c.pod.wake || c.failure != nil && !c.failure.notFound
	i.setFailure(call, pleg.ReasonStatusFailing, fmt.Errorf("it is listed as %s, but not found: %w", c.listed.state(), err))
	c.failure.notFound = true
}

func (i *Inspections) keepStatus(c *container, answer *Answer) {
	p, before := c.pod, c.known
	// Readers have gone without a container that was not found, or without a detail.
	p.wake = p.wake || c.notFound() || c.gainsLateDetail(answer.Status)
	// An unchanged status keeps its old value, so that the pod's snapshots share it.
	if phaseOf(answer.State()) != before || !proto.Equal(answer.Container, c.status.Container) || !proto.Equal(answer.Sandbox, c.status.Sandbox) {
		c.status = answer.Status
	}
	c.hookResult, c.known, c.notFoundAt = answer.HookResult, phaseOf(answer.State()), nil
	if ips := reply.SandboxIPs(answer.Sandbox); len(ips) > 0 && c.record == p.record.FirstSandbox() {
		p.lastIPs = ips
	}
	if c.known != before {
		c.knownSince = i.step.Now
		if before == absent && exitAge(answer.Container, i.step.Now) > oldExit {
			c.knownSince = i.step.Now.Add(-oldExit)
		}
		p.news().noticedAt = step.Earlier(p.news().noticedAt, step.Earlier(c.noticedAt, c.last.start))
	}
}

// credit settles what the container owed when the call was sent. What came to be
// wanted after that needs the call repeated.
func (i *Inspections) credit(call *call) {
	c := call.Value.container
	if call.Value.id >= c.requiredFrom {
		c.requiredFrom, c.unconfirmed = 0, c.unconfirmed && c.notFound()
	} else {
		c.freshAsOf = call.Value.listedAt
	}
	if call.Value.id >= c.wantedFrom {
		c.wantedFrom, c.noticedAt = 0, time.Time{}
		i.planRecheck(c)
	} else {
		i.becomeQueued(c, limiter.Routine)
	}
}

// Expire starts the attempts that are due and applies the two deadlines. Cancelling
// does not free a handler that waits on a lock, and a retry would only join it
// there, so the first deadline just lets the pod go on.
func (i *Inspections) Expire() {
	i.startAttempts()
	for _, call := range i.limiter.Out() {
		c := call.Value.container
		if !call.Cancelled && c.state == asked && i.step.Due(call.SentAt.Add(i.options.InspectTimeout)) {
			i.becomeStuck(c)
		}
		if !call.Cancelled && c.state == stuck && i.step.Due(call.SentAt.Add(i.options.CallTimeout)) {
			err := &step.StuckError{CancelledAfter: i.options.CallTimeout}
			i.becomeIdle(c)
			i.record(call, err)
			i.setFailure(call, pleg.ReasonStatusStuck, err)
			c.backoff = 0
			i.backOff(c)
		}
	}
}

func (c *container) timing(start, end time.Time, err error) pleg.InspectTiming {
	return pleg.InspectTiming{
		Pod: c.pod.record.Ref, Container: c.record.Ref, Call: reply.StatusCall(c.record.Ref),
		Start: start, Duration: end.Sub(start), Err: err,
	}
}

// Slowest weighs each container's last finished call and the one that is out.
func (i *Inspections) Slowest(now time.Time, count int) (slowest []pleg.InspectTiming) {
	for _, record := range i.records.Pods() {
		for _, c := range i.pods[record].containers {
			timing := c.timing(c.last.start, c.last.start.Add(c.last.took), c.last.err)
			if c.state >= asked && now.Sub(c.call.SentAt) >= timing.Duration {
				if timing = c.timing(c.call.SentAt, now, nil); c.state == stuck {
					timing.Err = c.failure.err
				}
			}
			if !timing.Start.IsZero() && (len(slowest) < count || timing.Duration > slowest[count-1].Duration) {
				slowest = append(slowest[:min(len(slowest), count-1)], timing)
				slices.SortStableFunc(slowest, func(a, b pleg.InspectTiming) int { return cmp.Compare(b.Duration, a.Duration) })
			}
		}
	}
	return slowest
}
