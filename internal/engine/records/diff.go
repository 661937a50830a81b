package records

import (
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Listing is what one list showed.
type Listing struct {
	ID step.CallID
	// First is set for the first list of the node.
	First bool
	// PodUID is the scope, and empty for the node.
	PodUID string
	// Complete is set if nothing in the scope was left out. Only such a listing
	// removes a record or advances a pod's ListedAt.
	Complete   bool
	Start      time.Time
	Sandboxes  []*runtimeapi.PodSandbox
	Containers []*runtimeapi.Container
}

// Changes is how a listing differs from the records.
type Changes struct {
	*Listing
	// Changed holds the containers that are new, in a new state, or removed.
	Changed []*Container
	// Pods holds the pods in the scope. One with no containers has been removed.
	Pods []*Pod

	number uint64
	// seen counts the records that the listing shows. If that is all of them, none has gone.
	seen int
	// regrouped is set if a known container is listed under another pod.
	regrouped bool
}

// Apply takes a listing in. The result is valid until the next one.
func (r *Records) Apply(listing *Listing) *Changes {
	r.listings++
	changes := &Changes{Listing: listing, number: r.listings}
	r.seeAll(changes)
	if listing.Complete && changes.seen < len(r.sandboxes)+len(r.containers) {
		for _, pod := range r.inScope(listing) {
			r.removeUnlisted(pod, changes)
		}
		if changes.regrouped {
			// What has left one pod now joins the other.
			r.seeAll(changes)
		}
	}

	if len(changes.Changed) > 0 {
		r.census = nil
	}
	changes.Pods = r.inScope(listing)
	for _, pod := range changes.Pods {
		if listing.Complete {
			pod.ListedAt = listing.Start
		}
		if pod.changedBy == changes.number {
			pod.arrange()
		}
		if len(pod.Containers) == 0 {
			delete(r.pods, pod.Ref.UID)
		}
	}
	if len(r.pods) < len(r.ordered) {
		r.ordered = slices.DeleteFunc(slices.Clone(r.ordered), func(pod *Pod) bool { return len(pod.Containers) == 0 })
	}
	return changes
}

func (r *Records) removeUnlisted(pod *Pod, changes *Changes) {
	for _, c := range pod.Containers {
		if c.listedBy != changes.number {
			delete(r.index(c.Ref), c.Ref.ID)
			changes.setState(c, fanout.Absent)
		}
	}
	pod.Containers = slices.DeleteFunc(pod.Containers, func(c *Container) bool { return c.State == fanout.Absent })
}

func (l *Listing) covers(podUID string) bool { return l.PodUID == "" || l.PodUID == podUID }

func (r *Records) inScope(listing *Listing) []*Pod {
	if listing.PodUID == "" {
		return r.ordered
	}
	if pod := r.pods[listing.PodUID]; pod != nil {
		return []*Pod{pod}
	}
	return nil
}

func (r *Records) index(ref pleg.ContainerRef) map[string]*Container {
	if ref.Sandbox {
		return r.sandboxes
	}
	return r.containers
}

// seeAll takes in each item. A runtime's client hands an unchanged item back as it was, so
// most of a list of the node costs one lookup each, and none of the item's labels is read.
func (r *Records) seeAll(changes *Changes) {
	for _, listed := range changes.Sandboxes {
		if c := r.sandboxes[listed.GetId()]; c != nil && c.ListedSandbox == listed && changes.PodUID == "" {
			changes.mark(c)
			continue
		}
		ref := pleg.ContainerRef{ID: listed.GetId(), Sandbox: true}
		usable := ref.ID != "" && listed.GetMetadata() != nil
		if c := r.see(changes, listed.GetMetadata().GetUid(), ref, usable); c != nil {
			c.ListedSandbox = listed
			changes.setState(c, reply.SandboxState(listed.GetState()))
		}
	}
	for _, listed := range changes.Containers {
		if c := r.containers[listed.GetId()]; c != nil && c.ListedContainer == listed && changes.PodUID == "" {
			changes.mark(c)
			continue
		}
		ref := pleg.ContainerRef{ID: listed.GetId(), Name: listed.GetMetadata().GetName()}
		usable := ref.ID != "" && listed.GetMetadata() != nil && listed.GetImage() != nil
		if c := r.see(changes, listed.GetLabels()[reply.PodUIDLabel], ref, usable); c != nil {
			// A dead container keeps its first listing, so that the pod's snapshots share it.
			if state := reply.ContainerState(listed.GetState()); state != c.State || state != pleg.StateExited {
				c.ListedContainer = listed
				changes.setState(c, state)
			}
		}
	}
}

// see marks an item as listed, even in an unusable form or without its pod's UID,
// which is no removal. It returns the record to update, or nil: for a repeat of an
// id, an item that the filter should have kept out, or one that has changed pods.
func (r *Records) see(changes *Changes, podUID string, ref pleg.ContainerRef, usable bool) *Container {
	c := r.index(ref)[ref.ID]
	if c == nil && usable && changes.covers(podUID) {
		if r.pods[podUID] == nil {
			r.pods[podUID] = &Pod{Ref: pleg.PodRef{UID: podUID}}
			r.ordered = append(r.ordered, r.pods[podUID])
		}
		c = &Container{Pod: r.pods[podUID], Ref: ref}
		r.index(ref)[ref.ID] = c
		c.Pod.Containers = append(c.Pod.Containers, c)
	}
	if c == nil || c.listedBy == changes.number || !changes.covers(c.Pod.Ref.UID) {
		return nil
	}
	if changes.PodUID == "" && podUID != "" && podUID != c.Pod.Ref.UID {
		changes.regrouped = true
		return nil
	}
	changes.mark(c)
	if !usable {
		return nil
	}
	return c
}

// mark notes that the listing shows the container, however often it does.
func (c *Changes) mark(container *Container) {
	if container.listedBy != c.number {
		container.listedBy = c.number
		c.seen++
	}
}

func (c *Changes) setState(container *Container, state pleg.State) {
	if container.State != state {
		container.State = state
		container.Pod.changedBy = c.number
		c.Changed = append(c.Changed, container)
	}
}
