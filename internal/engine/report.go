package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	historyLength = 64
	slowestShown  = 10
)

// history is what the report remembers of the recent past.
type history struct {
	lists       recent[pleg.ListTiming]
	inspections recent[pleg.InspectTiming]
	events      recent[pleg.Event]
	timeouts    uint64
}

// recent keeps the last historyLength items.
type recent[T any] struct {
	items []T
	next  int
}

func (r *recent[T]) add(item T) {
	if len(r.items) < historyLength {
		r.items = append(r.items, item)
		return
	}
	r.items[r.next] = item
	r.next = (r.next + 1) % historyLength
}

func (r *recent[T]) oldestFirst() []T {
	return slices.Concat(r.items[r.next:], r.items[:r.next])
}

// Report describes the machine at the given time.
func (m *Machine) Report(now time.Time) pleg.Report {
	report := pleg.Report{
		Time:   now,
		Census: m.lists.census,
		Lists:  pleg.ListReport{Period: m.period.current, LastGood: m.lists.lastGood, Recent: m.history.lists.oldestFirst()},
		Inspections: pleg.InspectReport{
			Window: m.window.size, Timeouts: m.history.timeouts, Recent: m.history.inspections.oldestFirst(),
		},
		Stream: m.stream.StreamReport,
		Events: pleg.EventReport{Recent: m.history.events.oldestFirst()},
	}
	report.State, report.Err = m.Verdict(now)
	m.out.Hub.Describe(now, &report.Events)
	if m.health.stopped {
		return report
	}

	for _, reason := range m.nodeReasons(now) {
		report.Problems = append(report.Problems, m.nodeProblem(reason, now))
	}
	for _, part := range m.troubles.oldestFirst() {
		report.Problems = append(report.Problems, pleg.Problem{
			Reason: part.trouble.reason, Since: part.trouble.since,
			Pod: part.pod.ref, Container: part.ref, Call: part.statusCall(), Err: part.inspectError(now),
		})
	}
	if list := m.lists.running; list != nil {
		report.Lists.RunningSince, report.Lists.RunningCall = list.start, list.call
	}
	inspections := &report.Inspections
	inspections.Backlog, inspections.InFlight, inspections.Abandoned = m.backlog.len(), len(m.calls), m.lists.abandoned
	for _, call := range m.calls {
		if call.cancelled {
			inspections.Abandoned++
		}
	}
	inspections.Slowest = m.slowestParts(now)
	return report
}

func (m *Machine) slowestParts(now time.Time) []pleg.InspectTiming {
	var slowest []pleg.InspectTiming
	for _, pod := range m.records.ordered {
		for _, part := range pod.parts {
			timing, ok := part.slowestCall(now)
			if !ok || len(slowest) == slowestShown && timing.Duration <= slowest[slowestShown-1].Duration {
				continue
			}
			slowest = append(slowest[:min(len(slowest), slowestShown-1)], timing)
			slices.SortStableFunc(slowest, func(a, b pleg.InspectTiming) int { return cmp.Compare(b.Duration, a.Duration) })
		}
	}
	return slowest
}

// slowestCall returns the slower of the last finished call and the one that is out.
func (p *part) slowestCall(now time.Time) (pleg.InspectTiming, bool) {
	last := p.lastCall
	if p.call != nil && now.Sub(p.call.sentAt) >= last.took {
		var err error
		if p.call.stuck {
			err = p.trouble.err
		}
		return p.call.timing(now, err), true
	}
	return pleg.InspectTiming{
		Pod: p.pod.ref, Container: p.ref, Call: p.statusCall(), Start: last.start, Duration: last.took, Err: last.err,
	}, !last.start.IsZero()
}
