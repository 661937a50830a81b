package evidence

import (
	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/pleg"
)

// names turns the ids and UIDs that the host shows into the runtime's names.
type names struct {
	byID  map[string]blame.Container
	byUID map[string]pleg.PodRef
}

func newNames(containers []blame.Container) names {
	n := names{byID: map[string]blame.Container{}, byUID: map[string]pleg.PodRef{}}
	for _, container := range containers {
		n.byID[container.Ref.ID] = container
		if container.Pod.UID != "" {
			n.byUID[container.Pod.UID] = container.Pod
		}
	}
	return n
}

func (n names) hasPod(uid string) bool {
	_, found := n.byUID[uid]
	return found
}

// podOf returns the pod that a process is in, or works for. It is zero if that is not known.
func (n names) podOf(p *hostProcess) pleg.PodRef {
	for _, id := range []string{p.helper.id, p.containerID} {
		if container, found := n.byID[id]; found {
			return container.Pod
		}
	}
	if pod, found := n.byUID[p.podUID]; found {
		return pod
	}
	return p.helper.pod
}

// subjectOf returns what a suspect holds up. A container that is being made is in no list,
// but the helper's child may already be in its pod.
func (n names) subjectOf(s *suspect) blame.Container {
	if container, found := n.byID[s.containerID]; found {
		return container
	}
	subject := blame.Container{Pod: n.podOf(s.process), Ref: pleg.ContainerRef{ID: s.containerID, Sandbox: s.process.helper.role == pleg.RoleCNI}}
	for _, p := range s.line {
		if subject.Pod == (pleg.PodRef{}) {
			subject.Pod = n.podOf(p)
		}
	}
	return subject
}
