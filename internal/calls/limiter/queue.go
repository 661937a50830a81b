package limiter

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/times"
)

// A stuck call either hangs, or waits in a queue inside the runtime. Calls that hang must not
// hold up others, and a queue must not be lengthened. Unlike a hang, a queue answers: slowly,
// and in order.

// answers is all that the limiter remembers of calls that have returned.
type answers struct {
	// newest is when the newest call that has returned was sent.
	newest time.Time
	// newestOfPods is the same, without the calls that are Trivial.
	newestOfPods time.Time
	// newestSlow is the same for the calls that succeeded slowly.
	newestSlow time.Time
	// slowAt is when a call last succeeded slowly.
	slowAt time.Time
	// steady is set if that one followed another within Patience. One alone may be a hang that has ended.
	steady bool
}

// Slow is the time past which a call is slow. It is also by how much a call must be newer
// than another to have overtaken it, since calls that leave together arrive in any order.
func (l *Limiter[T]) Slow() time.Duration { return l.limits.StuckAfter / 2 }

func (l *Limiter[T]) noteAnswer(ticket *Ticket[T], now time.Time, succeeded bool) {
	sentAt := ticket.SentAt
	if sentAt.After(l.answers.newest) {
		l.answers.newest = sentAt
	}
	if sentAt.After(l.answers.newestOfPods) && !ticket.Trivial {
		l.answers.newestOfPods = sentAt
	}
	if !succeeded || now.Sub(sentAt) <= l.Slow() {
		return
	}
	l.answers.steady = l.queueMoves(now)
	l.answers.slowAt = now
	if sentAt.After(l.answers.newestSlow) {
		l.answers.newestSlow = sentAt
	}
}

func (l *Limiter[T]) queueMoves(now time.Time) bool {
	return now.Sub(l.answers.slowAt) < l.limits.Patience
}

// InMovingQueue reports whether slow answers are coming, and none has overtaken this call.
// A quick answer does not count, as it came from outside the queue. Cancelling such a call
// would only send its retry to the back.
func (l *Limiter[T]) InMovingQueue(ticket *Ticket[T], now time.Time) bool {
	return l.queueMoves(now) && !l.overtakes(l.answers.newestSlow, ticket)
}

// GiveUpAt returns when a stuck call may be cancelled and sent again, as things stand.
//
// A cancelled call keeps its place in a queue, and its answer is lost. Were a long queue
// cancelled as a whole, it would look like hangs for good. So the timeout begins anew with each
// slow answer from ahead, and while a queue is silent, calls are given up no faster than one moves.
func (l *Limiter[T]) GiveUpAt(ticket *Ticket[T], timeout time.Duration) time.Time {
	deadlines := []time.Time{ticket.SentAt.Add(timeout)}
	if !l.overtakes(l.answers.newestSlow, ticket) {
		deadlines = append(deadlines, l.answers.slowAt.Add(timeout))
	}
	if l.behindASilentQueue(ticket) {
		deadlines = append(deadlines, l.gaveUpUntil.Add(l.limits.Patience-timeout))
	}
	return slices.MaxFunc(deadlines, time.Time.Compare)
}

// GiveUp cancels a call whose GiveUpAt has come.
func (l *Limiter[T]) GiveUp(ticket *Ticket[T], now time.Time) {
	if l.behindASilentQueue(ticket) {
		l.gaveUpUntil = times.Later(l.gaveUpUntil, now).Add(l.limits.Patience)
	}
	l.Cancel(ticket)
}

// behindASilentQueue reports whether the last that was heard is a queue's answers. Without
// those, calls that are all silent are taken for hangs.
func (l *Limiter[T]) behindASilentQueue(ticket *Ticket[T]) bool {
	return l.answers.steady && !l.overtakes(l.answers.newestOfPods, ticket) && !l.answers.newestOfPods.After(l.answers.newestSlow)
}

func (l *Limiter[T]) overtakes(sentAt time.Time, ticket *Ticket[T]) bool {
	return sentAt.Sub(ticket.SentAt) >= l.Slow()
}

// silenceIsNew reports whether the stuck calls may be in a queue that has yet to give its
// first answer: the oldest is younger than Patience, and nothing has overtaken it.
func (l *Limiter[T]) silenceIsNew(now time.Time) bool {
	if len(l.stuck) == 0 {
		return false
	}
	oldest := l.stuck[0]
	return now.Sub(oldest.SentAt) < l.limits.Patience && !l.overtakes(l.answers.newest, oldest)
}

// MayBeQueued reports whether a call that is out may be waiting in a queue, rather than hanging.
func (l *Limiter[T]) MayBeQueued(ticket *Ticket[T], now time.Time) bool {
	return l.silenceIsNew(now) || l.InMovingQueue(ticket, now)
}

// queued returns the stuck calls that keep their places in the window, the oldest first.
func (l *Limiter[T]) queued(now time.Time) []*Ticket[T] {
	first := slices.IndexFunc(l.stuck, func(ticket *Ticket[T]) bool { return l.MayBeQueued(ticket, now) })
	if first < 0 {
		return nil
	}
	return l.stuck[first:]
}

// window narrows while the queue is long, as the lists and the kubelet's own calls may have
// to wait in it too.
func (l *Limiter[T]) window(now time.Time) int {
	if l.limits.NarrowAfter == 0 || !l.answers.steady {
		return l.limits.Window
	}
	if queued := l.queued(now); len(queued) > 0 && now.Sub(queued[0].SentAt) > l.limits.NarrowAfter {
		return l.share(narrowShare)
	}
	return l.limits.Window
}
