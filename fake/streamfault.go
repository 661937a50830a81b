package fake

import (
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// StreamFault is what goes wrong with events on their way to all subscribers.
type StreamFault struct {
	// Drop is the share of events that are lost, evenly spaced: 1 loses all, and
	// 0.5 every second one, as when another subscriber takes half.
	Drop float64
	// Repeat is how many more times each event is sent.
	Repeat int
	// NoPayload sends events without their sandbox and container statuses, and so
	// without a pod UID, as containerd does when it cannot look them up.
	NoPayload bool

	// Hold keeps the events back, and sends them when the fault is lifted.
	Hold bool
	// Replay lets them pass, and sends them all again when the fault is lifted.
	Replay bool
	// Reverse sends the held or replayed events newest first.
	Reverse bool
}

type activeStreamFault struct {
	StreamFault
	// dropDue is the share of an event that is due to be dropped.
	dropDue float64
	kept    []*runtimeapi.ContainerEventResponse
}

// InjectStream applies a fault to the events that arise from now on, until it
// is lifted. To keep a stream from opening, see [Runtime.Inject] and
// [Options.NoEventStream]; to break one, see [Runtime.EndStreams].
func (r *Runtime) InjectStream(fault StreamFault) (lift func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	active := &activeStreamFault{StreamFault: fault}
	r.events.faults = append(r.events.faults, active)
	return r.undo(func() {
		place := slices.Index(r.events.faults, active)
		r.events.faults = without(r.events.faults, active)
		if active.Reverse {
			slices.Reverse(active.kept)
		}
		for _, event := range active.kept {
			r.distort(event, r.events.faults[place:])
		}
		active.kept = nil
	})
}

// distort passes an event through each fault in turn, and then to the buffer.
func (r *Runtime) distort(event *runtimeapi.ContainerEventResponse, faults []*activeStreamFault) {
	if len(faults) == 0 {
		r.enqueue(event)
		return
	}
	fault := faults[0]
	fault.dropDue += fault.Drop
	if fault.dropDue >= 1 {
		fault.dropDue--
		return
	}
	if fault.NoPayload {
		event = &runtimeapi.ContainerEventResponse{
			ContainerId:        event.GetContainerId(),
			ContainerEventType: event.GetContainerEventType(),
			CreatedAt:          event.GetCreatedAt(),
		}
	}
	for range 1 + max(fault.Repeat, 0) {
		if fault.Hold || fault.Replay {
			fault.kept = append(fault.kept, event)
		}
		if !fault.Hold {
			r.distort(event, faults[1:])
		}
	}
}
