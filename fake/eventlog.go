package fake

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// eventSlots is how far the runtime gets ahead of its slowest subscriber.
const eventSlots = 100

// eventLog holds the events that some subscriber, or the next one, has yet to
// read. Positions count from the first event ever.
type eventLog struct {
	entries []logEntry
	// first is the position of entries[0], which is that of the slowest subscriber.
	first          int
	subscribers    []*stream
	everSubscribed bool
	faults         []*activeStreamFault
	changed        signal
}

type logEntry struct {
	event *runtimeapi.ContainerEventResponse
	added time.Time
}

// announce tells subscribers of a change to a sandbox or to one of its containers.
func (r *Runtime) announce(sandbox *Sandbox, id string, kind runtimeapi.ContainerEventType) {
	if r.options.NoEventStream || r.outages > 0 {
		return
	}
	containers := sandbox.containers
	if r.traits.eventsSpanPod {
		containers = sandbox.pod.containers()
	}
	r.distort(&runtimeapi.ContainerEventResponse{
		ContainerId:        id,
		ContainerEventType: kind,
		CreatedAt:          r.wallClock().UnixNano(),
		PodSandboxStatus:   sandbox.status(),
		ContainersStatuses: containerStatuses(containers),
	}, r.events.faults)
}

// enqueue adds an event that has passed the stream's faults.
func (r *Runtime) enqueue(event *runtimeapi.ContainerEventResponse) {
	log := &r.events
	r.expireBacklog()
	unwanted := len(log.subscribers) == 0 && log.everSubscribed && r.traits.backlogAge == 0
	full := r.traits.queueLimit > 0 && len(log.entries) >= r.traits.queueLimit
	if unwanted || full || r.outages > 0 {
		return
	}
	log.entries = append(log.entries, logEntry{event: event, added: r.options.Clock.Now()})
	log.changed.fire()
}

func (r *Runtime) expireBacklog() {
	log := &r.events
	if len(log.subscribers) > 0 || r.traits.backlogAge == 0 {
		return
	}
	for len(log.entries) > 0 && r.options.Clock.Since(log.entries[0].added) > r.traits.backlogAge {
		log.discardBefore(log.first + 1)
	}
}

func (l *eventLog) end() int { return l.first + len(l.entries) }

func (l *eventLog) discardBefore(position int) {
	n := position - l.first
	clear(l.entries[:n])
	l.entries, l.first = l.entries[n:], position
}

// subscribe gives a lone subscriber the backlog, and any other only what is new.
func (l *eventLog) subscribe(s *stream) {
	s.position = l.end()
	if len(l.subscribers) == 0 {
		s.position = l.first
	}
	l.subscribers, l.everSubscribed = append(l.subscribers, s), true
}

// unsubscribe loses whatever s alone had yet to read.
func (l *eventLog) unsubscribe(s *stream) {
	l.subscribers = without(l.subscribers, s)
	l.discardRead()
}

// take returns the next event for s, or nil if there is none or s is too far
// ahead of the slowest subscriber.
func (l *eventLog) take(s *stream) *runtimeapi.ContainerEventResponse {
	if s.position >= min(l.end(), l.first+eventSlots) {
		return nil
	}
	event := l.entries[s.position-l.first].event
	s.position++
	l.discardRead()
	return event
}

func (l *eventLog) discardRead() {
	slowest := l.end()
	for _, s := range l.subscribers {
		slowest = min(slowest, s.position)
	}
	l.discardBefore(slowest)
	l.changed.fire()
}

// congested says whether a subscriber is so far behind that no slot is free.
func (l *eventLog) congested() bool { return len(l.subscribers) > 0 && len(l.entries) > eventSlots }

// reset forgets what a restarted runtime would.
func (l *eventLog) reset() {
	l.discardBefore(l.end())
	l.everSubscribed = false
}
