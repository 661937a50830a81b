package updateguard

import (
	"context"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// Wrap returns gen with the guard's cuts in its health report, and so in what
// packages health and metrics make of it. A container whose updates are held back
// is a [pleg.ReasonUpdateCut] problem, under the names in gen's cache. Observers
// hear of the change after gen's next list. The generator must not be nil.
func (g *Guard) Wrap(gen pleg.Generator) pleg.Generator {
	return generator{Generator: gen, guard: g}
}

type generator struct {
	pleg.Generator
	guard *Guard
}

func (g generator) Health() pleg.Report {
	report := g.Generator.Health()
	problems, cuts := g.problems()
	report.UpdateCuts += cuts
	if len(problems) == 0 || report.State == pleg.HealthStopped {
		return report
	}
	if report.State == pleg.HealthHealthy {
		report.State = pleg.HealthDegraded
	}
	for _, problem := range problems {
		problem.Cause = hostFaultSince(problem.cutAt, report)
		// Those of single containers come last, the oldest leading.
		at := len(report.Problems)
		for at > 0 && view.OfOneContainer(report.Problems[at-1]) && report.Problems[at-1].Since.After(problem.Since) {
			at--
		}
		report.Problems = slices.Insert(report.Problems, at, problem.Problem)
	}
	return report
}

// hostFaultSince returns the reason of a fault of the host that has not ended before the
// given time, or "". Such a fault slows any update, so only a cut after it is a container's own.
func hostFaultSince(cutAt time.Time, report pleg.Report) pleg.Reason {
	for _, problem := range report.Problems {
		if blame.IsHostFault(problem.Reason) {
			return problem.Reason
		}
	}
	for _, incident := range report.Incidents {
		endedAt := incident.Since.Add(incident.Duration)
		if blame.IsHostFault(incident.Reason) && !endedAt.Before(cutAt) {
			return incident.Reason
		}
	}
	return ""
}

// problems leaves out the containers that have exited or gone, as nobody will
// update them again.
func (g generator) problems() (problems []cutProblem, cuts uint64) {
	g.guard.mu.Lock()
	held := g.guard.ledger.problems(g.guard.options.Clock.Now())
	cuts = g.guard.ledger.cuts
	g.guard.mu.Unlock()
	if len(held) == 0 {
		return nil, cuts
	}
	pods := g.Cache().List()
	for _, problem := range held {
		for _, pod := range pods {
			for _, container := range pod.Containers {
				if container.ID == problem.Container.ID && container.State != pleg.StateExited {
					problem.Pod = pod.PodRef
					problem.Container.Name = container.Name
					problems = append(problems, problem)
				}
			}
		}
	}
	return problems, cuts
}

// Observe tells of the guard's changes from ListDone, because an observer's
// functions must run on the generator's goroutine.
func (g generator) Observe(ctx context.Context, observer pleg.Observer) {
	changed := observer.HealthChanged
	listDone := observer.ListDone
	if changed == nil {
		g.Generator.Observe(ctx, observer)
		return
	}
	told, _ := g.problems()
	observer.HealthChanged = func(state pleg.HealthState) {
		told, _ = g.problems()
		if state == pleg.HealthHealthy && len(told) > 0 {
			state = pleg.HealthDegraded
		}
		changed(state)
	}
	observer.ListDone = func(list pleg.ListTiming) {
		if listDone != nil {
			listDone(list)
		}
		present, _ := g.problems()
		if !slices.EqualFunc(present, told, func(a, b cutProblem) bool { return a.Container == b.Container }) {
			told = present
			changed(g.Health().State)
		}
	}
	g.Generator.Observe(ctx, observer)
}
