package fanout

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// Absent is the state of a container before it is seen and after it has gone.
const Absent pleg.State = ""

// Change is one container's move from one state to another.
type Change struct {
	Container pleg.ContainerRef
	From, To  pleg.State
	// Status is the container's last good status, if it has one.
	Status *runtimeapi.ContainerStatus
	// Initial is set if the container was in its new state before anybody looked.
	Initial bool
}

// Update is one publication of a pod.
type Update struct {
	Time    time.Time
	Pod     *pleg.PodStatus
	Gone    bool
	Changes []Change
	// Hidden holds the transition from nothing of each container that has been reported,
	// and that Pod leaves out. A late subscriber must hear of it before its removal.
	Hidden []Change
	// Wake asks for a PodSync unless something started or died. A removal is not
	// enough, as the kubelet does not wake for one.
	Wake bool
}

// Events returns the kubelet's events for the update.
func (u Update) Events() []pleg.Event {
	var events []pleg.Event
	for _, change := range u.Changes {
		if eventType, ok := change.wakingEvent(); ok {
			events = append(events, u.event(eventType, change))
		}
		if change.To == Absent && change.From != Absent {
			events = append(events, u.event(pleg.ContainerRemoved, change))
		}
	}
	if u.Wake && !u.startsOrDies() {
		events = append(events, u.event(pleg.PodSync, Change{}))
	}
	return events
}

func (u Update) event(eventType pleg.EventType, change Change) pleg.Event {
	return pleg.Event{Type: eventType, Time: u.Time, Pod: u.Pod, Container: change.Container, Status: change.Status, Initial: change.Initial}
}

func (u Update) startsOrDies() bool {
	for _, change := range u.Changes {
		if _, ok := change.wakingEvent(); ok {
			return true
		}
	}
	return false
}

// wakingEvent returns the ContainerStarted or ContainerDied of a change.
func (c Change) wakingEvent() (pleg.EventType, bool) {
	switch {
	case c.From == c.To:
		return "", false
	case c.To == pleg.StateRunning:
		return pleg.ContainerStarted, true
	case c.To == pleg.StateExited, c.To == Absent && c.From != pleg.StateExited:
		return pleg.ContainerDied, true
	default:
		return "", false
	}
}
