// Package sweep inspects the live containers and sandboxes by id, one at a time, while the
// container list is blocked.
//
// On containerd one locked container blocks every ListContainers and silences the
// stream, but the others' statuses still answer. So exits keep flowing, and the call
// that hangs names the culprit. A sweep cannot see new containers, so it advances no
// freshness.
package sweep

import (
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
)

const (
	// pause is from the end of one sweep to the start of the next.
	pause = 5 * time.Second
	// Past this many timeouts in a row, it is not one container that hangs.
	maxTimeouts = 3
)

// Sweep is the sweep that is under way, or the pause after one.
type Sweep struct {
	step        *step.Step
	records     *records.Records
	inspections *inspections.Inspections

	// current is being read, and nil between sweeps.
	current *records.Container
	// remaining outlasts a sweep that gives up, so that the next goes on from there.
	remaining []*records.Container
	// timeouts counts those in a row.
	timeouts int
	nextAt   time.Time
}

// New returns a sweep that has not begun.
func New(s *step.Step, known *records.Records, statuses *inspections.Inspections) *Sweep {
	return &Sweep{step: s, records: known, inspections: statuses}
}

// Tend goes on with the sweep while the list is blocked, and ends it once it is not.
func (s *Sweep) Tend(blocked bool) {
	switch {
	case !blocked:
		s.current = nil
		s.remaining = nil
	case s.current != nil:
		s.followCurrent()
	case s.step.Reached(s.nextAt):
		s.begin()
	default:
		s.step.WakeAt(s.nextAt)
	}
}

func (s *Sweep) begin() {
	s.timeouts = 0
	if len(s.remaining) == 0 {
		s.remaining = s.live()
	}
	s.askNext()
}

func (s *Sweep) followCurrent() {
	switch progress := s.inspections.Progress(s.current); {
	case progress.Awaited:
		return
	case progress.Stuck:
		s.timeouts++
	default:
		s.timeouts = 0
	}
	s.askNext()
}

func (s *Sweep) askNext() {
	for len(s.remaining) > 0 && s.timeouts < maxTimeouts {
		s.current = s.remaining[0]
		s.remaining = s.remaining[1:]
		if progress := s.inspections.Progress(s.current); progress.CanBeAsked && !progress.Failing {
			s.inspections.Ask(s.current, limiter.Change)
			return
		}
	}
	s.current = nil
	s.nextAt = s.step.Now.Add(pause)
	s.step.WakeAt(s.nextAt)
}

// live puts the sandboxes last, as a container is the likelier culprit.
func (s *Sweep) live() []*records.Container {
	var containers, sandboxes []*records.Container
	for _, pod := range s.records.Pods() {
		for _, record := range pod.Containers {
			switch {
			case s.inspections.Progress(record).Exited:
			case record.Ref.Sandbox:
				sandboxes = append(sandboxes, record)
			default:
				containers = append(containers, record)
			}
		}
	}
	return append(containers, sandboxes...)
}
