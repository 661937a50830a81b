// Package limiter decides which call to a runtime goes out next, and when. It does no I/O
// and reads no clock.
//
// A call that has been sent is pending, and after StuckAfter it is stuck. At most Window
// calls are pending. A stuck call keeps its place in the window only while it may be waiting
// in the runtime's queue, which more calls would lengthen: queue.go has that rule. Calls wait
// for a place in four lanes: lanes.go has their order.
package limiter

import (
	"container/list"
	"slices"
	"time"
)

// These divide the Window.
const (
	// reserveShare is what the reserve may have whatever places stuck calls keep.
	reserveShare = 8
	// backgroundShare is the most for calls that nobody waits for, so that others go at once.
	backgroundShare = 2
	// narrowShare is what is left while the runtime's queue is long.
	narrowShare = 4
	// podShare is the most for one pod, unless that is less than leastPerPod.
	podShare = 4
	// leastPerPod lets an ordinary pod be read in one go.
	leastPerPod = 4
)

// Limits configures a limiter. Only NarrowAfter may be zero.
type Limits struct {
	// Window caps the pending calls.
	Window int
	// MaxCalls caps the calls that are out: pending, stuck or abandoned.
	MaxCalls int
	// StuckAfter is how long a call is pending.
	StuckAfter time.Duration
	// Patience is the longest that a queue in the runtime is expected to take over one call.
	Patience time.Duration
	// NarrowAfter is the wait in such a queue that narrows the window. Zero means never.
	NarrowAfter time.Duration
}

// Limiter holds the calls that wait, and counts those that are out. T is whatever its
// user keeps with each call. It is not safe for concurrent use.
type Limiter[T any] struct {
	limits Limits

	lanes [laneCount]lane
	// sent counts the calls so far, and so orders the lanes' turns.
	sent uint64
	// backlog holds the tickets that wait, bar those in the background, the oldest first.
	backlog list.List

	// pending and stuck are in the order sent.
	pending []*Ticket[T]
	stuck   []*Ticket[T]
	// abandoned counts the calls that were cancelled and have not returned.
	abandoned int
	// changedAt is when a call last left or returned.
	changedAt time.Time
	// gaveUpUntil is when the slowest queue would be rid of the calls given up while nothing answered.
	gaveUpUntil time.Time

	answers answers
}

// State is how far a call has come.
type State uint8

// The states.
const (
	Waiting State = iota
	Pending
	Stuck
	Abandoned
	Ended
)

// Ticket is one call, from Add until it has ended. Its holder may change only Value and Trivial.
type Ticket[T any] struct {
	Value T
	// Trivial marks a call that a runtime can answer whatever else waits, such as Version.
	Trivial  bool
	State    State
	Priority Priority
	// SentAt is zero while it waits.
	SentAt time.Time

	addedAt time.Time
	flow    *flow[T]
	// inFlow and inBacklog are its elements of those lists, while it waits.
	inFlow    *list.Element
	inBacklog *list.Element
	// lane is the one that sent it.
	lane *lane
}

// Status is how a limiter is doing.
type Status struct {
	// Backlog counts the calls that wait, bar those in the background.
	Backlog int
	// WaitingSince is when the oldest of them was added.
	WaitingSince time.Time
	// Out counts the pending, stuck and abandoned calls.
	Out       int
	Abandoned int
	Pending   int
	// Queued counts the stuck calls that keep their places, as they may be in a queue.
	Queued int
	// Window is the configured one, or less while the runtime's queue is long.
	Window int
	// NewestAnswered is when the newest call that has returned was sent.
	NewestAnswered time.Time
	// FullSince is set while MaxCalls are out: none has left or returned since then.
	FullSince time.Time
}

// New returns a limiter with no calls.
func New[T any](limits Limits) *Limiter[T] { return &Limiter[T]{limits: limits} }

// Expire marks the calls that have become stuck, and returns them. Call it before Send.
func (l *Limiter[T]) Expire(now time.Time) []*Ticket[T] {
	var expired []*Ticket[T]
	for len(l.pending) > 0 && now.Sub(l.pending[0].SentAt) >= l.limits.StuckAfter {
		ticket := l.pending[0]
		l.leavePending(ticket)
		ticket.State = Stuck
		l.stuck = append(l.stuck, ticket)
		expired = append(expired, ticket)
	}
	return expired
}

