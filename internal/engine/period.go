package engine

import (
	"time"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// hintGrace is how long after a list a change's hint may still arrive.
	hintGrace = 2 * time.Second
	// maxHeard bounds the hints that are remembered while no list succeeds.
	maxHeard = 1 << 16
	// A stretched period ends this fraction early, so that a dropped event is made
	// good within MaxPeriod, the list and the inspection included.
	periodLead = 40
)

// period is the pause between lists of the node. The stream earns a longer one
// by announcing changes, and loses it by missing one.
type period struct {
	current time.Duration
	earned  bool
	// heard holds recent hints by container id, to match with what lists find.
	heard map[string]heardHints
}

type heardHints struct {
	kinds      HintKinds
	at         time.Time
	connection uint64
}

func (m *Machine) nextPeriodicList() time.Time {
	if trouble := m.lists.trouble; trouble != nil {
		return trouble.retryAt
	}
	if m.lists.lastGood.IsZero() {
		return m.now
	}
	current := m.period.current
	return later(m.lists.lastEnd.Add(m.config.Period), m.lists.lastGood.Add(current-current/periodLead))
}

func (m *Machine) hear(hint Hint) {
	heard, known := m.period.heard[hint.ContainerID]
	if known || len(m.period.heard) < maxHeard {
		m.period.heard[hint.ContainerID] = heardHints{kinds: heard.kinds | hint.Kinds, at: m.now, connection: m.stream.Connections}
	}
}

// listFoundChange judges the stream by whether it announced the change.
func (m *Machine) listFoundChange(id string, state pleg.State) {
	// Only a stream that has worked can miss anything.
	if m.lists.lastGood.IsZero() || m.stream.State != pleg.StreamConnected && m.stream.State != pleg.StreamLost {
		return
	}
	if m.creditHint(id, state) {
		return
	}
	m.timers.at(m.now.Add(hintGrace), func() {
		if !m.creditHint(id, state) {
			m.stream.Missed++
			m.resetPeriod()
			m.logger.V(4).Info("The event stream missed a change", "containerID", id, "state", state)
		}
	})
}

// creditHint reports whether the move to the state was announced.
func (m *Machine) creditHint(id string, state pleg.State) bool {
	heard := m.period.heard[id]
	if heard.kinds&hintFor(state) == 0 {
		return false
	}
	if m.stream.State == pleg.StreamConnected && heard.connection == m.stream.Connections {
		m.period.earned = true
	}
	return true
}

func hintFor(state pleg.State) HintKinds {
	switch state {
	case pleg.StateCreated:
		return HintCreated
	case pleg.StateRunning:
		return HintStarted
	case pleg.StateExited:
		return HintStopped
	case fanout.Absent:
		return HintDeleted
	default:
		return HintOther
	}
}

// stretchPeriod follows each good list of the node.
func (m *Machine) stretchPeriod(list *runningList) {
	if m.period.earned {
		m.period.current = min(2*m.period.current, m.config.MaxPeriod)
	}
	for id, heard := range m.period.heard {
		if list.start.Sub(heard.at) > hintGrace {
			delete(m.period.heard, id)
		}
	}
}

func (m *Machine) resetPeriod() {
	m.period.current, m.period.earned = m.config.Period, false
}
