package feed

import (
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
)

// sandboxLabels holds each sandbox's by its id, as the event of its removal no longer has them.
type sandboxLabels map[string]map[string]string

// of returns the labels of the event's sandbox or, for a whole pod, of its first. They
// are nil if unknown.
func (known sandboxLabels) of(event pleg.Event) map[string]string {
	id := event.Container.ID
	for _, sandbox := range event.Pod.Sandboxes {
		if event.Type == pleg.PodSync {
			return selector.Known(sandbox.Listed.GetLabels())
		}
		if sandbox.ID == id {
			known[id] = selector.Known(sandbox.Listed.GetLabels())
		}
	}
	labels := known[id]
	if event.Type == pleg.ContainerRemoved {
		delete(known, id)
	}
	return labels
}
