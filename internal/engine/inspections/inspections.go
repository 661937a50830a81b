// Package inspections owns what is known of each container's status: the answer
// that it owes, its failure if it has one, and when its pod is published.
package inspections

import (
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Inspections follows the records, and reads the statuses that their changes call for.
type Inspections struct {
	step    *step.Step
	options *pleg.Options
	records *records.Records
	limiter *limiter.Limiter[request]

	pods       map[*records.Pod]*pod
	containers map[*records.Container]*container
	// reinspect holds, by pod UID, the requests that wait for the next list.
	reinspect map[string]struct{}
	// attempts is ordered by time.
	attempts       []attempt
	unpublished    []*pod
	doubted        []*container
	failing        map[*container]struct{}
	failureChanges uint64
	silences       [2]Silence
	sweep          sweep
	canaries       [2]canary
}

type pod struct {
	record *records.Pod
	// containers is in the order of the record's.
	containers []*container
	queue      limiter.Pod[request]
	critical   bool
	// differs is set while a listing that calls for an inspection is taken in.
	differs bool
	// listedAt is the record's ListedAt, as of the last listing that was taken in.
	listedAt time.Time
	listedBy step.CallID
	// failing counts the failures of each kind.
	failing [2]int32
	publication
}

// New returns the inspections of an empty node.
func New(s *step.Step, options *pleg.Options, known *records.Records) *Inspections {
	return &Inspections{
		step: s, options: options, records: known, limiter: limiter.New[request](s, options),
		pods: map[*records.Pod]*pod{}, containers: map[*records.Container]*container{},
		reinspect: map[string]struct{}{}, failing: map[*container]struct{}{},
		silences: [2]Silence{{Call: pleg.CallContainerStatus}, {Call: pleg.CallPodSandboxStatus}},
	}
}

// Request cuts the back-offs of a pod that someone asks about to a period. With
// reinspect, the pod's next list has all of it read again.
func (i *Inspections) Request(podUID string, reinspect bool) {
	if reinspect {
		i.reinspect[podUID] = struct{}{}
	}
	if p := i.pods[i.records.Pod(podUID)]; p != nil {
		for _, c := range p.containers {
			soonest := step.Later(c.last.start.Add(c.last.took+i.options.Period), i.step.Now)
			if c.failure != nil && c.state == scheduled && c.next.at.After(soonest) {
				i.becomeScheduled(c, retry, soonest)
			}
		}
	}
}

// Signal reads a container unless shownBy says that the signal is old news: its status
// shows it, or a list does and a status is on its way. The rest of the pod is read once
// that is published, so that the event waits for one call only.
func (i *Inspections) Signal(record *records.Container, shownBy func(pleg.State) bool) {
	c := i.containers[record]
	if shownBy(c.known.state()) || c.unconfirmed && shownBy(c.listed.state()) {
		return
	}
	if c.noticedAt.IsZero() {
		i.noticeChange(c, i.step.Now)
	}
	c.pod.critical, c.pod.news().signalledAt = i.critical(c.pod), i.step.Now
	i.inspect(c, limiter.Change)
}

// Poll reads one running container's status, unless a call waits or is out.
func (i *Inspections) Poll(id string) {
	if c := i.containers[i.records.Find(id)]; c != nil && c.known == running && c.wantedFrom == 0 && !c.notFound() {
		i.inspect(c, limiter.Change)
	}
}

// RunningAt returns when a container's last call was sent, if that showed it running.
func (i *Inspections) RunningAt(id string) time.Time {
	if c := i.containers[i.records.Find(id)]; c != nil && c.known == running && c.last.err == nil && !c.notFound() {
		return c.last.start
	}
	return time.Time{}
}

// Apply takes in a listing's changes. A pod that differs is inspected, and one that
// does not is fresh again.
func (i *Inspections) Apply(changes *records.Changes) {
	i.limiter.SawList(changes.Start, changes.SandboxesTook)
	for _, record := range changes.Changed {
		if i.pods[record.Pod] == nil {
			i.pods[record.Pod] = &pod{record: record.Pod}
		}
		if i.containers[record] == nil {
			i.containers[record] = &container{record: record, pod: i.pods[record.Pod]}
		}
		c, listed := i.containers[record], phaseOf(record.State)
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
			i.markUnpublished(c.pod, i.step.Now.Add(i.options.InspectTimeout))
		default:
			i.noticeChange(c, changes.Start)
			c.listed, c.unconfirmed, c.pod.differs = listed, true, true
		}
	}
	for _, record := range changes.Pods {
		i.settle(i.pods[record], changes)
	}
	i.step.ListedAt, i.step.ListedNode = changes.Start, changes.Complete && changes.PodUID == ""
	if i.step.ListedNode {
		clear(i.reinspect)
	}
}

