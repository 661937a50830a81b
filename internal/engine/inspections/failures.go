package inspections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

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

// Silence says that one kind of call fails in some pods, and has succeeded in none since a time.
type Silence struct {
	Call  pleg.Call
	Pods  int
	Since time.Time
}

// failures sums up the containers that have a failure.
type failures struct {
	containers map[*container]struct{}
	// changes counts the times that one has begun or ended.
	changes  uint64
	silences [kinds]Silence
}

func newFailures() failures {
	return failures{
		containers: map[*container]struct{}{},
		silences:   [kinds]Silence{containerKind: {Call: pleg.CallContainerStatus}, sandboxKind: {Call: pleg.CallPodSandboxStatus}},
	}
}

func (f *failures) add(c *container) {
	f.containers[c] = struct{}{}
	f.changes++
	silence := &f.silences[c.kind()]
	if silence.Pods == 0 {
		// A node that was not asked was not silent.
		silence.Since = times.Later(silence.Since, c.failure.since)
	}
	if c.pod.failing[c.kind()] == 0 {
		silence.Pods++
	}
	c.pod.failing[c.kind()]++
}

func (f *failures) remove(c *container) {
	delete(f.containers, c)
	f.changes++
	c.pod.failing[c.kind()]--
	if c.pod.failing[c.kind()] == 0 {
		f.silences[c.kind()].Pods--
	}
}

func (f *failures) noteAnswer(answered kind, now time.Time) { f.silences[answered].Since = now }

func (f *failures) anyButNotFound(of kind) bool {
	for c := range f.containers {
		if c.kind() == of && !c.failure.notFound {
			return true
		}
	}
	return false
}

func (f *failures) oldestFirst() []*container {
	return slices.SortedFunc(maps.Keys(f.containers), func(a, b *container) int { return cmp.Compare(a.failure.first, b.failure.first) })
}

func (i *Inspections) setFailure(failed *call, reason pleg.Reason, err error) {
	c := failed.container
	if c.failure == nil {
		c.failure = &failure{since: failed.sentAt(), first: failed.id()}
		c.backoff = 0
		i.failures.add(c)
		i.step.Log(step.Log{Err: err, Message: "Status cannot be read", Keys: c.logKeys("reason", reason, "call", reply.StatusCall(c.record.Ref))})
	}
	c.failure.reason = reason
	c.failure.err = err
	c.failure.notFound = false
	if reason == pleg.ReasonStatusStuck {
		i.markUnpublished(c.pod, i.step.Now)
	}
}

func (i *Inspections) endFailure(c *container) {
	if c.failure == nil {
		return
	}
	i.failures.remove(c)
	c.failure = nil
	c.backoff = 0
	// A reader that was given the error waits for an event before it tries again.
	c.pod.wake = true
	i.markUnpublished(c.pod, i.step.Now)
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
