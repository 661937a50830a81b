package inspections

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// notFoundGrace is how long a list may lag behind the removal of an exited container.
const notFoundGrace = 5 * time.Second

// call is one status call. It is a [dispatch.Caller].
type call struct {
	owner     *Inspections
	container *container
	ticket    *dispatch.Call
	// listedAt is the start of the pod's latest list when the call was sent.
	listedAt time.Time
	// listFrom is, after a first error, the least id of a list that began later.
	listFrom step.CallID
	verbose  bool
}

func (c *call) id() step.CallID { return c.ticket.Value.ID }

func (c *call) sentAt() time.Time { return c.ticket.SentAt }

func (c *call) Sending() step.Call {
	container := c.container
	mayShowStart := container.kind() == containerKind && container.known < running && container.listed != exited
	c.verbose = mayShowStart && container.failure == nil && c.owner.PIDs.WantsVerbose()
	c.listedAt = container.pod.listedAt
	container.state = asked
	return step.Call{Kind: step.Inspect, Pod: container.pod.record.Ref, Container: container.record.Ref, Verbose: c.verbose}
}

func (c *call) Stuck() {
	i := c.owner
	err := &step.StuckError{}
	c.container.state = stuck
	i.setFailure(c, pleg.ReasonStatusStuck, err)
	i.step.TimedOut = append(i.step.TimedOut, c.container.timing(c.sentAt(), i.step.Now, err))
}

func (c *call) TimedOut(err *step.StuckError) {
	i := c.owner
	i.becomeIdle(c.container)
	i.record(c, err)
	if c.verbose {
		i.askAgainPlainly(c.container)
		return
	}
	i.setFailure(c, pleg.ReasonStatusStuck, err)
	c.container.backoff = 0
	i.backOff(c.container)
}

func (c *call) Answered(answer *step.Answer) {
	i := c.owner
	container := c.container
	i.becomeIdle(container)
	i.markUnpublished(container.pod, i.byTimeout(c.sentAt()))
	// A container that is never found must not hide that all the others fail.
	hidesFailures := answer.NotFound() && container.notFound() && i.failures.anyButNotFound(container.kind())
	if answer.RuntimeAnswered() && !hidesFailures {
		i.failures.noteAnswer(container.kind(), i.step.Now)
	}
	switch {
	case answer.NotFound():
		i.record(c, nil)
		i.takeNotFound(c, answer.Err)
		i.satisfyRequests(c)
	case answer.Err != nil:
		i.record(c, answer.Err)
		i.takeError(c, answer)
	default:
		i.record(c, nil)
		i.endFailure(container)
		i.takeStatus(container, answer)
		i.satisfyRequests(c)
	}
}

func (i *Inspections) record(ended *call, err error) {
	c := ended.container
	c.last = finishedCall{start: ended.sentAt(), took: i.step.Now.Sub(ended.sentAt()), err: err}
	i.step.Inspected = append(i.step.Inspected, c.timing(ended.sentAt(), i.step.Now, err))
}

// askAgainPlainly follows a verbose status that gave no answer. No event may wait for a PID.
func (i *Inspections) askAgainPlainly(c *container) {
	i.PIDs.VerboseFailed()
	i.becomeQueued(c, limiter.Routine)
}

func (i *Inspections) takeError(failed *call, answer *step.Answer) {
	c := failed.container
	switch {
	case failed.verbose && !answer.HookFailed:
		i.askAgainPlainly(c)
	case c.failure == nil && c.onlyRecheck:
		c.wantedFrom = 0
		i.planRecheck(c)
	case c.failure == nil && !answer.HookFailed:
		i.becomeAwaitingList(failed)
	default:
		i.setFailure(failed, pleg.ReasonStatusFailing, answer.Err)
		i.backOff(c)
	}
}

