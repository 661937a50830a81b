package inspections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

// failures is the containers whose status cannot be read.
type failures struct {
	containers map[*container]struct{}
	// changes counts the failures that have begun or ended.
	changes uint64
	kinds   [2]kindFailures
}

// kindFailures is how one kind of status call is doing.
type kindFailures struct {
	// pods counts those with a failure, of which there has been one ever since podsSince.
	pods                  int
	podsSince, lastAnswer time.Time
}

func (k *kindFailures) quietSince() time.Time { return step.Later(k.podsSince, k.lastAnswer) }

// failure lasts from a container's first stuck or failed call to its next answer.
type failure struct {
	reason pleg.Reason
	since  time.Time
	// first is the call that began it, and orders failures of the same age.
	first step.CallID
	err   error
	// slow is set if the last call passed InspectTimeout, however it then ended.
	slow bool
	// notFound is a problem, but no error for readers: the runtime did answer.
	notFound bool
}

func (i *Inspections) setFailure(call *call, reason pleg.Reason, err error) {
	c, all := call.container, &i.failures
	if c.failure == nil {
		c.failure, c.backoff = &failure{since: call.sentAt, first: call.id}, 0
		all.containers[c] = struct{}{}
		all.changes++
		kind := &all.kinds[c.kind()]
		if c.pod.failing[c.kind()]++; c.pod.failing[c.kind()] == 1 {
			if kind.pods++; kind.pods == 1 {
				kind.podsSince = call.sentAt
			}
		}
		i.step.Log(step.Log{Err: err, Message: "Status cannot be read", Keys: c.logKeys("reason", reason, "call", reply.StatusCall(c.record.Ref))})
	}
	c.failure.reason, c.failure.err, c.failure.notFound = reason, err, false
	c.failure.slow = i.step.Now.Sub(call.sentAt) >= i.options.InspectTimeout
	if i.markUnpublished(c.pod); reason == pleg.ReasonStatusStuck {
		i.publishNow(c.pod)
	}
}

func (i *Inspections) endFailure(c *container) {
	if c.failure == nil {
		return
	}
	i.step.Log(step.Log{Message: "Status is no longer a problem", Keys: c.logKeys(
		"reason", c.failure.reason, "duration", i.step.Now.Sub(c.failure.since), "removed", c.record.State == fanout.Absent)})
	delete(i.failures.containers, c)
	i.failures.changes++
	if c.pod.failing[c.kind()]--; c.pod.failing[c.kind()] == 0 {
		i.failures.kinds[c.kind()].pods--
	}
	// A reader that was given the error waits for an event before it tries again.
	c.failure, c.backoff, c.pod.wake = nil, 0, true
	i.publishNow(c.pod)
}

// RetryFailures ends every back-off, for a runtime that has come back.
func (i *Inspections) RetryFailures() {
	for _, c := range i.failures.oldestFirst() {
		if c.backoff = 0; c.state == scheduled {
			i.becomeQueued(c, limiter.Routine)
		}
	}
}

func (f *failures) oldestFirst() []*container {
	return slices.SortedFunc(maps.Keys(f.containers), func(a, b *container) int { return cmp.Compare(a.failure.first, b.failure.first) })
}

func (c *container) inspectError(now time.Time) *pleg.InspectError {
	return &pleg.InspectError{
		Pod: c.pod.record.Ref, Container: c.record.Ref, Call: reply.StatusCall(c.record.Ref),
		Age: now.Sub(c.failure.since), Err: c.failure.err,
	}
}

func (c *container) logKeys(more ...any) []any {
	return slices.Concat(c.pod.logKeys(), []any{"containerID", c.record.Ref.ID, "containerName", c.record.Ref.Name}, more)
}
