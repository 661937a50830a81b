package signals

import (
	"time"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// News is what has been heard since the last step, in the order of the fields.
type News struct {
	Opened  bool
	Signals []Signal
	// Overflowed is set when there were more signals than are kept.
	Overflowed bool
	// Ended is why the stream ended or did not open.
	Ended error
}

// Signal is what one source says of one container or sandbox.
type Signal struct {
	Source      Source
	ContainerID string
	// PodUID is empty if the source did not tell.
	PodUID string
	Kinds  Kinds
	// Age is how old a stream event was on arrival, by the runtime's wall clock.
	Age time.Duration
	// Notice is what the source told of an exit. It is passed on, and never believed.
	Notice *pleg.ExitNotice
}

// Source is where a signal came from. Only the stream's show that the stream works.
type Source uint8

// The sources.
const (
	FromStream Source = iota
	FromKernel
)

// Kinds is a set of event types.
type Kinds uint8

// The members of a Kinds, in the order of a container's life.
const (
	Created Kinds = 1 << iota
	Started
	Stopped
	Deleted
	// Other is a type that CRI did not have when this was written.
	Other
)

// ShownBy reports whether a container in the state is past all of these events.
func (k Kinds) ShownBy(state pleg.State) bool {
	past := Created
	switch state {
	case pleg.StateRunning:
		past = Created | Started
	case pleg.StateExited:
		past = Created | Started | Stopped
	}
	return k&^past == 0
}

// LatestState returns the state to which a start or a stop among these leads, or [fanout.Absent].
func (k Kinds) LatestState() pleg.State {
	switch {
	case k&Stopped != 0:
		return pleg.StateExited
	case k&Started != 0:
		return pleg.StateRunning
	default:
		return fanout.Absent
	}
}

// announcing returns the event that tells of a change to the state.
func announcing(state pleg.State) Kinds {
	switch state {
	case pleg.StateCreated:
		return Created
	case pleg.StateRunning:
		return Started
	case pleg.StateExited:
		return Stopped
	case fanout.Absent:
		return Deleted
	default:
		return Other
	}
}