// judgeFirstErrors decides whose fault a container's first error is. It may have been removed,
// which not every runtime calls NotFound, or the connection may be down. So it is blamed once
// a later list has shown it, or none has come within InspectTimeout. While lists fail, the
// fault is the node's, and it is only asked again.
func (i *Inspections) judgeFirstErrors(listsFail bool) {
	for _, c := range i.awaitingList {
		if c.state != awaitingList {
			continue
		}
		failed := c.call
		deadline := i.byTimeout(failed.sentAt())
		switch {
		case c.pod.listedBy < failed.listFrom && !i.step.Reached(deadline):
			i.step.WakeAt(deadline)
		case listsFail:
			i.requeue(c)
		default:
			i.becomeIdle(c)
			i.markUnpublished(c.pod, deadline)
			i.setFailure(failed, pleg.ReasonStatusFailing, c.last.err)
			i.backOff(c)
		}
	}
	i.awaitingList = slices.DeleteFunc(i.awaitingList, func(c *container) bool { return c.state != awaitingList })
}

// takeNotFound leaves the container out of its pod's status. Only a list removes it,
// and if lists go on showing it, that is a problem.
func (i *Inspections) takeNotFound(answered *call, err error) {
	c := answered.container
	if !c.notFound() {
		now := i.step.Now
		c.notFoundSince = &now
		i.Lists.Want(c.pod.record.Ref.UID)
	}
	grace := notFoundGrace
	if c.listed != exited {
		// Its removal may have to stop it first.
		grace = i.options.CallTimeout
	}
	if answered.listedAt.Sub(*c.notFoundSince) < grace {
		i.endFailure(c)
		return
	}
	if c.failure != nil && !c.failure.notFound {
		// Readers had an error, and now have none.
		c.pod.wake = true
	}
	i.setFailure(answered, pleg.ReasonStatusFailing, fmt.Errorf("it is listed as %s, but not found: %w", c.listed.state(), err))
	c.failure.notFound = true
}

func (i *Inspections) takeStatus(c *container, answer *step.Answer) {
	p := c.pod
	before := c.known
	after := phaseOf(answer.State())
	if c.notFound() || c.gainsLateDetail(answer.Status) {
		// Readers have gone without the container, or without the detail.
		p.wake = true
	}
	if before == running && reply.StartedAgain(c.status.Container, answer.Container) {
		i.step.Restarted = append(i.step.Restarted, c.record.Ref.ID)
		p.wake = true
	}
	// An unchanged status keeps its old value, so that the pod's snapshots share it.
	if after != before || !proto.Equal(answer.Container, c.status.Container) || !proto.Equal(answer.Sandbox, c.status.Sandbox) {
		c.status = answer.Status
	}
	c.known = after
	c.hookResult = answer.HookResult
	c.notFoundSince = nil
	if ips := reply.SandboxIPs(answer.Sandbox); len(ips) > 0 && c.record == p.record.FirstSandbox() {
		p.lastIPs = ips
	}
	if after == running && answer.Process != nil {
		i.PIDs.Learn(c.record.Ref.ID, *answer.Process)
	}
	if after == before {
		return
	}
	if before == absent && c.initial != absent && reply.ReachedBefore(answer.Container, i.firstListAt) {
		c.initial = after
	}
	c.knownSince = i.step.Now
	if before == absent && exitAge(answer.Container, i.step.Now) > oldExit {
		c.knownSince = i.step.Now.Add(-oldExit)
	}
	p.noteNoticed(times.Earlier(c.noticedAt, c.last.start))
}

// satisfyRequests ends the requests that were made before the call was sent. A later one
// needs the call repeated.
func (i *Inspections) satisfyRequests(answered *call) {
	c := answered.container
	if answered.id() >= c.requiredFrom {
		c.requiredFrom = 0
		c.unconfirmed = c.unconfirmed && c.notFound()
	} else {
		c.freshAsOf = answered.listedAt
	}
	switch {
	case answered.id() >= c.wantedFrom:
		c.wantedFrom = 0
		c.noticedAt = time.Time{}
		i.planRecheck(c)
	case i.Dispatcher.WasSlow(answered.ticket):
		// Slow calls that are repeated must not crowd new changes out of the reserve.
		i.becomeQueued(c, limiter.Routine)
	default:
		i.requeue(c)
	}
}
