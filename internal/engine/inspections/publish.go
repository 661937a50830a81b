package inspections

import (
	"slices"
	"sort"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// publication is what a pod's readers have, and what they have yet to be told.
type publication struct {
	// wake asks for a PodSync at the next publication.
	wake bool
	// wakeWhenDone asks for one at the next publication that waits for nothing.
	wakeWhenDone bool
	// published is nil only within the step that first lists the pod.
	published *pleg.PodStatus
	// lastIPs outlast the sandbox that had them.
	lastIPs []string
	// publishBy is when the pod is published, whatever it still waits for. It is zero
	// while the cache holds all that is known.
	publishBy time.Time
	// pending is nil in most pods most of the time.
	pending *pending
}

// pending is what goes with a pod's next publication.
type pending struct {
	// removals are the changes of the containers that have gone.
	removals []fanout.Change
	// noticedAt is when the oldest unpublished change was first looked for.
	noticedAt time.Time
	// signalledAt is when the latest unpublished signal came.
	signalledAt time.Time
}

func (p *pod) noteRemoval(change fanout.Change) {
	p.ensurePending()
	p.pending.removals = append(p.pending.removals, change)
}

func (p *pod) noteNoticed(at time.Time) {
	p.ensurePending()
	p.pending.noticedAt = times.Earlier(p.pending.noticedAt, at)
}

func (p *pod) noteSignal(at time.Time) {
	p.ensurePending()
	p.pending.signalledAt = at
}

func (p *pod) ensurePending() {
	if p.pending == nil {
		p.pending = &pending{}
	}
}

func (p *pod) pendingOrZero() pending {
	if p.pending == nil {
		return pending{}
	}
	return *p.pending
}

// markUnpublished notes that more is known of the pod than the cache holds. It is
// published when its containers have answered, or by the deadline at the latest.
func (i *Inspections) markUnpublished(p *pod, deadline time.Time) {
	if p.publishBy.IsZero() {
		i.unpublished = append(i.unpublished, p)
	}
	p.publishBy = times.Earlier(p.publishBy, deadline)
}

// publishReady adds the pods that are ready to the step's writes.
func (i *Inspections) publishReady() {
	for _, p := range i.unpublished {
		switch {
		case p.publishBy.IsZero():
		case p.awaitsAnswers() && !i.step.Reached(p.publishBy):
			i.step.WakeAt(p.publishBy)
		default:
			signalledAt := p.pendingOrZero().signalledAt
			i.publish(p)
			i.inspectSiblings(p, signalledAt)
		}
	}
	i.unpublished = slices.DeleteFunc(i.unpublished, func(p *pod) bool { return p.publishBy.IsZero() })
}

func (p *pod) awaitsAnswers() bool { return slices.ContainsFunc(p.containers, (*container).awaited) }

func (i *Inspections) publish(p *pod) {
	now := i.step.Now
	pending := p.pendingOrZero()
	update := fanout.Update{Time: now, Pod: p.snapshot(), Gone: len(p.containers) == 0, Changes: pending.removals, Wake: p.wake}
	if p.wakeWhenDone && !p.awaitsAnswers() {
		update.Wake = true
		p.wakeWhenDone = false
	}
	for _, c := range p.containers {
		if c.known != c.reported {
			update.Changes = append(update.Changes, c.report(c.known))
		}
		if c.hidden() && c.known != absent {
			update.Hidden = append(update.Hidden, fanout.Change{Container: c.record.Ref, To: c.known.state(), Status: c.status.Container, Initial: true})
		}
	}
	i.step.Pods = append(i.step.Pods, step.PodWrite{
		Entry:  cache.Entry{Status: update.Pod, FreshAsOf: p.freshAsOf(), Err: p.oldestError(now)},
		Update: update,
		Events: update.Events(),
		Delay:  now.Sub(times.Earlier(pending.noticedAt, now)),
	})
	p.publication = publication{published: update.Pod, lastIPs: p.lastIPs, wakeWhenDone: p.wakeWhenDone}
}

// oldestError returns the error for the pod's readers, or nil.
func (p *pod) oldestError(now time.Time) *pleg.InspectError {
	var oldest *container
	for _, c := range p.containers {
		if c.failure != nil && !c.failure.notFound && (oldest == nil || c.failure.first < oldest.failure.first) {
			oldest = c
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest.inspectError(now)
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
	firstSandbox := sort.Search(len(p.containers), func(n int) bool { return p.containers[n].kind() == sandboxKind })
	containers := p.containers[:firstSandbox]
	sandboxes := p.containers[firstSandbox:]

	status := &pleg.PodStatus{PodRef: p.record.Ref, IPs: p.ips(sandboxes), ListedAt: p.listedAt}
	for _, c := range sandboxes {
		if !c.hidden() {
			status.Sandboxes = append(status.Sandboxes, pleg.Sandbox{ID: c.record.Ref.ID, State: c.bestPhase().state(), Listed: c.record.ListedSandbox, Status: c.status.Sandbox})
		}
	}
	hasActive := len(sandboxes) > 0 && sandboxes[0].shownRunning()
	status.Containers = slices.Grow(status.Containers, len(containers))
	for _, c := range containers {
		if c.hidden() {
			continue
		}
		sandboxID := c.record.ListedContainer.GetPodSandboxId()
		status.Containers = append(status.Containers, pleg.Container{
			ID:         c.record.Ref.ID,
			Name:       c.record.Ref.Name,
			SandboxID:  sandboxID,
			State:      c.bestPhase().state(),
			Active:     hasActive && sandboxID == sandboxes[0].record.Ref.ID,
			Listed:     c.record.ListedContainer,
			Status:     c.status.Container,
			HookResult: c.hookResult,
		})
	}
	return status
}

// ips follows the kubelet: they are the first sandbox's if that is ready, and the last
// that the pod had if none is.
func (p *pod) ips(sandboxes []*container) []string {
	switch ready := slices.IndexFunc(sandboxes, (*container).shownRunning); {
	case p.record.Mixed || ready > 0:
		return nil
	case ready == 0:
		return reply.SandboxIPs(sandboxes[0].status.Sandbox)
	default:
		return p.lastIPs
	}
}

func (c *container) shownRunning() bool { return !c.hidden() && c.bestPhase() == running }
