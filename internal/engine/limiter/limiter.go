// Package limiter decides which status call may go out now, so that pods that hang,
// fail or crawl cannot take the calls of those that do not.
//
// At most Window calls are young, which is younger than InspectTimeout. Pods take
// turns for them in three queues: critical, ordinary and retries. Ahead of those comes
// a small reserve for pods that have only just asked, the newest change first.
package limiter

import (
	"container/list"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// suspectFor is how long a call that failed or crawled keeps its pod out of the reserve.
const suspectFor = time.Minute

// Limiter holds the calls that wait, and counts those that are out.
type Limiter[T any] struct {
	step    *step.Step
	options *pleg.Options

	critical, ordinary, retries list.List // of *flow[T]
	arrivals                    list.List // of *Pod[T]
	turn                        int
	// These are when the reserve sent its newest call that hung, failed or crawled, and that did not.
	reserveHung, reserveAnswered time.Time
	// backlog holds the tickets that wait, bar retries, the oldest first.
	backlog list.List

	out          []*Ticket[T]
	abandoned    int
	lastActivity time.Time
	saturation   saturation
}

// Want describes a call.
type Want struct {
	// Kind is 0 or 1. One kind's answers say nothing of the other's queue.
	Kind     int
	Need     Need
	Critical bool
}

// Need is why a call is wanted.
type Need uint8

// The needs.
const (
	Routine Need = iota
	// Change goes before the pod's other calls, and before earlier changes.
	Change
	// Retry is for a call that is likely to hang.
	Retry
)

// Ticket is one call, from Add to Remove or Done. Its holder may change only Value.
type Ticket[T any] struct {
	Value T
	Want
	SentAt    time.Time
	Cancelled bool

	flow              *flow[T]
	inFlow, inBacklog *list.Element
	addedAt           time.Time
	reserved          bool
}

// Status is how the limiter is doing.
type Status struct {
	// Backlog and WaitingSince leave out retries, which hold nobody up.
	Backlog, Out, Abandoned, Window int
	WaitingSince                    time.Time
	// FullSince is set while MaxCalls are out: none has left or returned since.
	FullSince time.Time
}

// New returns a limiter with no calls.
func New[T any](s *step.Step, options *pleg.Options) *Limiter[T] {
	return &Limiter[T]{step: s, options: options, saturation: saturation{options: options}}
}

// Out returns the calls that are out, cancelled ones included, in the order sent.
func (l *Limiter[T]) Out() []*Ticket[T] { return l.out }

// Next returns a call that may go out, or nil. The caller sends or removes it.
func (l *Limiter[T]) Next() *Ticket[T] {
	if l.backlog.Len()+l.retries.Len() == 0 {
		return nil
	}
	reserve, first, retry := l.room()
	if reserve {
		if t := l.nextArrival(); t != nil {
			return t
		}
	}
	queues := [...]*list.List{&l.critical, &l.ordinary, &l.critical, &l.retries}
	for n := range queues {
		if queue := queues[(l.turn+n)%len(queues)]; queue == &l.retries && retry || queue != &l.retries && first {
			if t := l.nextIn(queue); t != nil {
				l.turn += n + 1
				return t
			}
		}
	}
	return nil
}

// room says which of the reserve, the first calls and the retries may send one more.
func (l *Limiter[T]) room() (reserve, first, retry bool) {
	now, o := l.step.Now, l.options
	var reserved, firsts, retries, waiting int
	eighth, half := max(1, o.Window/8), max(1, o.Window/2)
	least := eighth
	for _, t := range l.out {
		switch {
		case t.Cancelled:
		case l.age(t.SentAt) >= o.InspectTimeout:
			l.judgeReserve(t, true)
			// A stuck call keeps its place while it may be in a queue, but a queue would soon answer.
			if !l.saturation.overtook(now, t.Kind, t.SentAt) && (t.Need != Retry || l.saturation.holds(now)) {
				if waiting++; l.age(t.SentAt) > l.saturation.patience() {
					least = half
				}
			}
		case t.reserved:
			reserved++
		case t.Need == Retry:
			retries++
		default:
			firsts++
		}
	}
	if reserved+firsts+retries >= o.Window || len(l.out) >= o.MaxCalls {
		return false, false, false
	}

	reserve = reserved < eighth || reserved < half && l.reserveAnswered.After(l.reserveHung)
	first, retry = firsts < max(o.Window-waiting, least), retries < half
	if l.saturation.holds(now) {
		first = firsts+retries+waiting < l.saturation.window() && l.step.Due(l.saturation.nextCallAt())
		retry = first
		l.step.WakeAt(l.saturation.until)
	}
	// Hung calls must leave part of MaxCalls to the reserve. But abandoned ones may
	// never return, so with nothing else out, one call always goes.
	below := func(limit int) bool { return len(l.out) < limit || len(l.out) == l.abandoned }
	return reserve, first && below(o.MaxCalls*3/4), retry && below(max(o.MaxCalls/2, o.MaxCalls*3/4-o.Window))
}

func (l *Limiter[T]) age(t time.Time) time.Duration { return l.step.Now.Sub(t) }

// Send counts the call that Next returned as out.
func (l *Limiter[T]) Send(t *Ticket[T]) {
	l.takeTurn(t)
	t.SentAt, l.lastActivity, l.out = l.step.Now, l.step.Now, append(l.out, t)
	t.flow.pod.out++
	if !t.reserved {
		l.saturation.lastCall = l.step.Now
	}
}

// Cancel notes that a call was cancelled. It counts against MaxCalls until Done.
func (l *Limiter[T]) Cancel(t *Ticket[T]) {
	t.Cancelled = true
	l.abandoned++
	l.release(t, false)
	l.saturation.sawCancel(l.step.Now, t.Kind, t.SentAt)
}

// Done ends a call that has returned.
func (l *Limiter[T]) Done(t *Ticket[T], failed bool) {
	l.out, l.lastActivity = slices.DeleteFunc(l.out, func(other *Ticket[T]) bool { return other == t }), l.step.Now
	if t.Cancelled {
		l.abandoned--
		return
	}
	l.release(t, failed)
	l.saturation.sawAnswer(l.step.Now, t.Want, t.SentAt)
	// A pod that answers has probably recovered, so the rest of it is retried first.
	if pod := t.flow.pod; !failed {
		if pod.answered = true; pod.retries != nil {
			l.retries.MoveToFront(pod.retries.inQueue)
		}
	}
}

func (l *Limiter[T]) release(t *Ticket[T], failed bool) {
	suspect := failed || l.age(t.SentAt) > l.options.InspectTimeout/2
	if t.flow.pod.out--; suspect {
		t.flow.pod.suspectUntil = l.step.Now.Add(suspectFor)
	}
	l.judgeReserve(t, suspect)
}

func (l *Limiter[T]) judgeReserve(t *Ticket[T], hung bool) {
	if t.reserved && hung {
		l.reserveHung = step.Later(l.reserveHung, t.SentAt)
	} else if t.reserved {
		l.reserveAnswered = step.Later(l.reserveAnswered, t.SentAt)
	}
}

// Status returns how the limiter is doing.
func (l *Limiter[T]) Status() Status {
	status := Status{Backlog: l.backlog.Len(), Out: len(l.out), Abandoned: l.abandoned, Window: l.options.Window}
	if l.saturation.holds(l.step.Now) {
		status.Window = l.saturation.window()
	}
	if oldest := l.backlog.Front(); oldest != nil {
		status.WaitingSince = oldest.Value.(*Ticket[T]).addedAt
	}
	if len(l.out) >= l.options.MaxCalls {
		status.FullSince = l.lastActivity
	}
	return status
}
