package inspections

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/times"
)

// Apply takes in a listing's changes. A pod that differs is inspected, and one that
// does not is fresh again.
func (i *Inspections) Apply(changes *records.Changes) {
	if changes.First {
		i.firstListAt = changes.Start
	}
	for _, record := range changes.Changed {
		i.takeChange(i.containerOf(record), changes)
	}
	for _, record := range changes.Pods {
		i.takePod(i.pods[record], changes)
	}
	i.step.ListedAt = changes.Start
	i.step.ListedNode = changes.Complete && changes.PodUID == ""
	if i.step.ListedNode {
		clear(i.reinspect)
	}
}

// containerOf makes the container, and its pod, if they are new.
func (i *Inspections) containerOf(record *records.Container) *container {
	if i.pods[record.Pod] == nil {
		i.pods[record.Pod] = &pod{record: record.Pod}
	}
	if i.containers[record] == nil {
		i.containers[record] = &container{record: record, pod: i.pods[record.Pod]}
	}
	return i.containers[record]
}

func (i *Inspections) takeChange(c *container, changes *records.Changes) {
	listed := phaseOf(c.record.State)
	if changes.First {
		c.initial = listed
	}
	switch {
	case listed == absent:
		i.remove(c, changes.Start)
	case listed == c.known && !c.notFound():
		// The list has caught up with a status that was read after a signal.
		c.listed = listed
		i.inspectDeadSandboxes(c)
		i.markUnpublished(c.pod, i.byTimeout(i.step.Now))
	default:
		i.noticeChange(c, changes.Start)
		c.listed = listed
		c.unconfirmed = true
		c.pod.differs = true
	}
}

func (i *Inspections) remove(c *container, listStart time.Time) {
	p := c.pod
	if c.state == asked {
		// Its readers have been waiting since the call was sent.
		i.markUnpublished(p, i.byTimeout(c.call.sentAt()))
	}
	delete(i.containers, c.record)
	i.becomeIdle(c)
	i.endFailure(c)
	c.wantedFrom = 0
	p.differs = true

	// What the statuses showed is published first. A start that was held back for
	// want of a status has waited long enough.
	last := c.known
	startHeldBack := c.unconfirmed && c.listed == running && c.known == created
	if startHeldBack || c.known == absent {
		last = c.listed
	}
	if last != c.reported {
		p.noteRemoval(c.report(last))
	}
	p.noteRemoval(c.report(absent))
	p.noteNoticed(times.Earlier(c.noticedAt, listStart))
	i.markUnpublished(p, i.byTimeout(i.step.Now))
}

func (i *Inspections) takePod(p *pod, changes *records.Changes) {
	previousList := p.listedAt
	p.listedAt = p.record.ListedAt
	reinspect := false
	if changes.Complete {
		p.listedBy = changes.ID
		_, reinspect = i.reinspect[p.record.Ref.UID]
	}
	if p.differs || reinspect {
		i.takeChangedPod(p, previousList, reinspect)
	} else {
		i.takeUnchangedPod(p, changes.Start)
	}
}

func (i *Inspections) takeUnchangedPod(p *pod, listStart time.Time) {
	for _, c := range p.containers {
		// containerd's list and status can disagree for a while, so nothing waits for that to end.
		if c.state == idle && c.disagrees() {
			i.backOff(c)
		}
	}
	if p.publishBy.IsZero() && p.freshAsOf().Equal(listStart) {
		i.step.Refreshed = append(i.step.Refreshed, p.record.Ref.UID)
	}
}

// takeChangedPod wants a new answer from each container that can still change or, for a
// reinspection, from all. The pod is no fresher until it has them.
func (i *Inspections) takeChangedPod(p *pod, previousList time.Time, reinspect bool) {
	p.differs = false
	p.containers = make([]*container, len(p.record.Containers))
	for n, record := range p.record.Containers {
		c := i.containers[record]
		p.containers[n] = c
		if c.requiredFrom == 0 {
			c.freshAsOf = previousList
		}
		if reinspect || !c.finished() {
			c.requiredFrom = i.step.NextCallID()
		}
	}
	if p.published == nil {
		// A pod that is listed must never read as empty.
		i.publish(p)
	}
	i.rank(p)
	// Each change goes to the front, which leaves the newest container first.
	for _, c := range slices.Backward(p.containers) {
		if reinspect || !c.finished() {
			i.inspect(c, limiter.Routine)
		}
	}
	if reinspect {
		delete(i.reinspect, p.record.Ref.UID)
		p.wakeWhenDone = true
	}
	if reinspect && !p.awaitsAnswers() {
		i.markUnpublished(p, i.byTimeout(i.step.Now))
	}
	if len(p.containers) == 0 {
		i.publish(p)
		delete(i.pods, p.record)
	}
}

// inspectDeadSandboxes reads those beside c that still have an IP. No list shows that
// one has lost it, so it is looked for whenever its pod changes.
func (i *Inspections) inspectDeadSandboxes(c *container) {
	for _, sibling := range c.pod.containers {
		deadSandbox := sibling.kind() == sandboxKind && sibling.known == exited
		stillListed := phaseOf(sibling.record.State) != absent
		if sibling != c && deadSandbox && stillListed && sibling.state == idle && !sibling.finished() {
			i.inspect(sibling, limiter.Routine)
		}
	}
}
