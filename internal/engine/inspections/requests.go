package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// Request cuts the back-offs of a pod that someone asks about to a period. With
// reinspect, the pod's next list has all of it read again.
func (i *Inspections) Request(podUID string, reinspect bool) {
	// Whoever asks would not want the answer deferred.
	delete(i.syncing, podUID)
	if reinspect {
		i.reinspect[podUID] = struct{}{}
	}
	p := i.pods[i.Records.Pod(podUID)]
	if p == nil {
		return
	}
	i.endDeferrals(p)
	for _, c := range p.containers {
		soonest := times.Later(c.last.start.Add(c.last.took+i.options.Period), i.step.Now)
		if c.failure != nil && c.state == scheduled && c.attempt.at.After(soonest) {
			i.becomeScheduled(c, retry, soonest)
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
	c.pod.noteSignal(i.step.Now)
	i.rank(c.pod)
	i.inspect(c, limiter.Change)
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

// Poll reads the status of a container that has not exited, unless an answer is wanted already.
func (i *Inspections) Poll(id string) {
	if c := i.find(id); c != nil && c.known != exited && c.wantedFrom == 0 && !c.notFound() {
		i.inspect(c, limiter.Change)
	}
}

// Ask reads the status of a container whose [Progress] has CanBeAsked.
func (i *Inspections) Ask(record *records.Container, priority limiter.Priority) {
	i.inspect(i.containers[record], priority)
}

// RetryFailures ends every back-off, for a runtime that has come back.
func (i *Inspections) RetryFailures() {
	for _, c := range i.awaitingList {
		if c.state == awaitingList {
			i.requeue(c)
		}
	}
	for _, c := range i.failures.oldestFirst() {
		c.backoff = 0
		if c.state == scheduled {
			i.requeue(c)
		}
	}
}

// rank marks a static pod as critical, and has any other put to the Critical option.
func (i *Inspections) rank(p *pod) {
	if sandbox := p.record.FirstSandbox(); sandbox != nil && reply.Static(sandbox.ListedSandbox) {
		i.Dispatcher.SetCritical(&p.queue, true)
	} else if i.options.Critical != nil {
		i.step.Ranks = append(i.step.Ranks, step.Rank{Pod: p.published, Critical: p.queue.Critical()})
	}
}

// TakeRank takes in a new answer of the Critical option.
func (i *Inspections) TakeRank(rank step.Rank) {
	if p := i.pods[i.Records.Pod(rank.Pod.UID)]; p != nil {
		i.Dispatcher.SetCritical(&p.queue, rank.Critical)
	}
}

func (i *Inspections) find(id string) *container { return i.containers[i.Records.Find(id)] }
