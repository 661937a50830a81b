package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// printer writes a step's outputs: cache writes and events, then calls, then health.
type printer struct {
	text                          strings.Builder
	writes, refreshes, calls, log []string
}

func (r *replay) start(config Config) {
	r.machine = New(config, Outputs{Calls: r, Cache: r, Hub: r, Observer: pleg.Observer{HealthChanged: func(state pleg.HealthState) {
		r.printer.log = append(r.printer.log, "health "+string(state))
	}}})
}

func (r *replay) step(inputs *Inputs) {
	r.wake = max(0, r.machine.Step(epoch().Add(r.now), inputs).Sub(epoch()))
	p := &r.printer
	for _, line := range slices.Concat(p.writes, p.refreshes, p.calls, p.log) {
		fmt.Fprintf(&p.text, "%.3fs %s\n", r.now.Seconds(), line)
	}
	p.writes, p.refreshes, p.calls, p.log = nil, nil, nil, nil
}

func (r *replay) StartList(id CallID, podUID string) {
	r.calls[""] = id
	r.printer.calls = append(r.printer.calls, fmt.Sprintf("call %d: list %s", id, cmp.Or(podUID, "node")))
}

func (r *replay) StartInspection(id CallID, _ pleg.PodRef, container pleg.ContainerRef) {
	r.calls[container.ID] = id
	r.printer.calls = append(r.printer.calls, fmt.Sprintf("call %d: status %s", id, container.ID))
}

func (r *replay) Cancel(id CallID) {
	r.printer.calls = append(r.printer.calls, fmt.Sprintf("call %d: cancel", id))
}

func (r *replay) OpenStream() { r.printer.calls = append(r.printer.calls, "open stream") }

func (r *replay) Set(podUID string, entry cache.Entry) {
	r.printer.writes = append(r.printer.writes, fmt.Sprintf("cache %s: %s", podUID, describe(entry)))
}

func (r *replay) Delete(podUID string) {
	r.printer.writes = append(r.printer.writes, fmt.Sprintf("cache %s: gone", podUID))
}

func (r *replay) Refresh(podUIDs []string, t time.Time) {
	if len(podUIDs) > 0 {
		r.printer.refreshes = append(r.printer.refreshes, fmt.Sprintf("cache %s: %s", strings.Join(podUIDs, " "), freshness(t)))
	}
}

func (r *replay) RefreshAbsent(t time.Time) {
	r.printer.refreshes = append(r.printer.refreshes, "cache, absent pods: "+freshness(t))
}

func (r *replay) Publish(_ fanout.Update, events []pleg.Event) {
	for _, event := range events {
		r.printer.writes = append(r.printer.writes, fmt.Sprintf("event %s %s", event.Type, cmp.Or(event.Container.ID, event.Pod.UID)))
	}
}

func (*replay) Describe(time.Time, *pleg.EventReport) {}

func describe(entry cache.Entry) string {
	var words []string
	item := func(id string, state pleg.State, inspected bool) {
		if !inspected {
			state = "listed-" + state
		}
		words = append(words, fmt.Sprintf("%s=%s", id, state))
	}
	for _, sandbox := range entry.Status.Sandboxes {
		item(sandbox.ID, sandbox.State, sandbox.Status != nil)
	}
	for _, container := range entry.Status.Containers {
		item(container.ID, container.State, container.Status != nil)
	}
	text := strings.Join(words, " ") + ", " + freshness(entry.FreshAsOf)
	if entry.Err != nil {
		text += fmt.Sprintf(", error of %s: %v", entry.Err.Container.ID, entry.Err.Err)
	}
	return text
}

func freshness(t time.Time) string {
	if t.IsZero() {
		return "not fresh"
	}
	return fmt.Sprintf("fresh as of %.3fs", t.Sub(epoch()).Seconds())
}

func (p *printer) report(report pleg.Report) {
	fmt.Fprintf(&p.text, "%s, period %v, stream %s\n", report.State, report.Lists.Period, report.Stream.State)
	for _, problem := range report.Problems {
		fmt.Fprintf(&p.text, "%s: %v\n", problem.Reason, problem.Err)
	}
}

func (p *printer) take() string {
	defer p.text.Reset()
	return p.text.String()
}
