package inspections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Status is how the status calls are doing.
type Status struct {
	limiter.Status
	// Failures counts the containers whose status cannot be read, and FailureChanges
	// the times that one has begun or ended.
	Failures       int
	FailureChanges uint64
	Silences       [2]Silence
}

// Silence says that one kind of call fails in some pods, and has succeeded in none since a time.
type Silence struct {
	Call  pleg.Call
	Pods  int
	Since time.Time
}

// Status returns how the status calls are doing.
func (i *Inspections) Status() Status {
	return Status{Status: i.limiter.Status(), Failures: len(i.failing), FailureChanges: i.failureChanges, Silences: i.silences}
}

// Problems describes each failure, the oldest first.
func (i *Inspections) Problems(now time.Time) (problems []pleg.Problem) {
	for _, c := range i.oldestFailuresFirst() {
		err := c.inspectError(now)
		problems = append(problems, pleg.Problem{Reason: c.failure.reason, Since: c.failure.since, Pod: err.Pod, Container: err.Container, Call: err.Call, Err: err})
	}
	return problems
}

// failure lasts from a container's first stuck or failed call to its next answer.
type failure struct {
	reason pleg.Reason
	since  time.Time
	// first is the call that began it, and orders failures of the same age.
	first step.CallID
	err   error
	// notFound is a problem, but no error for readers: the runtime did answer.
	notFound bool
}

func (i *Inspections) setFailure(call *call, reason pleg.Reason, err error) {
	c, silence := call.Value.container, &i.silences[call.Kind]
	if c.failure == nil {
		c.failure, c.backoff = &failure{since: call.SentAt, first: call.Value.id}, 0
		i.failing[c] = struct{}{}
		i.failureChanges++
		if c.pod.failing[c.kind()]++; c.pod.failing[c.kind()] == 1 {
			if silence.Pods++; silence.Pods == 1 {
				silence.Since = step.Later(silence.Since, call.SentAt)
			}
		}
		i.step.Log(step.Log{Err: err, Message: "Status cannot be read", Keys: c.logKeys("reason", reason, "call", reply.StatusCall(c.record.Ref))})
	}
	c.failure.reason, c.failure.err, c.failure.notFound = reason, err, false
	if reason == pleg.ReasonStatusStuck {
		i.markUnpublished(c.pod, i.step.Now)
	}
}

func (i *Inspections) endFailure(c *container) {
	if c.failure == nil {
		return
	}
	i.step.Log(step.Log{Message: "Status is no longer a problem", Keys: c.logKeys(
		"reason", c.failure.reason, "duration", i.step.Now.Sub(c.failure.since), "removed", c.record.State == fanout.Absent)})
	delete(i.failing, c)
	i.failureChanges++
	if c.pod.failing[c.kind()]--; c.pod.failing[c.kind()] == 0 {
		i.silences[c.kind()].Pods--
	}
	// A reader that was given the error waits for an event before it tries again.
	c.failure, c.backoff, c.pod.wake = nil, 0, true
	i.markUnpublished(c.pod, i.step.Now)
}

// RetryFailures ends every back-off, for a runtime that has come back.
func (i *Inspections) RetryFailures() {
	for _, c := range i.doubted {
		if c.state == doubted {
			i.becomeIdle(c)
			i.becomeQueued(c, limiter.Routine)
		}
	}
	for _, c := range i.oldestFailuresFirst() {
		if c.backoff = 0; c.state == scheduled {
			i.becomeQueued(c, limiter.Routine)
		}
	}
}

func (i *Inspections) oldestFailuresFirst() []*container {
	return slices.SortedFunc(maps.Keys(i.failing), func(a, b *container) int { return cmp.Compare(a.failure.first, b.failure.first) })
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
