package inspections

import (
	"cmp"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Status is how the containers' statuses are doing.
type Status struct {
	// Failures counts the containers whose status cannot be read.
	Failures int
	// FailureChanges counts the times that a failure has begun or ended.
	FailureChanges uint64
	Silences       [kinds]Silence
}

// Status returns how the containers' statuses are doing.
func (i *Inspections) Status() Status {
	return Status{Failures: len(i.failures.containers), FailureChanges: i.failures.changes, Silences: i.failures.silences}
}

// Silence returns that of ContainerStatus or of PodSandboxStatus.
func (i *Inspections) Silence(call pleg.Call) Silence {
	if call == pleg.CallPodSandboxStatus {
		return i.failures.silences[sandboxKind]
	}
	return i.failures.silences[containerKind]
}

// Problems describes each failure, the oldest first.
func (i *Inspections) Problems(now time.Time) (problems []pleg.Problem) {
	for _, c := range i.failures.oldestFirst() {
		err := c.inspectError(now)
		problems = append(problems, pleg.Problem{Reason: c.failure.reason, Since: c.failure.since, Pod: err.Pod, Container: err.Container, Call: err.Call, Err: err})
	}
	return problems
}

// Progress is where one container's status stands. It is zero for a container that has gone.
type Progress struct {
	// CanBeAsked is set unless an answer is wanted already.
	CanBeAsked bool
	// Awaited is set while its pod waits for that answer.
	Awaited bool
	Stuck   bool
	Failing bool
	Exited  bool
}

// Progress returns where the container's status stands.
func (i *Inspections) Progress(record *records.Container) Progress {
	c := i.containers[record]
	if c == nil {
		return Progress{}
	}
	return Progress{
		CanBeAsked: c.wantedFrom == 0,
		Awaited:    c.awaited(),
		Stuck:      c.state == stuck,
		Failing:    c.failure != nil,
		Exited:     c.bestPhase() == exited,
	}
}

// Lags reports whether the container is listed, and its status has yet to reach the state.
func (i *Inspections) Lags(id string, state pleg.State) bool {
	c := i.find(id)
	return c != nil && c.known < phaseOf(state)
}

// LastTook returns how long a container's last call took.
func (i *Inspections) LastTook(id string) time.Duration {
	if c := i.find(id); c != nil {
		return c.last.took
	}
	return 0
}

// RunningAt returns when a container's last call was sent, if that showed it running.
func (i *Inspections) RunningAt(id string) time.Time {
	if c := i.find(id); c != nil && c.known == running && c.last.err == nil && !c.notFound() {
		return c.last.start
	}
	return time.Time{}
}

// Slowest returns the slowest call of each of the slowest containers, the slowest first.
func (i *Inspections) Slowest(now time.Time, count int) (slowest []pleg.InspectTiming) {
	for _, record := range i.Records.Pods() {
		for _, c := range i.pods[record].containers {
			timing := c.slowestCall(now)
			if timing.Start.IsZero() || len(slowest) == count && timing.Duration <= slowest[count-1].Duration {
				continue
			}
			slowest = append(slowest[:min(len(slowest), count-1)], timing)
			slices.SortStableFunc(slowest, func(a, b pleg.InspectTiming) int { return cmp.Compare(b.Duration, a.Duration) })
		}
	}
	return slowest
}

// slowestCall weighs the last call that has ended and the one that is out.
func (c *container) slowestCall(now time.Time) pleg.InspectTiming {
	switch {
	case c.state < asked || now.Sub(c.call.sentAt()) < c.last.took:
		return c.timing(c.last.start, c.last.start.Add(c.last.took), c.last.err)
	case c.state == stuck:
		return c.timing(c.call.sentAt(), now, c.failure.err)
	default:
		return c.timing(c.call.sentAt(), now, nil)
	}
}

func (c *container) timing(start, end time.Time, err error) pleg.InspectTiming {
	return pleg.InspectTiming{
		Pod: c.pod.record.Ref, Container: c.record.Ref, Call: reply.StatusCall(c.record.Ref),
		Start: start, Duration: end.Sub(start), Err: err,
	}
}
