package inspections

import (
	"cmp"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/pleg"
)

const slowestShown = 10

// Status is how the status calls are doing.
type Status struct {
	limiter.Status
	// Failures counts the containers whose status cannot be read, and FailureChanges
	// the times that one has begun or ended.
	Failures       int
	FailureChanges uint64
	Silences       [2]Silence
}

// Silence says that calls of one kind have failed in some pods, and that none has
// succeeded in any pod since a time.
type Silence struct {
	Call  pleg.Call
	Pods  int
	Since time.Time
}

// Status returns how the status calls are doing.
func (i *Inspections) Status() Status {
	status := Status{Status: i.limiter.Status(), Failures: len(i.failures.containers), FailureChanges: i.failures.changes}
	for kind, call := range [...]pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus} {
		f := &i.failures.kinds[kind]
		status.Silences[kind] = Silence{Call: call, Pods: f.pods, Since: f.quietSince()}
	}
	return status
}

// Problems describes each failure, the oldest first.
func (i *Inspections) Problems(now time.Time) []pleg.Problem {
	problems := make([]pleg.Problem, 0, len(i.failures.containers))
	for _, c := range i.failures.oldestFirst() {
		err := c.inspectError(now)
		problems = append(problems, pleg.Problem{
			Reason: c.failure.reason, Since: c.failure.since, Pod: err.Pod, Container: err.Container, Call: err.Call, Err: err,
		})
	}
	return problems
}

// Slowest weighs each container's last finished call and the one that is out.
func (i *Inspections) Slowest(now time.Time) []pleg.InspectTiming {
	var slowest []pleg.InspectTiming
	for _, record := range i.records.Pods() {
		for _, c := range i.pods[record].containers {
			timing := c.timing(c.last.start, c.last.start.Add(c.last.took), c.last.err)
			if c.call != nil && now.Sub(c.call.sentAt) >= timing.Duration {
				if timing = c.timing(c.call.sentAt, now, nil); c.state == stuck {
					timing.Err = c.failure.err
				}
			}
			if !timing.Start.IsZero() && (len(slowest) < slowestShown || timing.Duration > slowest[slowestShown-1].Duration) {
				slowest = append(slowest[:min(len(slowest), slowestShown-1)], timing)
				slices.SortStableFunc(slowest, func(a, b pleg.InspectTiming) int { return cmp.Compare(b.Duration, a.Duration) })
			}
		}
	}
	return slowest
}
