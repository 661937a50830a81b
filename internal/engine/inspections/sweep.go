package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/fanout"
)

const (
	sweepPause = 5 * time.Second
	// Past this many timeouts in a row, it is not one container that hangs.
	sweepTimeoutsInARow = 3
)

type sweep struct {
	remaining []*container
	current   *container
	timeouts  int
	nextAt    time.Time
}

// Sweep inspects the live containers and sandboxes by id, one at a time, while the
// container list is blocked.
//
// On containerd one locked container blocks every ListContainers and silences the
// stream, but the others' statuses still answer. So exits keep flowing, and the call
// that hangs names the culprit. A sweep cannot see new containers, so it advances no
// freshness.
func (i *Inspections) Sweep(blocked bool) {
	s := &i.sweep
	switch {
	case !blocked:
		*s = sweep{nextAt: s.nextAt}
		return
	case s.current == nil && !i.step.Due(s.nextAt), s.current != nil && s.current.awaited():
		return
	case s.current == nil:
		if s.timeouts = 0; len(s.remaining) == 0 {
			s.remaining = i.live()
		}
	case s.current.state == stuck:
		s.timeouts++
	default:
		s.timeouts = 0
	}

	// A sweep that gives up leaves the rest to the next one.
	for len(s.remaining) > 0 && s.timeouts < sweepTimeoutsInARow {
		if s.current, s.remaining = s.remaining[0], s.remaining[1:]; s.current.canBeAsked() && s.current.failure == nil {
			i.inspect(s.current, limiter.Change)
			return
		}
	}
	s.current, s.nextAt = nil, i.step.Now.Add(sweepPause)
	i.step.WakeAt(s.nextAt)
}

func (c *container) canBeAsked() bool { return c.record.State != fanout.Absent && c.wantedFrom == 0 }

// live puts the sandboxes last, as a container is the likelier culprit.
func (i *Inspections) live() []*container {
	var live [2][]*container
	for _, record := range i.records.Pods() {
		for _, c := range i.pods[record].containers {
			if c.bestPhase() != exited {
				live[c.kind()] = append(live[c.kind()], c)
			}
		}
	}
	return append(live[0], live[1]...)
}