func (i *Inspections) remove(c *container, listStart time.Time) {
	if c.state == asked {
		// Its readers have been waiting since the call was sent.
		i.markUnpublished(c.pod, c.call.SentAt.Add(i.options.InspectTimeout))
	}
	delete(i.containers, c.record)
	i.becomeIdle(c)
	c.wantedFrom, c.pod.differs = 0, true
	i.endFailure(c)

	// What the statuses showed is published first. A start that was held back for
	// want of a status has waited long enough.
	news, last := c.pod.news(), c.known
	if c.unconfirmed && c.listed == running && last == created || last == absent {
		last = c.listed
	}
	if last != c.reported {
		news.removals = append(news.removals, c.report(last))
	}
	news.removals = append(news.removals, c.report(absent))
	news.noticedAt = step.Earlier(news.noticedAt, step.Earlier(c.noticedAt, listStart))
	i.markUnpublished(c.pod, i.step.Now.Add(i.options.InspectTimeout))
}

func (i *Inspections) settle(p *pod, changes *records.Changes) {
	uid, previous := p.record.Ref.UID, p.listedAt
	if p.listedAt = p.record.ListedAt; changes.Complete {
		p.listedBy = changes.ID
	}
	_, reinspect := i.reinspect[uid]
	reinspect = reinspect && changes.Complete
	if !p.differs && !reinspect {
		for _, c := range p.containers {
			// containerd's list and status can disagree for a while, so nothing waits for that to end.
			if c.state == idle && c.disagrees() {
				i.backOff(c)
			}
		}
		if p.publishBy.IsZero() && p.freshAsOf().Equal(changes.Start) {
			i.step.Refreshed = append(i.step.Refreshed, uid)
		}
		return
	}

	p.containers, p.differs = make([]*container, 0, len(p.record.Containers)), false
	for _, record := range p.record.Containers {
		c := i.containers[record]
		if p.containers = append(p.containers, c); c.requiredFrom == 0 {
			c.freshAsOf = previous
		}
		if reinspect || !c.finished() {
			c.requiredFrom = i.step.NextCallID()
		}
	}
	if p.published == nil {
		// A pod that is listed must never read as empty.
		i.publish(p)
	}
	i.inspectPod(p, reinspect)
	if reinspect {
		delete(i.reinspect, uid)
		if p.wakeWhenDone = true; !p.awaitsAnswers() {
			i.markUnpublished(p, i.step.Now.Add(i.options.InspectTimeout))
		}
	}
	if len(p.containers) == 0 {
		i.publish(p)
		delete(i.pods, p.record)
	}
}

// inspectPod wants a new answer from each container that can still change, or from all.
func (i *Inspections) inspectPod(p *pod, all bool) {
	p.critical = i.critical(p)
	for _, c := range p.containers {
		if all || !c.finished() {
			i.inspect(c, limiter.Routine)
		}
	}
}

// inspectSiblings reads each container that can still change, and has not been asked
// since the pod's signal. No signal or list tells of new resources, for one.
func (i *Inspections) inspectSiblings(p *pod, signalledAt time.Time) {
	for _, c := range p.containers {
		if !c.finished() && c.wantedFrom == 0 && c.last.start.Before(signalledAt) {
			i.inspect(c, limiter.Routine)
		}
	}
}

// inspectDeadSandboxes reads those beside c that still have an IP. No list shows that
// one has lost it, so it is looked for whenever its pod changes.
func (i *Inspections) inspectDeadSandboxes(c *container) {
	for _, sibling := range c.pod.containers {
		dead := sibling.record.Ref.Sandbox && sibling.known == exited && sibling.state == idle
		if sibling != c && dead && phaseOf(sibling.record.State) != absent && !sibling.finished() {
			i.inspect(sibling, limiter.Routine)
		}
	}
}

func (i *Inspections) critical(p *pod) bool {
	if sandbox := p.record.FirstSandbox(); sandbox != nil && reply.Static(sandbox.ListedSandbox) {
		return true
	}
	critical, err := safely.Result(func() (bool, error) { return i.options.Critical != nil && i.options.Critical(p.published), nil })
	if err != nil {
		i.step.Log(step.Log{Err: err, Message: "The Critical option panicked", Keys: p.logKeys()})
	}
	return critical
}

func (p *pod) logKeys() []any {
	return []any{"pod", klog.KRef(p.record.Ref.Namespace, p.record.Ref.Name), "podUID", p.record.Ref.UID}
}
