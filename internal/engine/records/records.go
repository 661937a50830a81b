// Package records holds what the lists have shown, and says how each list differs
// from the one before. Other owners read its records and never change them.
package records

import (
	"cmp"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Records is every pod that the lists have shown.
type Records struct {
	pods map[string]*Pod
	// ordered holds the same pods, oldest first, as map order is not repeatable.
	ordered               []*Pod
	sandboxes, containers map[string]*Container
	// listings numbers the listings, so that each can mark what it shows.
	listings uint64
	// census is nil from a change until the next count.
	census *pleg.Census
}

// Pod is one pod's record.
type Pod struct {
	Ref pleg.PodRef
	// Containers holds the containers and then the sandboxes, each in the kubelet's order.
	Containers []*Container
	// ListedAt is the start of the latest complete listing that covered the pod.
	ListedAt time.Time
	// Mixed is set for good once the record has held parts of several pods, which share a
	// UID or have none. It then has no name and no IP, as those would be another pod's.
	Mixed bool

	// changedBy is the last listing that changed one of its containers.
	changedBy uint64
}

// Container is the record of a container or a sandbox.
type Container struct {
	Pod *Pod
	Ref pleg.ContainerRef
	// State is as last listed, and [fanout.Absent] once it has been removed.
	State           pleg.State
	ListedSandbox   *runtimeapi.PodSandbox
	ListedContainer *runtimeapi.Container

	// listedBy is the last listing that showed it.
	listedBy uint64
}

// New returns the records of an empty node.
func New() *Records {
	return &Records{pods: map[string]*Pod{}, sandboxes: map[string]*Container{}, containers: map[string]*Container{}}
}

// Pods returns every pod, the oldest first.
func (r *Records) Pods() []*Pod { return r.ordered }

// Pod returns the pod with the UID, or nil.
func (r *Records) Pod(uid string) *Pod { return r.pods[uid] }

// Find returns the container or sandbox with the id, or nil.
func (r *Records) Find(id string) *Container { return cmp.Or(r.containers[id], r.sandboxes[id]) }

// Census counts the records.
func (r *Records) Census() pleg.Census {
	if r.census != nil {
		return *r.census
	}
	census := pleg.Census{Pods: len(r.ordered)}
	for _, pod := range r.ordered {
		if slices.ContainsFunc(pod.Containers, func(c *Container) bool { return c.Ref.Sandbox && c.State == pleg.StateRunning }) {
			census.RunningPods++
		}
		for _, c := range pod.Containers {
			switch {
			case c.Ref.Sandbox:
			case c.State == pleg.StateCreated:
				census.CreatedContainers++
			case c.State == pleg.StateRunning:
				census.RunningContainers++
			case c.State == pleg.StateExited:
				census.ExitedContainers++
			default:
				census.UnknownContainers++
			}
		}
	}
	r.census = &census
	return census
}

// FirstSandbox returns the only sandbox that can give the pod its name, its IPs
// and its active containers, or nil.
func (p *Pod) FirstSandbox() *Container {
	if i := slices.IndexFunc(p.Containers, func(c *Container) bool { return c.Ref.Sandbox }); i >= 0 {
		return p.Containers[i]
	}
	return nil
}

// Filterable reports whether a list filtered by the pod's label shows all of it.
func (p *Pod) Filterable() bool {
	return p.Ref.UID != "" && !slices.ContainsFunc(p.Containers, func(c *Container) bool {
		return c.Ref.Sandbox && c.ListedSandbox.GetLabels()[reply.PodUIDLabel] != p.Ref.UID
	})
}
