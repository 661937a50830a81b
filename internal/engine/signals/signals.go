// Package signals owns the event stream's connection, and the period that the
// stream earns. A signal says where to look. Nothing in it is believed: streams
// drop, repeat, reorder and replay.
package signals

import (
	"errors"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/lease"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 3 * time.Second
	// ruledOutBackoff is for a runtime whose version rules the stream out. Another
	// version ends it.
	ruledOutBackoff = time.Hour
	// No runtime acknowledges a subscription. One that has no stream says so
	// sooner than this, so silence for this long means that it works.
	settlesAfter = 500 * time.Millisecond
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
	return k == Created || (state == pleg.StateRunning || state == pleg.StateExited) && k < announcing(state)<<1
}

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

// Signals is the stream, which is retried forever, and the period.
type Signals struct {
	step    *step.Step
	options *pleg.Options

	stream pleg.StreamReport
	// evented is false if the stream is never opened.
	evented bool
	// idle is set from when the stream is closed on a quiet node until a list finds a change.
	idle bool
	// requested is set from OpenStream until that stream has ended.
	requested          bool
	openedAt, reopenAt time.Time
	backoff            time.Duration

	period period
}

// New returns signals whose stream is opened only if evented is set.
func New(s *step.Step, options *pleg.Options, evented bool) *Signals {
	signals := &Signals{step: s, options: options, evented: evented, period: period{current: options.Period, heard: map[string]heard{}}}
	signals.stream.State = pleg.StreamOff
	if evented {
		signals.stream.State = pleg.StreamConnecting
	}
	return signals
}

// Stream describes the stream.
func (s *Signals) Stream() pleg.StreamReport { return s.stream }

// Take takes the news in. It returns true if signals may have been lost, which
// only a list of the node makes up for.
func (s *Signals) Take(news *News) (lost bool) {
	if news.Opened {
		s.openedAt = s.step.Now
	}
	for _, signal := range news.Signals {
		if signal.Source == FromStream {
			lost = s.connect() || lost
			s.hear(signal)
			s.step.SignalAges = append(s.step.SignalAges, signal.Age)
		}
	}
	switch {
	case errors.Is(news.Ended, lease.ErrIdle):
		s.goIdle(news.Ended)
	case news.Ended != nil:
		s.ended(news.Ended)
	}
	return lost || news.Overflowed
}

// Tend opens the stream when that is due, and counts what it missed. Its result is like Take's.
func (s *Signals) Tend() (lost bool) {
	if !s.evented {
		return false
	}
	s.stream.Since = step.Earlier(s.stream.Since, s.step.Now)
	s.countMissed()
	if !s.requested && !s.idle && s.step.Due(s.reopenAt) {
		s.requested = true
		s.step.Calls = append(s.step.Calls, step.Call{Kind: step.OpenStream})
	}
	return !s.openedAt.IsZero() && s.step.Due(s.openedAt.Add(settlesAfter)) && s.connect()
}

// SetTraits takes in what the runtime's version says. Another runtime may have another stream.
func (s *Signals) SetTraits(traits runtimes.Traits) {
	s.period.vouchedFor = traits.StreamAlwaysOn
	if s.reopenAt.Sub(s.step.Now) > maxBackoff && extras.RuledOut(traits) == nil {
		s.ReopenNow()
	}
	if !traits.SubscriberCanHang {
		s.idle = false
	}
}

// ReopenNow ends the stream's back-off.
func (s *Signals) ReopenNow() { s.reopenAt = s.step.Now }

// connect notes that the stream works, and returns true if it had been lost or idle.
func (s *Signals) connect() bool {
	before := s.stream.State
	if before == pleg.StreamConnected {
		return false
	}
	if before != pleg.StreamLost {
		s.step.Log(step.Log{Level: 2, Message: "The event stream is connected"})
	}
	s.stream.State, s.stream.Since, s.stream.Err = pleg.StreamConnected, s.step.Now, nil
	s.stream.Connections++
	s.step.StreamChanges = append(s.step.StreamChanges, s.stream)
	return before == pleg.StreamLost || before == pleg.StreamOff
}

// goIdle has the generator poll as a relisting one does, with no failure counted.
func (s *Signals) goIdle(cause error) {
	s.idle = true
	s.requested = false
	s.openedAt = time.Time{}
	s.backoff = 0
	s.ResetPeriod()

	s.stream.State = pleg.StreamOff
	s.stream.Since = s.step.Now
	s.stream.Err = cause
	s.step.StreamChanges = append(s.step.StreamChanges, s.stream)
	s.step.Log(step.Log{Level: 2, Message: "The node is quiet; polling until its next change", Keys: []any{"period", s.options.Period}})
}

func (s *Signals) ended(err error) {
	stream, now := &s.stream, s.step.Now
	worked := stream.State == pleg.StreamConnected
	// A stream that breaks right after each event must back off too.
	if worked && now.Sub(s.openedAt) >= maxBackoff {
		s.backoff = 0
	}
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	s.requested, s.openedAt, s.reopenAt = false, time.Time{}, now.Add(s.backoff)
	if errors.Is(err, pleg.ErrStreamShared) || errors.Is(err, reply.ErrNoStream) {
		s.reopenAt = now.Add(ruledOutBackoff)
	}
	stream.Err = fmt.Errorf("%s: %w", pleg.CallGetContainerEvents, err)
	s.ResetPeriod()

	switch {
	case !reply.StreamUnsupported(err, worked):
		stream.Failures++
		// A stream that is off had worked before it went idle.
		if worked || stream.State == pleg.StreamOff {
			stream.State, stream.Since = pleg.StreamLost, now
		}
	case stream.State != pleg.StreamUnsupported:
		stream.State, stream.Since = pleg.StreamUnsupported, now
		s.step.Log(step.Log{Message: "The runtime has no event stream to use; polling instead", Keys: []any{"period", s.options.Period, "cause", err}})
	}
	s.step.StreamChanges = append(s.step.StreamChanges, *stream)
}
