package feed

import (
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
)

// Filter selects pods. Its zero value selects all.
type Filter struct {
	Namespace string
	PodName   string
	Labels    selector.Selector
}

// podLabels are those of a pod's sandbox, and stay unknown while it has none.
type podLabels struct {
	values map[string]string
	known  bool
}

// learn keeps the old labels for a pod that has lost its sandboxes.
func (l *podLabels) learn(pod *pleg.PodStatus, containerID string) {
	for i, sandbox := range pod.Sandboxes {
		// Sandboxes that have no pod UID share one status, so prefer its own.
		if sandbox.ID == containerID || i == 0 && !l.known {
			*l = podLabels{values: sandbox.Listed.GetLabels(), known: true}
		}
	}
}

func (l *podLabels) learnFromInformer(c *informer.Container) {
	if c != nil && c.PodLabels != nil {
		*l = podLabels{values: c.PodLabels, known: true}
	}
}

// matches is false while the labels are unknown, or "app!=web" would select a web pod.
func (f Filter) matches(line Line, labels podLabels) bool {
	return (f.Namespace == "" || f.Namespace == line.Namespace) &&
		(f.PodName == "" || f.PodName == line.Name) &&
		(len(f.Labels) == 0 || labels.known && f.Labels.Matches(labels.values))
}
