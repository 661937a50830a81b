package limiter

import (
	"cmp"
	"container/list"
	"slices"
	"time"
)

// reserveTimeouts is for how many times StuckAfter a pod stays in the reserve: one wait for a
// place, and two calls. Any longer, and the reserve would feed a backlog into a queue.
const reserveTimeouts = 3

// Priority says where a call waits.
type Priority uint8

// The priorities.
const (
	// Routine joins the back of its pod's calls, and its pod the back of the reserve.
	Routine Priority = iota
	// Change goes to the front of both.
	Change
	// Optional goes to the front of the background.
	Optional
	// Retry is likely to hang or fail, and joins the back of the background.
	Retry
)

type laneName uint8

const (
	// reserve has the pods that have just asked, so that they pass a backlog. Each of them is
	// in the critical or the ordinary lane as well.
	reserve laneName = iota
	critical
	ordinary
	background
	laneCount
)

type lane struct {
	// flows holds a *flow for each pod that has calls waiting.
	flows list.List
	// pending counts the pending calls that this lane sent.
	pending int
	// lastTurn is the number of its latest call, among all that have been sent.
	lastTurn uint64
}

// Pod groups the calls that take turns as one. Its zero value works.
type Pod[T any] struct {
	// These are nil while no such call waits, as in most pods most of the time.
	foreground *flow[T]
	background *flow[T]
	// out counts its pending and stuck calls.
	out       int32
	pending   int32
	abandoned int32
	critical  bool
}

// flow is a pod's waiting calls in the foreground, or in the background.
type flow[T any] struct {
	pod *Pod[T]
	// tickets is never empty while the flow is in a lane.
	tickets list.List
	lane    laneName
	inLane  *list.Element
	// sentInTurn counts its calls since it last went to the back of its lane.
	sentInTurn int
	// inReserve is nil while it is not in the reserve, which it last joined at arrivedAt.
	inReserve *list.Element
	arrivedAt time.Time
}

// Add queues a call.
func (l *Limiter[T]) Add(pod *Pod[T], value T, priority Priority, now time.Time) *Ticket[T] {
	f := l.flowFor(pod, priority)
	ticket := &Ticket[T]{Value: value, Priority: priority, addedAt: now, flow: f}
	ticket.inFlow = f.tickets.PushBack(ticket)
	switch priority {
	case Change:
		f.tickets.MoveToFront(ticket.inFlow)
		fallthrough
	case Routine:
		ticket.inBacklog = l.backlog.PushBack(ticket)
		l.joinReserve(f, priority == Change, now)
	case Optional:
		l.lanes[background].flows.MoveToFront(f.inLane)
	}
	return ticket
}

// SetCritical gives a pod's calls the critical lane and the front of the reserve, or takes
// those away.
func (l *Limiter[T]) SetCritical(pod *Pod[T], isCritical bool, now time.Time) {
	if pod.critical == isCritical {
		return
	}
	pod.critical = isCritical
	if f := pod.foreground; f != nil {
		l.lanes[f.lane].flows.Remove(f.inLane)
		l.joinLane(f, pod.foregroundLane())
		l.joinReserve(f, isCritical, now)
	}
}

// Critical reports what SetCritical last set.
func (p *Pod[T]) Critical() bool { return p.critical }

func (p *Pod[T]) foregroundLane() laneName {
	if p.critical {
		return critical
	}
	return ordinary
}

func (l *Limiter[T]) flowFor(pod *Pod[T], priority Priority) *flow[T] {
	own := &pod.foreground
	name := pod.foregroundLane()
	if priority == Optional || priority == Retry {
		own = &pod.background
		name = background
	}
	if *own == nil {
		*own = &flow[T]{pod: pod}
		l.joinLane(*own, name)
	}
	return *own
}

func (l *Limiter[T]) joinLane(f *flow[T], name laneName) {
	f.lane = name
	f.inLane = l.lanes[name].flows.PushBack(f)
}

// joinReserve puts a critical pod that has no change behind those that have, so that the retries
// of such pods keep no change waiting.
func (l *Limiter[T]) joinReserve(f *flow[T], atFront bool, now time.Time) {
	flows := &l.lanes[reserve].flows
	if f.inReserve == nil {
		f.inReserve = flows.PushBack(f)
	}
	switch {
	case atFront:
		flows.MoveToFront(f.inReserve)
	case f.pod.critical:
		flows.MoveBefore(f.inReserve, l.firstWithoutChange(f))
	}
	f.arrivedAt = now
}

