package signals

import (
	"maps"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// grace is how long after a list a change's event may still arrive.
	grace = 2 * time.Second
	// maxHeard bounds the events that are remembered while no list succeeds.
	maxHeard = 1 << 16
	// A subscription is taken for dead when this many lists have found changes, and it has
	// sent nothing at all since before the first of them.
	maxSilentLists = 3
)

// period is the pause between lists of the node. The stream earns a longer one
// by announcing changes, and loses it by missing one.
type period struct {
	current time.Duration
	// earned is set from a change that this connection announced until the period is reset.
	earned bool
	// alwaysOn is set if the runtime's version says that its stream works. Such a
	// stream has nothing to earn until it misses a change.
	alwaysOn bool
	// heard holds recent events by container id, to match with what lists find.
	heard map[string]heard
	// unheard holds the changes whose events may yet come, the oldest first.
	unheard []change
	// lastHeardAt is when any event last came.
	lastHeardAt time.Time
}

type heard struct {
	kinds      Kinds
	at         time.Time
	connection uint64
}

type change struct {
	id      string
	state   pleg.State
	foundAt time.Time
}

// Period returns the present pause between lists of the node.
func (s *Signals) Period() time.Duration { return s.period.current }

// ResetPeriod withdraws what the stream has earned.
func (s *Signals) ResetPeriod() {
	s.period.current = s.options.Period
	s.period.earned = false
}

func (s *Signals) hear(signal Signal) {
	s.period.lastHeardAt = s.step.Now
	s.subscription.silentLists = 0
	before, known := s.period.heard[signal.ContainerID]
	if known || len(s.period.heard) < maxHeard {
		s.period.heard[signal.ContainerID] = heard{kinds: before.kinds | signal.Kinds, at: s.step.Now, connection: s.stream.Connections}
	}
}

// ListFound judges the stream by whether it announced a change that a list found.
// It also has an idle stream reopened.
func (s *Signals) ListFound(id string, state pleg.State) {
	s.idle = false
	found := change{id: id, state: state, foundAt: s.step.Now}
	switch {
	case !s.Connected() && s.stream.State != pleg.StreamLost:
		// Only a stream that has worked can miss anything.
	case s.announced(found):
		s.earn(found)
	default:
		s.period.unheard = append(s.period.unheard, found)
	}
}

// countMissed judges the changes whose grace has run out.
func (s *Signals) countMissed() {
	p := &s.period
	for len(p.unheard) > 0 {
		oldest := p.unheard[0]
		if deadline := oldest.foundAt.Add(grace); !s.step.Reached(deadline) {
			s.step.WakeAt(deadline)
			return
		}
		p.unheard = p.unheard[1:]
		if s.announced(oldest) {
			s.earn(oldest)
		} else {
			s.miss(oldest)
		}
	}
}

func (s *Signals) announced(found change) bool {
	return s.period.heard[found.id].kinds&announcing(found.state) != 0
}

// earn gives the present connection the credit for an announced change, if it sent the event.
func (s *Signals) earn(found change) {
	if s.Connected() && s.period.heard[found.id].connection == s.stream.Connections {
		s.period.earned = true
	}
}

func (s *Signals) miss(missed change) {
	s.stream.Missed++
	s.ResetPeriod()
	s.step.Log(step.Log{Level: 4, Message: "The event stream missed a change", Keys: []any{"containerID", missed.id, "state", missed.state}})

	current := &s.subscription
	silentSince := times.Later(current.lastMissAt, times.Later(current.openedAt, s.period.lastHeardAt))
	if current.openedAt.IsZero() || current.closedAsSilent || !missed.foundAt.After(silentSince) {
		return
	}
	current.lastMissAt = missed.foundAt
	current.silentLists++
	if current.silentLists == maxSilentLists {
		current.closedAsSilent = true
		s.step.Cancel(current.call)
	}
}

// NodeListed follows each good list of the node, which began at start.
func (s *Signals) NodeListed(start time.Time) {
	trusted := s.period.alwaysOn && s.Connected() && s.stream.Missed == 0
	if s.period.earned || trusted {
		s.period.current = min(2*s.period.current, s.options.MaxPeriod)
	}
	maps.DeleteFunc(s.period.heard, func(_ string, h heard) bool { return start.Sub(h.at) > grace })
}
