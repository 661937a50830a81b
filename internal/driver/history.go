package driver

import (
	"slices"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const historyLength = 64

// history is what the report remembers of the recent past.
type history struct {
	lists       []pleg.ListTiming
	inspections []pleg.InspectTiming
	events      []pleg.Event
	timeouts    uint64
}

func (h *history) add(ready *step.Ready) {
	for _, timing := range ready.Listed {
		if timing.PodUID == "" {
			h.lists = step.KeepLast(historyLength, h.lists, timing)
		}
	}
	for i := range ready.Pods {
		h.events = step.KeepLast(historyLength, h.events, ready.Pods[i].Events...)
	}
	h.inspections = step.KeepLast(historyLength, h.inspections, ready.Inspected...)
	h.timeouts += uint64(len(ready.TimedOut))
}

func (h *history) describe(report *pleg.Report) {
	report.Lists.Recent = slices.Clone(h.lists)
	report.Events.Recent = slices.Clone(h.events)
	report.Inspections.Recent = slices.Clone(h.inspections)
	report.Inspections.Timeouts = h.timeouts
}