// Send returns the call to send now, and counts it as pending. It returns nil if no call
// waits, or there is no place for one.
func (l *Limiter[T]) Send(now time.Time) *Ticket[T] {
	if len(l.pending) >= l.limits.Window || l.out() >= l.limits.MaxCalls {
		return nil
	}
	for _, name := range l.lanesInTurn() {
		if l.lanes[name].flows.Len() == 0 || !l.hasPlace(name, now) {
			continue
		}
		if next := l.pick(name, now); next != nil {
			return l.sendFrom(name, next, now)
		}
	}
	return nil
}

// hasPlace reports whether the lane may send, given that fewer than Window calls are pending.
func (l *Limiter[T]) hasPlace(name laneName, now time.Time) bool {
	pending := l.lanes[name].pending
	switch {
	case name == reserve && pending < l.share(reserveShare):
		return true
	case name == background && pending >= l.share(backgroundShare):
		return false
	default:
		return len(l.pending)+len(l.queued(now)) < l.window(now)
	}
}

func (l *Limiter[T]) sendFrom(name laneName, from *flow[T], now time.Time) *Ticket[T] {
	ticket := l.takeTurn(from)
	ticket.State = Pending
	ticket.SentAt = now
	ticket.lane = &l.lanes[name]

	l.sent++
	ticket.lane.lastTurn = l.sent
	ticket.lane.pending++
	from.pod.pending++
	from.pod.out++
	l.pending = append(l.pending, ticket)
	l.changedAt = now
	return ticket
}

// Cancel drops a call that waits, or abandons one that is out. An abandoned call counts
// against MaxCalls until Done.
func (l *Limiter[T]) Cancel(ticket *Ticket[T]) {
	switch ticket.State {
	case Waiting:
		l.dequeue(ticket)
		ticket.State = Ended
	case Pending, Stuck:
		l.release(ticket)
		ticket.State = Abandoned
		ticket.flow.pod.abandoned++
		l.abandoned++
	}
}

// Done ends a call that has returned.
func (l *Limiter[T]) Done(ticket *Ticket[T], now time.Time, succeeded bool) {
	if ticket.State == Abandoned {
		ticket.flow.pod.abandoned--
		l.abandoned--
	} else {
		l.release(ticket)
		l.noteAnswer(ticket, now, succeeded)
	}
	ticket.State = Ended
	l.changedAt = now
}

// release gives up all that a pending or stuck call holds.
func (l *Limiter[T]) release(ticket *Ticket[T]) {
	if ticket.State == Pending {
		l.leavePending(ticket)
	} else {
		l.stuck = without(l.stuck, ticket)
	}
	ticket.flow.pod.out--
}

func (l *Limiter[T]) leavePending(ticket *Ticket[T]) {
	l.pending = without(l.pending, ticket)
	ticket.lane.pending--
	ticket.flow.pod.pending--
}

func without[T any](tickets []*Ticket[T], ticket *Ticket[T]) []*Ticket[T] {
	position := slices.Index(tickets, ticket)
	return slices.Delete(tickets, position, position+1)
}

// Stuck returns the stuck calls, the oldest first, in a new slice.
func (l *Limiter[T]) Stuck() []*Ticket[T] { return slices.Clone(l.stuck) }

// NextChange returns when time alone may next change what the limiter says, or zero.
func (l *Limiter[T]) NextChange(now time.Time) time.Time {
	var changes []time.Time
	if len(l.pending) > 0 {
		changes = append(changes, l.pending[0].SentAt.Add(l.limits.StuckAfter))
	}
	if len(l.stuck) > 0 && l.queueMoves(now) {
		changes = append(changes, l.answers.slowAt.Add(l.limits.Patience))
	}
	if l.silenceIsNew(now) {
		changes = append(changes, l.stuck[0].SentAt.Add(l.limits.Patience))
	}
	if len(changes) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(changes, time.Time.Compare)
}

// Status returns how the limiter is doing.
func (l *Limiter[T]) Status(now time.Time) Status {
	status := Status{
		Backlog:        l.backlog.Len(),
		Out:            l.out(),
		Abandoned:      l.abandoned,
		Pending:        len(l.pending),
		Queued:         len(l.queued(now)),
		Window:         l.window(now),
		NewestAnswered: l.answers.newest,
	}
	if oldest := l.backlog.Front(); oldest != nil {
		status.WaitingSince = oldest.Value.(*Ticket[T]).addedAt
	}
	if status.Out >= l.limits.MaxCalls {
		status.FullSince = l.changedAt
	}
	return status
}

func (l *Limiter[T]) out() int { return len(l.pending) + len(l.stuck) + l.abandoned }

func (l *Limiter[T]) share(divisor int) int { return max(1, l.limits.Window/divisor) }
