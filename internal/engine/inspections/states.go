package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/times"
)

// activity is where a container stands towards its next status. Only the become methods change it.
type activity struct {
	// attempt is set while it is scheduled.
	attempt *attempt
	// call is set from awaitingList on.
	call  *call
	state state
	// onlyRecheck is set while only a recheck wants the answer, so that a failure is no problem.
	onlyRecheck bool
}

type state uint8

const (
	idle         state = iota // nothing is planned
	scheduled                 // an attempt waits for its time
	awaitingList              // its call has failed, and a list will tell whose fault that is
	queued                    // its call waits for the limiter
	asked                     // its call is out
	stuck                     // and has passed InspectTimeout
)

// attempt is a call that is planned. It is void unless its container still points to it.
type attempt struct {
	container *container
	at        time.Time
	reason    reason
}

type reason uint8

const (
	// retry follows a failure, or a status that disagrees with the list.
	retry reason = iota
	// recheck looks for what runtimes set late.
	recheck
	// deferral waits for the end of its pod's sync.
	deferral
)

// inspect wants an answer to a call sent from now on. If one is out already, it is
// repeated when it answers. A container that fails keeps to its back-off.
func (i *Inspections) inspect(c *container, priority limiter.Priority) {
	c.wantedFrom = i.step.NextCallID()
	c.onlyRecheck = false
	switch {
	case c.state != idle && (c.state != scheduled || c.failure != nil), c.isDeferred():
	case i.defers(c):
		i.becomeScheduled(c, deferral, i.step.Now.Add(longestDeferral))
	default:
		i.becomeQueued(c, i.priorityOf(c, priority))
	}
}

// priorityOf says where the container's next call waits, whoever asks for it.
func (i *Inspections) priorityOf(c *container, asked limiter.Priority) limiter.Priority {
	switch {
	case c.failure == nil && !c.noticedAt.IsZero():
		return limiter.Change
	case c.failure == nil:
		return asked
	case c.last.took >= i.options.InspectTimeout || c.backoff > i.options.Period:
		// It has hung, or has failed twice running.
		return limiter.Retry
	case c.backoff == 0:
		// It has changed since it failed.
		return limiter.Change
	default:
		return limiter.Routine
	}
}

// noticeChange forgets what was planned for the container as it used to be.
func (i *Inspections) noticeChange(c *container, at time.Time) {
	// A list that only repeats a signal leaves the call its place.
	repeatsSignal := !c.noticedAt.IsZero() && !c.unconfirmed
	movesUp := c.state == queued && c.failure == nil && !repeatsSignal
	if c.state == scheduled && !c.isDeferred() || c.state == awaitingList || movesUp {
		i.becomeIdle(c)
	}
	c.noticedAt = times.Earlier(c.noticedAt, at)
	c.backoff = 0
}

func (i *Inspections) backOff(c *container) {
	c.backoff = step.Backoff(i.options.Period, c.backoff)
	i.becomeScheduled(c, retry, i.step.Now.Add(c.backoff))
}

// startAttempts queues those that are due.
func (i *Inspections) startAttempts() {
	for due := range i.attempts.TakeDue() {
		switch c := due.container; {
		case c.attempt != due:
		case due.reason == deferral:
			i.endDeferrals(c.pod)
		default:
			i.becomeIdle(c)
			i.inspect(c, limiter.Routine)
			c.onlyRecheck = due.reason == recheck
		}
	}
}

// becomeIdle drops whatever was planned or is still out.
func (i *Inspections) becomeIdle(c *container) {
	if c.call != nil {
		i.Dispatcher.Cancel(c.call.ticket)
	}
	c.state = idle
	c.attempt = nil
	c.call = nil
}

func (i *Inspections) becomeScheduled(c *container, why reason, at time.Time) {
	c.state = scheduled
	c.attempt = &attempt{container: c, at: at, reason: why}
	i.attempts.Add(at, c.attempt)
}

func (i *Inspections) becomeAwaitingList(failed *call) {
	c := failed.container
	c.state = awaitingList
	c.call = failed
	failed.listFrom = i.step.NextCallID()
	i.awaitingList = append(i.awaitingList, c)
	i.Lists.Want(c.pod.record.Ref.UID)
}

func (i *Inspections) becomeQueued(c *container, priority limiter.Priority) {
	c.state = queued
	c.attempt = nil
	c.call = &call{owner: i, container: c}
	c.call.ticket = i.Dispatcher.Add(&c.pod.queue, c.call, priority)
}

// requeue replaces whatever was planned with a call.
func (i *Inspections) requeue(c *container) {
	i.becomeIdle(c)
	i.becomeQueued(c, i.priorityOf(c, limiter.Routine))
}
