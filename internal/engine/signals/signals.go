// Package signals owns the event stream's connection, and the period that the
// stream earns. A signal says where to look. Nothing in it is believed: streams
// drop, repeat, reorder and replay.
package signals

import (
	"errors"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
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

var errSilent = errors.New("it was open, but silent while the node changed")

// Signals is the stream, which is retried forever, and the period.
type Signals struct {
	step    *step.Step
	options *pleg.Options
	// evented is false if the stream is never opened.
	evented bool

	stream pleg.StreamReport
	// subscription is zero from the end of one to the request for the next.
	subscription subscription
	reopenAt     time.Time
	backoff      time.Duration
	// idle is set from when the stream is closed on a quiet node until a list finds a change.
	idle bool
	// gap is set when signals may have been lost, until TakeGap.
	gap bool

	period period
}

// subscription is one attempt to hold the stream.
type subscription struct {
	call step.CallID
	// openedAt is zero until it has opened.
	openedAt time.Time
	// closedAsSilent is set once it has been cancelled for that.
	closedAsSilent bool
	// silentLists counts the lists that have found changes since its last event.
	silentLists int
	// lastMissAt is when the latest of them ended.
	lastMissAt time.Time
}

// New returns signals whose stream is opened only if evented is set.
func New(s *step.Step, options *pleg.Options, evented bool) *Signals {
	signals := &Signals{step: s, options: options, evented: evented}
	signals.period = period{current: options.Period, heard: map[string]heard{}}
	signals.stream.State = pleg.StreamOff
	if evented {
		signals.stream.State = pleg.StreamConnecting
	}
	return signals
}

// Stream describes the stream.
func (s *Signals) Stream() pleg.StreamReport { return s.stream }

// Connected reports whether the stream works, as far as is known.
func (s *Signals) Connected() bool { return s.stream.State == pleg.StreamConnected }

// Take takes the news in.
func (s *Signals) Take(news *News) {
	if news.Opened {
		s.subscription.openedAt = s.step.Now
	}
	for _, signal := range news.Signals {
		if signal.Source == FromStream {
			s.connect()
			s.hear(signal)
			s.step.SignalAges = append(s.step.SignalAges, signal.Age)
		}
	}
	if news.Overflowed {
		s.gap = true
	}
	switch {
	case news.Ended == nil:
	case errors.Is(news.Ended, lease.ErrIdle):
		s.goIdle(news.Ended)
	case s.subscription.closedAsSilent:
		s.ended(errSilent)
	default:
		s.ended(news.Ended)
	}
}

// TakeGap returns true once after signals may have been lost, which only a list of the node
// makes up for.
func (s *Signals) TakeGap() bool {
	gap := s.gap
	s.gap = false
	return gap
}

// Tend opens the stream when that is due, and counts what it missed.
func (s *Signals) Tend() {
	if !s.evented {
		return
	}
	if s.stream.Since.IsZero() {
		s.stream.Since = s.step.Now
	}
	s.countMissed()
	switch current := &s.subscription; {
	case current.call == 0 && !s.idle:
		s.step.WakeAt(s.reopenAt)
		if s.step.Reached(s.reopenAt) {
			current.call = s.step.Start(step.Call{Kind: step.OpenStream})
		}
	case !current.openedAt.IsZero():
		settledAt := current.openedAt.Add(settlesAfter)
		s.step.WakeAt(settledAt)
		if s.step.Reached(settledAt) {
			s.connect()
		}
	}
}

// SetTraits takes in what the runtime's version says. Another runtime may have another stream.
func (s *Signals) SetTraits(traits runtimes.Traits) {
	s.period.alwaysOn = traits.StreamAlwaysOn
	wasRuledOut := s.reopenAt.Sub(s.step.Now) > maxBackoff
	if wasRuledOut && extras.RuledOut(traits) == nil {
		s.reopenAt = s.step.Now
	}
	if !traits.SubscriberCanHang {
		s.idle = false
	}
}

// connect notes that the stream works.
func (s *Signals) connect() {
	before := s.stream.State
	if before == pleg.StreamConnected {
		return
	}
	if before != pleg.StreamLost {
		s.step.Log(step.Log{Level: 2, Message: "The event stream is connected"})
	}
	if before == pleg.StreamLost || before == pleg.StreamOff {
		s.gap = true
	}
	s.stream.Err = nil
	s.stream.Connections++
	s.setState(pleg.StreamConnected)
	s.announce()
}

// goIdle has the generator poll as a relisting one does, with no failure counted.
func (s *Signals) goIdle(cause error) {
	s.idle = true
	s.subscription = subscription{}
	s.backoff = 0
	s.ResetPeriod()

	s.stream.Err = cause
	s.setState(pleg.StreamOff)
	s.announce()
	s.step.Log(step.Log{Level: 2, Message: "The node is quiet; polling until its next change", Keys: []any{"period", s.options.Period}})
}

func (s *Signals) ended(err error) {
	s.planReopening(err)
	s.subscription = subscription{}
	s.ResetPeriod()

	s.stream.Err = fmt.Errorf("%s: %w", pleg.CallGetContainerEvents, err)
	switch {
	case !reply.StreamUnsupported(err, s.Connected()):
		s.stream.Failures++
		// A stream that is off had worked before it went idle.
		if s.Connected() || s.stream.State == pleg.StreamOff {
			s.setState(pleg.StreamLost)
		}
	case s.stream.State != pleg.StreamUnsupported:
		s.setState(pleg.StreamUnsupported)
		s.step.Log(step.Log{Message: "The runtime has no event stream to use; polling instead", Keys: []any{"period", s.options.Period, "cause", err}})
	}
	s.announce()
}

func (s *Signals) planReopening(err error) {
	// A stream that breaks right after each event must back off too.
	if s.Connected() && s.step.Now.Sub(s.subscription.openedAt) >= maxBackoff {
		s.backoff = 0
	}
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	pause := s.backoff
	if errors.Is(err, pleg.ErrStreamShared) || errors.Is(err, reply.ErrNoStream) {
		pause = ruledOutBackoff
	}
	s.reopenAt = s.step.Now.Add(pause)
}

func (s *Signals) setState(state pleg.StreamState) {
	s.stream.State = state
	s.stream.Since = s.step.Now
}

func (s *Signals) announce() { s.step.StreamChanges = append(s.step.StreamChanges, s.stream) }