// firstWithoutChange searches the reserve as far as the flow, which is in it.
func (l *Limiter[T]) firstWithoutChange(upTo *flow[T]) *list.Element {
	element := l.lanes[reserve].flows.Front()
	for element != upTo.inReserve && element.Value.(*flow[T]).tickets.Front().Value.(*Ticket[T]).Priority == Change {
		element = element.Next()
	}
	return element
}

func (l *Limiter[T]) leaveReserve(f *flow[T]) {
	if f.inReserve != nil {
		l.lanes[reserve].flows.Remove(f.inReserve)
		f.inReserve = nil
	}
}

// dequeue takes a call that waits out of every list.
func (l *Limiter[T]) dequeue(ticket *Ticket[T]) {
	if ticket.inBacklog != nil {
		l.backlog.Remove(ticket.inBacklog)
	}
	f := ticket.flow
	f.tickets.Remove(ticket.inFlow)
	if f.tickets.Len() > 0 {
		return
	}
	l.lanes[f.lane].flows.Remove(f.inLane)
	l.leaveReserve(f)
	if f.lane == background {
		f.pod.background = nil
	} else {
		f.pod.foreground = nil
	}
}

// lanesInTurn puts first the lane with the fewest pending calls, and among equals the one
// that has waited longest. So busy lanes share the window evenly.
func (l *Limiter[T]) lanesInTurn() [laneCount]laneName {
	names := [laneCount]laneName{reserve, critical, ordinary, background}
	slices.SortStableFunc(names[:], func(a, b laneName) int {
		return cmp.Or(cmp.Compare(l.lanes[a].pending, l.lanes[b].pending), cmp.Compare(l.lanes[a].lastTurn, l.lanes[b].lastTurn))
	})
	return names
}

// pick returns the flow whose turn it is in the lane, or nil.
func (l *Limiter[T]) pick(name laneName, now time.Time) *flow[T] {
	if name == reserve {
		return l.pickFromReserve(now)
	}
	return l.withFewestOut(name)
}

// pickFromReserve gives a pod one place at a time, so that a pod which hangs costs only that.
// In a long queue a stuck call holds that place too, or each answer would bring several calls.
// It drops the pods whose time is up.
func (l *Limiter[T]) pickFromReserve(now time.Time) *flow[T] {
	queueIsLong := l.window(now) < l.limits.Window
	element := l.lanes[reserve].flows.Front()
	for element != nil {
		f := element.Value.(*flow[T])
		element = element.Next()
		switch {
		case now.Sub(f.arrivedAt) >= reserveTimeouts*l.limits.StuckAfter:
			l.leaveReserve(f)
		case f.pod.out == 0, f.pod.pending == 0 && !queueIsLong:
			return f
		}
	}
	return nil
}

// withFewestOut returns the first of the pods with the fewest calls out. Among hangs, each pod
// is so asked once before any is asked twice, and one that answers goes on at once.
func (l *Limiter[T]) withFewestOut(name laneName) *flow[T] {
	var best *flow[T]
	for element := l.lanes[name].flows.Front(); element != nil; element = element.Next() {
		f := element.Value.(*flow[T])
		switch {
		case name == background && l.leaksTooMuch(f.pod):
		case f.pod.out == 0:
			return f
		case int(f.pod.pending) < l.perPod() && (best == nil || f.pod.out < best.pod.out):
			best = f
		}
	}
	return best
}

// leaksTooMuch holds back the retries of a pod whose calls ignore their cancellation, once
// such calls fill half of MaxCalls. Otherwise one pod could in the end use up all of it.
func (l *Limiter[T]) leaksTooMuch(pod *Pod[T]) bool {
	return pod.abandoned > 0 && l.abandoned >= l.limits.MaxCalls/2
}

// perPod is how many pending calls a pod may have, and how many it sends in one turn.
func (l *Limiter[T]) perPod() int { return max(leastPerPod, l.share(podShare)) }

// takeTurn removes the flow's first call, and sends a flow that has had its turn to the back.
func (l *Limiter[T]) takeTurn(f *flow[T]) *Ticket[T] {
	f.sentInTurn++
	if f.sentInTurn == l.perPod() {
		f.sentInTurn = 0
		l.lanes[f.lane].flows.MoveToBack(f.inLane)
	}
	ticket := f.tickets.Front().Value.(*Ticket[T])
	l.dequeue(ticket)
	return ticket
}
