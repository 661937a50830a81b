package lease

import runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

// copies recognises the events that come twice, as two leases are open.
type copies struct {
	overlapping bool
	// firstOn holds the lease that first brought each event of the latest overlap. It
	// is kept until the next, as the new lease may bring its copy after the old has ended.
	firstOn map[eventKey]int
}

// eventKey identifies an event. CRI gives it no number, but stamps it once for all subscribers.
type eventKey struct {
	containerID string
	kind        runtimeapi.ContainerEventType
	createdAt   int64
}

func keyOf(event *runtimeapi.ContainerEventResponse) eventKey {
	return eventKey{containerID: event.GetContainerId(), kind: event.GetContainerEventType(), createdAt: event.GetCreatedAt()}
}

func (c *copies) beginOverlap() {
	c.overlapping = true
	c.firstOn = map[eventKey]int{}
}

func (c *copies) endOverlap() { c.overlapping = false }

// isCopy reports whether another lease has already brought the event.
func (c *copies) isCopy(r received) bool {
	lease, seen := c.firstOn[keyOf(r.event)]
	return seen && lease != r.lease
}

// note remembers the event if another lease may bring it too.
func (c *copies) note(r received) {
	if c.overlapping {
		c.firstOn[keyOf(r.event)] = r.lease
	}
}
