package signals

import (
	"maps"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// grace is how long after a list a change's event may still arrive.
	grace = 2 * time.Second
	// maxHeard bounds the events that are remembered while no list succeeds.
	maxHeard = 1 << 16
)

// period is the pause between lists of the node. The stream earns a longer one
// by announcing changes, and loses it by missing one.
type period struct {
	current time.Duration
	earned  bool
	// vouchedFor is set if the runtime's version says that its stream works. Such a
	// stream has nothing to earn until it misses a change.
	vouchedFor bool
	// heard holds recent events by container id, to match with what lists find.
	heard map[string]heard
	// unheard holds the changes whose events may yet come, the oldest first.
	unheard []change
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
func (s *Signals) ResetPeriod() { s.period.current, s.period.earned = s.options.Period, false }

func (s *Signals) hear(signal Signal) {
	if before, known := s.period.heard[signal.ContainerID]; known || len(s.period.heard) < maxHeard {
		s.period.heard[signal.ContainerID] = heard{kinds: before.kinds | signal.Kinds, at: s.step.Now, connection: s.stream.Connections}
	}
}

// ListFound judges the stream by whether it announced a change that a list found.
// It also has an idle stream reopened.
func (s *Signals) ListFound(id string, state pleg.State) {
	s.idle = false
	// Only a stream that has worked can miss anything.
	worked := s.stream.State == pleg.StreamConnected || s.stream.State == pleg.StreamLost
	if found := (change{id: id, state: state, foundAt: s.step.Now}); worked && !s.credit(found) {
		s.period.unheard = append(s.period.unheard, found)
	}
}

func (s *Signals) countMissed() {
	for p := &s.period; len(p.unheard) > 0 && s.step.Due(p.unheard[0].foundAt.Add(grace)); p.unheard = p.unheard[1:] {
		if missed := p.unheard[0]; !s.credit(missed) {
			s.stream.Missed++
			s.ResetPeriod()
			s.step.Log(step.Log{Level: 4, Message: "The event stream missed a change", Keys: []any{"containerID", missed.id, "state", missed.state}})
		}
	}
}

// credit reports whether the change was announced.
func (s *Signals) credit(found change) bool {
	heard := s.period.heard[found.id]
	announced := heard.kinds&announcing(found.state) != 0
	if announced && s.stream.State == pleg.StreamConnected && heard.connection == s.stream.Connections {
		s.period.earned = true
	}
	return announced
}

// NodeListed follows each good list of the node, which began at start.
func (s *Signals) NodeListed(start time.Time) {
	trusted := s.period.vouchedFor && s.stream.State == pleg.StreamConnected && s.stream.Missed == 0
	if s.period.earned || trusted {
		s.period.current = min(2*s.period.current, s.options.MaxPeriod)
	}
	maps.DeleteFunc(s.period.heard, func(_ string, h heard) bool { return start.Sub(h.at) > grace })
}
