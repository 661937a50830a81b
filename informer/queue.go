package informer

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// maxDeleted is how many deleted containers wait for the handler before others are dropped.
const maxDeleted = 4096

type callKind uint8

const (
	callStart callKind = iota
	callUpdate
	callExit
	callDelete
	// callSynced follows the last opening call.
	callSynced
)

// call is one call of the handler.
type call struct {
	kind           callKind
	old, container *Container
	initial        bool
	backlog        *backlog
	queuedAt       time.Time
}

// backlog is one container's share of the queue, whose lock guards it. Updates merge,
// so it holds at most a start, an update, an exit and a deletion.
type backlog struct {
	calls []*list.Element
	// last is the container as last queued, and nil until its start or exit is.
	last *Container
	// begun is set once the handler has heard of the container, and so must hear the rest.
	begun bool
}

// queue holds the calls that wait for the handler. Adding to it never blocks.
type queue struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// changed is signalled when a call is added, or the queue is closed.
	changed sync.Cond
	calls   list.List // of *call
	// running is the call that the handler is in, or nil.
	running *call
	deleted int
	dropped uint64
	closed  bool
}

func newQueue(clock clock.PassiveClock) *queue {
	q := &queue{clock: clock}
	q.changed.L = &q.mu
	return q
}

// change queues the call, if any, that brings the handler to this state of the container.
func (q *queue) change(b *backlog, container *Container, initial bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	next := &call{old: b.last, container: container, initial: initial, backlog: b}
	switch {
	case container.State == pleg.StateExited && (b.last == nil || b.last.State != pleg.StateExited):
		next.kind = callExit
	case b.last == nil && container.State == pleg.StateRunning:
		next.kind = callStart
	case b.last == nil || !isUpdate(*b.last, *container):
		return
	default:
		next.kind = callUpdate
	}
	b.last = container
	if next.kind == callUpdate && len(b.calls) > 0 {
		waiting := b.calls[len(b.calls)-1].Value.(*call)
		if waiting.kind == callUpdate || waiting.container.State == container.State {
			waiting.container = container
			return
		}
	}
	q.push(next)
}

// delete queues the deletion of a container that has had a call or, if too many wait, drops the container's whole life.
func (q *queue) delete(b *backlog, container *Container) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.last == nil {
		return
	}
	if b.begun || q.deleted < maxDeleted {
		q.deleted++
		q.push(&call{kind: callDelete, container: container, backlog: b})
		return
	}
	for _, element := range b.calls {
		q.calls.Remove(element)
	}
	b.calls = nil
	q.dropped++
}

func (q *queue) markSynced() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.push(&call{kind: callSynced, backlog: &backlog{}})
}

func (q *queue) push(c *call) {
	c.queuedAt = q.clock.Now()
	c.backlog.calls = append(c.backlog.calls, q.calls.PushBack(c))
	q.changed.Signal()
}

// pop waits for the next call. It returns nil once the queue is closed and empty.
func (q *queue) pop() *call {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running = nil
	for q.calls.Len() == 0 {
		if q.closed {
			return nil
		}
		q.changed.Wait()
	}
	c := q.calls.Remove(q.calls.Front()).(*call)
	c.backlog.calls[0] = nil
	c.backlog.calls = c.backlog.calls[1:]
	c.backlog.begun = true
	q.running = c
	if c.kind == callDelete {
		q.deleted--
	}
	return c
}

// describe counts the call that the handler is in towards the lag.
func (q *queue) describe() pleg.SubscriberReport {
	q.mu.Lock()
	defer q.mu.Unlock()
	report := pleg.SubscriberReport{Pending: q.calls.Len()}
	oldest := q.running
	if oldest == nil && q.calls.Len() > 0 {
		oldest = q.calls.Front().Value.(*call)
	}
	if oldest != nil {
		report.Lag = q.clock.Since(oldest.queuedAt)
	}
	return report
}

// countDropped counts a container that never reached the queue.
func (q *queue) countDropped() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropped++
}

func (q *queue) droppedSoFar() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Signal()
}
