package inspections

import (
	"slices"
	"sort"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// publication is what a pod's readers have, and what they have yet to be told.
type publication struct {
	published *pleg.PodStatus
	lastIPs   []string
	// publishBy is when the pod is published, whatever it still waits for. It is zero
	// while the cache holds all that is known.
	publishBy time.Time
	// untold is nil in most pods most of the time. Read it through news.
	untold *news
	// wake asks for a PodSync at the next publication, and wakeWhenDone at the
	// next one that waits for nothing.
	wake, wakeWhenDone bool
}

// news is what goes with a pod's next publication.
type news struct {
	// removals are the changes of the containers that have gone.
	removals []fanout.Change
	// noticedAt is when the oldest unpublished change was first looked for.
	noticedAt time.Time
	// signalledAt is when the latest unpublished signal came.
	signalledAt time.Time
}

func (p *pod) news() *news {
	if p.untold == nil {
		p.untold = &news{}
	}
	return p.untold
}

// markUnpublished notes that more is known of the pod than the cache holds. It is
// published when its containers have answered, or by the deadline at the latest.
func (i *Inspections) markUnpublished(p *pod, deadline time.Time) {
	if p.publishBy.IsZero() {
		i.unpublished = append(i.unpublished, p)
	}
	p.publishBy = step.Earlier(p.publishBy, deadline)
}

// Publish adds the pods that are ready to the step's writes.
func (i *Inspections) Publish() {
	i.unpublished = slices.DeleteFunc(i.unpublished, func(p *pod) bool {
		if !p.publishBy.IsZero() && (!p.awaitsAnswers() || i.step.Due(p.publishBy)) {
			signalledAt := p.news().signalledAt
			i.publish(p)
			i.inspectSiblings(p, signalledAt)
		}
		return p.publishBy.IsZero()
	})
}

func (p *pod) awaitsAnswers() bool { return slices.ContainsFunc(p.containers, (*container).awaited) }

func (i *Inspections) publish(p *pod) {
	now := i.step.Now
	update := fanout.Update{Time: now, Pod: p.snapshot(), Gone: len(p.containers) == 0, Changes: p.news().removals, Wake: p.wake}
	if p.wakeWhenDone && !p.awaitsAnswers() {
		update.Wake, p.wakeWhenDone = true, false
	}
	entry := cache.Entry{Status: update.Pod, FreshAsOf: p.freshAsOf()}
	var oldest *failure
	for _, c := range p.containers {
		if c.known != c.reported {
			update.Changes = append(update.Changes, c.report(c.known))
		}
		if c.hidden() && c.known != absent {
			update.Hidden = append(update.Hidden, fanout.Change{Container: c.record.Ref, To: c.known.state(), Status: c.status.Container, Initial: true})
		}
		if c.failure != nil && !c.failure.notFound && (oldest == nil || c.failure.first < oldest.first) {
			oldest, entry.Err = c.failure, c.inspectError(now)
		}
	}
	i.step.Pods = append(i.step.Pods, step.PodWrite{Entry: entry, Update: update, Events: update.Events(), Delay: now.Sub(step.Earlier(p.news().noticedAt, now))})
	p.publication = publication{published: update.Pod, lastIPs: p.lastIPs, wakeWhenDone: p.wakeWhenDone}
}

// report records the state as reported and returns the change.
func (c *container) report(to phase) fanout.Change {
	change := fanout.Change{Container: c.record.Ref, From: c.reported.state(), To: to.state(), Status: c.status.Container}
	change.Initial = c.reported == absent && to == c.initial
	c.reported = to
	return change
}

// freshAsOf returns the start of the latest list whose every difference has been
// inspected. It is zero while the pod's status shows a container that has never answered.
func (p *pod) freshAsOf() time.Time {
	fresh := p.listedAt
	for _, c := range p.containers {
		if c.uninspected() && !c.hidden() {
			return time.Time{}
		}
		if c.requiredFrom != 0 && c.freshAsOf.Before(fresh) {
			fresh = c.freshAsOf
		}
	}
	return fresh
}

// snapshot builds the pod's status from each container's last good one.
func (p *pod) snapshot() *pleg.PodStatus {
	status := &pleg.PodStatus{PodRef: p.record.Ref, IPs: p.lastIPs, ListedAt: p.listedAt}
	// The sandboxes come last.
	containers := sort.Search(len(p.containers), func(n int) bool { return p.containers[n].record.Ref.Sandbox })
	var active *container
	for n, c := range p.containers[containers:] {
		if c.hidden() {
			continue
		}
		status.Sandboxes = append(status.Sandboxes, pleg.Sandbox{ID: c.record.Ref.ID, State: c.bestPhase().state(), Listed: c.record.ListedSandbox, Status: c.status.Sandbox})
		if ready := c.bestPhase() == running; ready && n == 0 {
			active, status.IPs = c, reply.SandboxIPs(c.status.Sandbox)
		} else if ready && active == nil {
			status.IPs = nil
		}
	}
	if p.record.Mixed {
		status.IPs = nil
	}
	status.Containers = slices.Grow(status.Containers, containers)
	for _, c := range p.containers[:containers] {
		if sandboxID := c.record.ListedContainer.GetPodSandboxId(); !c.hidden() {
			status.Containers = append(status.Containers, pleg.Container{
				ID: c.record.Ref.ID, Name: c.record.Ref.Name, SandboxID: sandboxID,
				State: c.bestPhase().state(), Active: active != nil && sandboxID == active.record.Ref.ID,
				Listed: c.record.ListedContainer, Status: c.status.Container, HookResult: c.hookResult,
			})
		}
	}
	return status
}
