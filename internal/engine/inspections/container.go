package inspections

import (
	"cmp"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// state is where a container stands towards its next status. Only the become
// methods change it.
type state uint8

const (
	idle      state = iota // nothing is planned
	scheduled              // an attempt waits for its time
	doubted                // its error waits for a list
	queued                 // it waits for the limiter
	asked                  // a call is out
	stuck                  // that call has passed InspectTimeout
)

// reason is why a container is scheduled.
type reason uint8

const (
	// retry follows a failure, or a status that disagrees with the list.
	retry reason = iota
	// recheck looks for what runtimes set late. If it fails, that is no problem.
	recheck
)

type attempt struct {
	container *container
	at        time.Time
	reason    reason
}

// container is a container or a sandbox.
type container struct {
	record *records.Container
	pod    *pod

	next  *attempt // while scheduled
	doubt *doubt   // while doubted
	call  *call    // while queued, asked or stuck
	state state
	// unconfirmed is set until a call sent after a new listed state has answered.
	unconfirmed bool
	// mayFail is set while only a recheck wants the answer.
	mayFail bool
	// listed is the record's last state, known that of the last good status, reported
	// the last one published, and initial the one that the first list of the node showed.
	listed, known, reported, initial phase

	// notFoundAt is set while the runtime lists the container but does not find it.
	notFoundAt *time.Time
	status     reply.Status
	hookResult any
	// knownSince is when a status first showed the known state.
	knownSince time.Time
	// noticedAt is when a list or a signal showed a change that is still unread.
	noticedAt time.Time

	// The container owes an answer to a call whose id is at least wantedFrom, and its
	// pod's freshness waits for one from requiredFrom. Zero means that none is owed.
	wantedFrom, requiredFrom step.CallID
	// freshAsOf is the start of the latest list that the container is known to agree
	// with. It matters only while requiredFrom is set.
	freshAsOf time.Time

	failure *failure
	backoff time.Duration
	// last is the latest finished call.
	last struct {
		start time.Time
		took  time.Duration
		err   error
	}
}

// kind is 0 for a container and 1 for a sandbox, whose calls can fail apart.
func (c *container) kind() int {
	if c.record.Ref.Sandbox {
		return 1
	}
	return 0
}

// bestPhase is the state of the last good status or, failing that, of the list.
func (c *container) bestPhase() phase { return cmp.Or(c.known, c.listed) }

func (c *container) notFound() bool { return c.notFoundAt != nil }

func (c *container) disagrees() bool { return c.notFound() || c.known != c.listed }

// finished reports whether list and status agree on an exit, and nothing more is expected.
// A dead sandbox loses its IP only once it has been stopped.
func (c *container) finished() bool {
	return c.state == idle && c.known == exited && !c.disagrees() && c.noticedAt.IsZero() &&
		c.status.Sandbox.GetNetwork().GetIp() == ""
}

// uninspected is false for a container that was not found, as that is an answer.
func (c *container) uninspected() bool { return c.known == absent && !c.notFound() }

// hidden containers are left out of the pod's status. One that is new in a known pod
// is, until it answers or fails, so that the pod stays as fresh as the list before.
func (c *container) hidden() bool {
	return c.notFound() || c.uninspected() && c.failure == nil && !c.freshAsOf.IsZero()
}

// awaited is false for a container that fails, which isolates its siblings from it.
func (c *container) awaited() bool { return c.wantedFrom != 0 && c.failure == nil }

// noticeChange forgets the back-off, or the place in the queue, of the container as it
// used to be. A list that only repeats a signal keeps the place.
func (i *Inspections) noticeChange(c *container, at time.Time) {
	if c.state == scheduled || c.state == doubted || c.state == queued && c.failure == nil && (c.noticedAt.IsZero() || c.unconfirmed) {
		i.becomeIdle(c)
	}
	c.noticedAt, c.backoff = step.Earlier(c.noticedAt, at), 0
}

// inspect wants an answer to a call sent from now on. If one is out already, it is
// repeated when it answers. A container that fails keeps to its back-off.
func (i *Inspections) inspect(c *container, need limiter.Need) {
	c.wantedFrom, c.mayFail = i.step.NextCallID(), false
	if c.state == idle || c.state == scheduled && c.failure == nil {
		i.becomeQueued(c, need)
	}
}

// need puts a container whose last call hung among the retries, whoever asks for it.
func (i *Inspections) need(c *container, otherwise limiter.Need) limiter.Need {
	switch {
	case c.failure != nil && c.last.took >= i.options.InspectTimeout:
		return limiter.Retry
	case !c.noticedAt.IsZero():
		return limiter.Change
	default:
		return otherwise
	}
}

func (i *Inspections) backOff(c *container) {
	c.backoff = step.Backoff(i.options, c.backoff)
	i.becomeScheduled(c, retry, i.step.Now.Add(c.backoff))
}

// becomeIdle drops whatever was planned or is still out.
func (i *Inspections) becomeIdle(c *container) {
	if c.state == queued {
		i.limiter.Remove(c.call)
	} else if c.call != nil {
		i.limiter.Cancel(c.call)
		i.step.Cancel(c.call.Value.id)
	}
	c.state, c.next, c.doubt, c.call = idle, nil, nil, nil
}

func (i *Inspections) becomeScheduled(c *container, why reason, at time.Time) {
	c.state, c.next = scheduled, &attempt{container: c, at: at, reason: why}
	position, _ := slices.BinarySearchFunc(i.attempts, at.Add(1), func(a attempt, t time.Time) int { return a.at.Compare(t) })
	i.attempts = slices.Insert(i.attempts, position, *c.next)
	i.step.WakeAt(at)
}

func (i *Inspections) becomeQueued(c *container, need limiter.Need) {
	want := limiter.Want{Kind: c.kind(), Need: i.need(c, need), Critical: c.pod.critical}
	c.state, c.next, c.call = queued, nil, i.limiter.Add(&c.pod.queue, request{container: c}, want)
}

func (i *Inspections) becomeAsked(c *container) {
	i.limiter.Send(c.call)
	c.call.Value.id = i.step.Start(step.Call{Kind: step.Inspect, Pod: c.pod.record.Ref, Container: c.record.Ref})
	c.state, c.call.Value.listedAt = asked, c.pod.listedAt
	i.step.WakeAt(i.step.Now.Add(i.options.InspectTimeout))
}

func (i *Inspections) becomeStuck(c *container) {
	c.state = stuck
	i.setFailure(c.call, pleg.ReasonStatusStuck, &step.StuckError{})
	i.step.TimedOut = append(i.step.TimedOut, c.timing(c.call.SentAt, i.step.Now, c.failure.err))
}

// startAttempts queues those that are due, and skips those that were dropped.
func (i *Inspections) startAttempts() {
	for len(i.attempts) > 0 && i.step.Due(i.attempts[0].at) {
		due := i.attempts[0]
		i.attempts[0], i.attempts = attempt{}, i.attempts[1:]
		if c := due.container; c.next != nil && *c.next == due {
			i.becomeIdle(c)
			i.inspect(c, limiter.Routine)
			c.mayFail = due.reason == recheck
		}
	}
}
