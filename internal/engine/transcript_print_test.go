package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// printer writes a step's outputs: cache writes and events, then calls, then health.
type printer struct {
	text strings.Builder
	now  time.Duration
}

func (r *replay) step(inputs *Inputs) {
	ready, p := r.machine.Step(epoch().Add(r.now), inputs), &r.printer
	r.wake, p.now = max(0, ready.Wake.Sub(epoch())), r.now
	for _, write := range ready.Pods {
		if uid := write.Update.Pod.UID; write.Update.Gone {
			p.line("cache %s: gone", uid)
		} else {
			p.line("cache %s: %s", uid, describe(write.Entry))
		}
		for _, event := range write.Events {
			p.line("event %s %s", event.Type, cmp.Or(event.Container.ID, event.Pod.UID))
		}
	}
	if len(ready.Refreshed) > 0 {
		p.line("cache %s: %s", strings.Join(ready.Refreshed, " "), freshness(ready.ListedAt))
	}
	if ready.ListedNode {
		p.line("cache, absent pods: %s", freshness(ready.ListedAt))
	}
	for _, call := range ready.Calls {
		switch call.Kind {
		case step.List:
			r.calls[""] = call.ID
			p.line("call %d: list %s", call.ID, cmp.Or(call.Pod.UID, "node"))
		case step.Inspect:
			r.calls[call.Container.ID] = call.ID
			p.line("call %d: status %s", call.ID, call.Container.ID)
		case step.ReadVersion:
			r.versionCall = call.ID
			p.line("call %d: version", call.ID)
		case step.Cancel:
			p.line("call %d: cancel", call.ID)
		case step.OpenStream:
			p.line("open stream")
		}
	}
	if ready.Health != "" {
		p.line("health %s", ready.Health)
	}
}

func (p *printer) line(format string, args ...any) {
	fmt.Fprintf(&p.text, "%.3fs %s\n", p.now.Seconds(), fmt.Sprintf(format, args...))
}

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
