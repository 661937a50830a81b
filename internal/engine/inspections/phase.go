package inspections

import (
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// phase is a [pleg.State] in one byte, in the order of a container's life.
type phase uint8

const (
	absent phase = iota
	unknown
	created
	running
	exited
)

func (p phase) state() pleg.State {
	return [...]pleg.State{fanout.Absent, pleg.StateUnknown, pleg.StateCreated, pleg.StateRunning, pleg.StateExited}[p]
}

func phaseOf(state pleg.State) phase {
	p := exited
	for p > absent && p.state() != state {
		p--
	}
	return p
}
