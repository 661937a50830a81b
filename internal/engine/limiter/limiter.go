// Package limiter decides which status call may go out now.
package limiter

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// urgentRun is how many urgent calls may pass an ordinary one, so that nobody starves.
const urgentRun = 3

// Limiter holds the calls that wait, and counts those that are out.
type Limiter[T any] struct {
	step                      *step.Step
	options                   *pleg.Options
	urgent, ordinary, retries list.List
	passed                    int
	out                       []*Ticket[T]
	window
}

// Pod is the key of one pod's calls.
type Pod[T any] struct{}

// Want describes a call.
type Want struct {
	Kind          int
	Urgent, Retry bool
}

// Ticket is one call, from Add to Remove or Done.
type Ticket[T any] struct {
	Value T
	call
	queue   *list.List
	element *list.Element
}

type call struct {
	Want
	Canary          bool
	addedAt, sentAt time.Time
	cancelled       bool
}

// Status is how the limiter is doing.
type Status struct {
	Backlog, Out, Abandoned, Window int
	WaitingSince                    time.Time
}

// New returns a limiter with no calls.
func New[T any](s *step.Step, options *pleg.Options) *Limiter[T] {
	return &Limiter[T]{step: s, options: options, window: window{size: options.Window, full: options.Window, timeout: options.InspectTimeout}}
}

// Add queues a call.
func (l *Limiter[T]) Add(_ *Pod[T], value T, want Want) *Ticket[T] {
	t := &Ticket[T]{Value: value, call: call{Want: want, addedAt: l.step.Now}, queue: &l.ordinary}
	if want.Retry {
		t.queue = &l.retries
	} else if want.Urgent {
		t.queue = &l.urgent
	}
	t.element = t.queue.PushBack(t)
	return t
}

// Remove drops a call that waits.
func (*Limiter[T]) Remove(t *Ticket[T]) { t.queue.Remove(t.element) }

func (l *Limiter[T]) backlog() int { return l.urgent.Len() + l.ordinary.Len() }

// Next returns a call that may go out, or nil. The caller sends or removes it.
func (l *Limiter[T]) Next() *Ticket[T] {
	if l.backlog()+l.retries.Len() == 0 {
		return nil
	}
	l.step.WakeAt(l.saturatedUntil())
	first, retries := l.room(l.step.Now, func(yield func(*call) bool) {
		for _, t := range l.out {
			yield(&t.call)
		}
	})
	switch {
	case l.backlog() > 0 && first > 0 && len(l.out) < l.options.MaxCalls:
		if l.ordinary.Len() == 0 {
			return l.urgent.Front().Value.(*Ticket[T])
		}
		if l.passed++; l.urgent.Len() > 0 && l.passed <= urgentRun {
			return l.urgent.Front().Value.(*Ticket[T])
		}
		l.passed = 0
		return l.ordinary.Front().Value.(*Ticket[T])
	case l.retries.Len() > 0 && retries > 0 && len(l.out) < max(1, l.options.MaxCalls/2):
		return l.retries.Front().Value.(*Ticket[T])
	}
	return nil
}

// Send counts the call as out.
func (l *Limiter[T]) Send(t *Ticket[T]) {
	l.Remove(t)
	t.sentAt, l.lastActivity, l.out = l.step.Now, l.step.Now, append(l.out, t)
}

// Cancel notes that a call was cancelled.
func (l *Limiter[T]) Cancel(t *Ticket[T]) {
	if t.cancelled = true; l.step.Now.Sub(t.sentAt) >= l.options.CallTimeout {
		l.sawCancel(&t.call)
	}
}

// Done ends a call that has returned.
func (l *Limiter[T]) Done(t *Ticket[T], failed bool) {
	l.out, l.lastReturn = slices.DeleteFunc(l.out, func(o *Ticket[T]) bool { return o == t }), l.step.Now
	if !failed && !t.cancelled {
		l.sawAnswer(l.step.Now, &t.call)
	}
}

// SawIdle forgets a saturation if nothing waits.
func (l *Limiter[T]) SawIdle() {
	if l.backlog() == 0 {
		l.kinds = [2]pace{}
	}
}

// SawList takes the time of a sandbox list.
func (l *Limiter[T]) SawList(start time.Time, took time.Duration) {
	if !l.lastReturn.After(start) && (len(l.out) == 0 || l.out[0].sentAt.After(start)) {
		l.sawLoneList(l.step.Now, took)
	}
}

// WantsCanary returns the kind to test a saturation with, and the newest call that waits, or nil.
func (l *Limiter[T]) WantsCanary(last time.Time) (int, *Ticket[T]) {
	now := l.step.Now
	if l.backlog() == 0 || !l.saturated(now) || l.canariesLeft == 0 || !l.step.Due(step.Later(l.lastActivity, last).Add(l.timeout)) {
		return 0, nil
	}
	l.canariesLeft--
	newest := cmp.Or(l.urgent.Back(), l.ordinary.Back()).Value.(*Ticket[T])
	if now.Before(l.kinds[0].saturatedUntil) {
		return 0, newest
	}
	return 1, newest
}

// Status returns how the limiter is doing.
func (l *Limiter[T]) Status() Status {
	status := Status{Backlog: l.backlog(), Out: len(l.out), Window: l.size}
	for _, front := range []*list.Element{l.urgent.Front(), l.ordinary.Front()} {
		if front != nil {
			status.WaitingSince = step.Earlier(status.WaitingSince, front.Value.(*Ticket[T]).addedAt)
		}
	}
	for _, t := range l.out {
		if t.cancelled {
			status.Abandoned++
		}
	}
	return status
}
