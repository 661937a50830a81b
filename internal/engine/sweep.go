package engine

import (
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// A sandbox list this quick shows that the runtime as a whole is not slow.
	quickSandboxList = time.Second
	sweepPause       = 5 * time.Second
	// Past this many timeouts in a row, it is not one container that hangs.
	sweepTimeoutsInARow = 3
)

// sweep inspects the live containers by id while the container list hangs.
//
// On containerd one locked container blocks every ListContainers and silences
// the stream, but the others' statuses still answer. So exits keep flowing, and
// the call that hangs names the culprit. A sweep cannot see new containers, so
// it advances no freshness.
type sweep struct {
	remaining []*part
	current   *part
	timeouts  int
	nextAt    time.Time
}

func (m *Machine) continueSweep() {
	s := &m.sweep
	if m.lists.trouble == nil || !m.lists.trouble.sweepable {
		*s = sweep{nextAt: s.nextAt}
		return
	}

	switch {
	case s.current == nil:
		if !m.due(s.nextAt) {
			return
		}
		if s.timeouts = 0; len(s.remaining) == 0 {
			s.remaining = m.records.liveContainers()
		}
	case s.current.awaited:
		return
	case s.current.trouble != nil && s.current.trouble.reason == pleg.ReasonStatusStuck:
		s.timeouts++
	default:
		s.timeouts = 0
	}

	// A sweep that gives up leaves the rest to the next one.
	for len(s.remaining) > 0 && s.timeouts < sweepTimeoutsInARow {
		s.current, s.remaining = s.remaining[0], s.remaining[1:]
		if !s.current.removed && s.current.wantedFrom == 0 {
			m.inspect(s.current, true)
			return
		}
	}
	s.current, s.nextAt = nil, m.now.Add(sweepPause)
	m.wakeAt(s.nextAt)
}

func (r *records) liveContainers() []*part {
	var live []*part
	for _, pod := range r.ordered {
		for _, part := range pod.parts {
			if !part.ref.Sandbox && part.bestState() != pleg.StateExited {
				live = append(live, part)
			}
		}
	}
	return live
}
