package fake

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"
)

// eventLog is the buffer of a runtime that gives every event to every
// subscriber. It holds the events that some subscriber, or the next one, has yet
// to read. Positions count from the first event ever.
type eventLog struct {
	clock clock.PassiveClock
	// backlogAge and limit are the traits backlogAge and queueLimit.
	backlogAge time.Duration
	limit      int

	entries []logEntry
	// first is the position of entries[0], which is that of the slowest subscriber.
	first          int
	positions      map[*stream]int
	everSubscribed bool
}

type logEntry struct {
	event *runtimeapi.ContainerEventResponse
	added time.Time
}

func (l *eventLog) add(event *runtimeapi.ContainerEventResponse) {
	l.expireBacklog()
	unwanted := len(l.positions) == 0 && l.everSubscribed && l.backlogAge == 0
	full := l.limit > 0 && len(l.entries) >= l.limit
	if !unwanted && !full {
		l.entries = append(l.entries, logEntry{event: event, added: l.clock.Now()})
	}
}

func (l *eventLog) expireBacklog() {
	if len(l.positions) > 0 || l.backlogAge == 0 {
		return
	}
	for len(l.entries) > 0 && l.clock.Since(l.entries[0].added) > l.backlogAge {
		l.discardBefore(l.first + 1)
	}
}

func (l *eventLog) end() int { return l.first + len(l.entries) }

func (l *eventLog) discardBefore(position int) {
	n := position - l.first
	clear(l.entries[:n])
	l.entries = l.entries[n:]
	l.first = position
}

// subscribe gives a lone subscriber the backlog, and any other only what is new.
func (l *eventLog) subscribe(s *stream) {
	l.expireBacklog()
	position := l.end()
	if len(l.positions) == 0 {
		position = l.first
	}
	l.positions[s] = position
	l.everSubscribed = true
}

func (l *eventLog) unsubscribe(s *stream, _ bool) {
	delete(l.positions, s)
	l.discardRead()
}

// take has nothing for a subscriber that is too far ahead of the slowest.
func (l *eventLog) take(s *stream) *runtimeapi.ContainerEventResponse {
	position := l.positions[s]
	if position >= min(l.end(), l.first+eventSlots) {
		return nil
	}
	event := l.entries[position-l.first].event
	l.positions[s]++
	l.discardRead()
	return event
}

func (l *eventLog) discardRead() {
	slowest := l.end()
	for _, position := range l.positions {
		slowest = min(slowest, position)
	}
	l.discardBefore(slowest)
}

// congested is true when a subscriber is so far behind that no slot is free,
// unless the runtime would rather drop events.
func (l *eventLog) congested() bool {
	return l.limit == 0 && len(l.positions) > 0 && len(l.entries) > eventSlots
}
