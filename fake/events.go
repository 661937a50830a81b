package fake

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// eventSlots is how far the runtime gets ahead of a subscriber that does not read.
const eventSlots = 100

// events is the way from a change to the subscribers: through the faults, into
// the buffer, and out on the streams.
type events struct {
	faults  []*activeStreamFault
	buffer  eventBuffer
	streams []*stream
	changed signal
}

// eventBuffer holds events until they are read, and decides who gets which.
type eventBuffer interface {
	add(event *runtimeapi.ContainerEventResponse)
	subscribe(s *stream)
	// unsubscribe loses whatever s alone had yet to read. Departed says that the
	// subscriber left, and not that the runtime ended its stream.
	unsubscribe(s *stream, departed bool)
	// take returns the next event for s, or nil.
	take(s *stream) *runtimeapi.ContainerEventResponse
	// congested says whether the calls that cause events must wait.
	congested() bool
}

// newEventBuffer returns the empty buffer of a runtime that has just started.
func (r *Runtime) newEventBuffer() eventBuffer {
	if r.traits.sharesStream {
		return &eventQueue{limit: r.traits.queueLimit}
	}
	return &eventLog{clock: r.clock, backlogAge: r.traits.backlogAge, limit: r.traits.queueLimit, positions: map[*stream]int{}}
}

// announce tells subscribers of a change to a sandbox or to one of its containers.
func (r *Runtime) announce(sandbox *Sandbox, id string, kind runtimeapi.ContainerEventType) {
	if !r.traits.hasStream || r.outages > 0 {
		return
	}
	containers := sandbox.containers
	if r.traits.eventsSpanPod {
		containers = sandbox.pod.containers()
	}
	event := &runtimeapi.ContainerEventResponse{
		ContainerId:        id,
		ContainerEventType: kind,
		CreatedAt:          r.wallClock().UnixNano(),
		ContainersStatuses: containerStatuses(containers),
	}
	if !sandbox.removed || !r.traits.announcesRemovalLate {
		event.PodSandboxStatus = sandbox.status()
	}
	r.distort(event, r.events.faults)
}

// enqueue adds an event that has passed the stream's faults.
func (r *Runtime) enqueue(event *runtimeapi.ContainerEventResponse) {
	if r.outages == 0 {
		r.events.buffer.add(event)
		r.events.changed.fire()
	}
}
