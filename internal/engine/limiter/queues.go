package limiter

import (
	"container/list"
	"time"
)

// Pod is the key of one pod's calls. Its zero value works.
type Pod[T any] struct {
	// These are nil while no call waits, as in most pods most of the time.
	first, retries *flow[T]
	// out counts its uncancelled calls.
	out int
	// answered is set if a call has succeeded since the last retry was sent.
	answered                bool
	arrival                 *list.Element
	arrivedAt, suspectUntil time.Time
}

// flow is a pod's waiting calls, and its place in a queue.
type flow[T any] struct {
	pod     *Pod[T]
	tickets list.List
	// lastChange keeps the changes of one step in their order.
	lastChange *Ticket[T]
	queue      *list.List
	inQueue    *list.Element
	sentInTurn int
}

// perPod is how many young calls a pod may have, and how many it sends in a turn.
func (l *Limiter[T]) perPod() int { return max(4, l.options.Window/4) }

// justCame allows for one wait for a place, and for the call that then takes it.
func (l *Limiter[T]) justCame(at time.Time) bool { return l.age(at) < 2*l.options.InspectTimeout }

// Add queues a call.
func (l *Limiter[T]) Add(pod *Pod[T], value T, want Want) *Ticket[T] {
	own, queue := &pod.first, &l.ordinary
	if want.Need == Retry {
		own, queue = &pod.retries, &l.retries
	} else if want.Critical {
		queue = &l.critical
	}
	f := *own
	if f == nil {
		f = &flow[T]{pod: pod, queue: queue}
		*own, f.inQueue = f, queue.PushBack(f)
	}
	t := &Ticket[T]{Value: value, Want: want, flow: f, addedAt: l.step.Now}
	t.inFlow = f.tickets.PushBack(t)
	if want.Need == Retry {
		if pod.answered {
			queue.MoveToFront(f.inQueue)
		}
		return t
	}

	if t.inBacklog = l.backlog.PushBack(t); pod.arrival == nil {
		pod.arrival, pod.arrivedAt = l.arrivals.PushBack(pod), l.step.Now
	}
	if want.Need == Change {
		if f.tickets.MoveToFront(t.inFlow); f.lastChange != nil && f.lastChange.addedAt.Equal(t.addedAt) {
			f.tickets.MoveAfter(t.inFlow, f.lastChange.inFlow)
		}
		f.lastChange, pod.arrivedAt = t, l.step.Now
		// Among the changes of one step, those of critical pods stay ahead.
		for l.arrivals.MoveToFront(pod.arrival); !want.Critical && l.criticalAndNew(pod.arrival.Next()); {
			l.arrivals.MoveAfter(pod.arrival, pod.arrival.Next())
		}
	}
	return t
}

func (l *Limiter[T]) criticalAndNew(arrival *list.Element) bool {
	return arrival != nil && arrival.Value.(*Pod[T]).first.front().Critical && l.age(arrival.Value.(*Pod[T]).arrivedAt) == 0
}

// Remove drops a call that waits.
func (l *Limiter[T]) Remove(t *Ticket[T]) {
	f := t.flow
	if t.inBacklog != nil {
		l.backlog.Remove(t.inBacklog)
	}
	if f.tickets.Remove(t.inFlow); f.tickets.Len() == 0 {
		if f.queue.Remove(f.inQueue); t.Need == Retry {
			f.pod.retries = nil
		} else {
			f.pod.first = nil
			l.dropArrival(f.pod)
		}
	}
}

func (l *Limiter[T]) dropArrival(pod *Pod[T]) {
	if pod.arrival != nil {
		l.arrivals.Remove(pod.arrival)
		pod.arrival = nil
	}
}

// takeTurn removes a call that is being sent. A turn among the retries is one call.
func (l *Limiter[T]) takeTurn(t *Ticket[T]) {
	f := t.flow
	if f.sentInTurn++; t.Need == Retry || f.sentInTurn == l.perPod() {
		f.queue.MoveToBack(f.inQueue)
		f.sentInTurn = 0
	}
	f.pod.answered = f.pod.answered && t.Need != Retry
	l.Remove(t)
}

// nextArrival returns a call for the reserve, where a pod has one young call at a time.
// The reserve must not work through a backlog of hangs. So once it has met one, the pods
// that were waiting are soon left to their queue, unless they are critical.
func (l *Limiter[T]) nextArrival() *Ticket[T] {
	for element := l.arrivals.Front(); element != nil; {
		pod := element.Value.(*Pod[T])
		t, amongHangs := pod.first.front(), !l.reserveHung.Before(pod.arrivedAt)
		if element = element.Next(); l.step.Now.Before(pod.suspectUntil) || amongHangs && !t.Critical && !l.justCame(pod.arrivedAt) {
			l.dropArrival(pod)
		} else if pod.out == 0 || t.Need == Change && pod.out < l.perPod() && l.young(pod) == 0 {
			t.reserved = true
			return t
		}
	}
	return nil
}

// nextIn returns the call whose turn it is. Once many calls are stuck, pods with none out
// go first, so that each is soon asked. Of the others, only a change may then follow.
func (l *Limiter[T]) nextIn(queue *list.List) (change *Ticket[T]) {
	crowded := len(l.out) >= min(l.options.MaxCalls/4, 4*l.options.Window)
	for element := queue.Front(); element != nil; element = element.Next() {
		t := element.Value.(*flow[T]).front()
		if pod := t.flow.pod; pod.out == 0 || !crowded && l.young(pod) < l.perPod() {
			return t
		} else if change == nil && t.Need == Change && (l.justCame(t.addedAt) || pod.out < l.perPod()) && l.young(pod) < l.perPod() {
			change = t
		}
	}
	return change
}

func (l *Limiter[T]) young(pod *Pod[T]) (count int) {
	for _, t := range l.out {
		if t.flow.pod == pod && !t.Cancelled && l.age(t.SentAt) < l.options.InspectTimeout {
			count++
		}
	}
	return count
}

func (f *flow[T]) front() *Ticket[T] { return f.tickets.Front().Value.(*Ticket[T]) }
