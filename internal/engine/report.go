package engine

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/verdict"
	"github.com/plegkit/plegkit/pleg"
)

const historyLength = 64

// history is what the report remembers of the recent past.
type history struct {
	lists       recent[pleg.ListTiming]
	inspections recent[pleg.InspectTiming]
	events      recent[pleg.Event]
	timeouts    uint64
}

func (h *history) add(ready *step.Ready) {
	for _, timing := range ready.Listed {
		if timing.PodUID == "" {
			h.lists.add(timing)
		}
	}
	for i := range ready.Pods {
		h.events.add(ready.Pods[i].Events...)
	}
	h.inspections.add(ready.Inspected...)
	h.timeouts += uint64(len(ready.TimedOut))
}

// recent keeps the last historyLength items.
type recent[T any] struct {
	items []T
	next  int
}

func (r *recent[T]) add(items ...T) {
	for _, item := range items {
		if len(r.items) < historyLength {
			r.items = append(r.items, item)
		} else {
			r.items[r.next], r.next = item, (r.next+1)%historyLength
		}
	}
}

func (r *recent[T]) oldestFirst() []T { return slices.Concat(r.items[r.next:], r.items[:r.next]) }

func (m *Machine) snapshot(now time.Time) verdict.Snapshot {
	return verdict.Snapshot{
		Now: now, Started: !m.step.Now.IsZero(), Stopped: !m.stoppedAt.IsZero(),
		Lists: m.lists.Status(), Calls: m.inspections.Status(), Stream: m.signals.Stream(), Failures: m.inspections.Problems,
	}
}

// Verdict returns the state, and an error in those that are not healthy. It
// takes the time, so that a machine that is no longer stepped turns unhealthy.
func (m *Machine) Verdict(now time.Time) (pleg.HealthState, error) {
	snapshot := m.snapshot(now)
	return m.verdict.State(&snapshot)
}

// Report describes the machine at the given time, but not its subscribers.
func (m *Machine) Report(now time.Time) pleg.Report {
	s := m.snapshot(now)
	report := pleg.Report{
		Time: now, Census: s.Lists.Census, Stream: s.Stream,
		Lists:       pleg.ListReport{Period: m.signals.Period(), LastGood: s.Lists.LastGood, Recent: m.history.lists.oldestFirst()},
		Inspections: pleg.InspectReport{Window: s.Calls.Window, Timeouts: m.history.timeouts, Recent: m.history.inspections.oldestFirst()},
		Events:      pleg.EventReport{Recent: m.history.events.oldestFirst()},
	}
	if report.State, report.Err = m.verdict.State(&s); s.Stopped {
		report.Stream.State, report.Stream.Since, report.Stream.Err = pleg.StreamOff, m.stoppedAt, nil
		return report
	}
	report.Problems = m.verdict.Problems(&s)
	report.Lists.RunningSince, report.Lists.RunningCall = s.Lists.RunningSince, s.Lists.RunningCall
	calls := &report.Inspections
	calls.Backlog, calls.InFlight, calls.Abandoned = s.Calls.Backlog, s.Calls.Out, s.Calls.Abandoned+s.Lists.Abandoned
	calls.Slowest = m.inspections.Slowest(now)
	return report
}
