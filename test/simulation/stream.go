package simulation

import (
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine/signals"
)

// stream is the runtime's event stream.
type stream struct {
	// refusal is how a runtime without a stream ends it.
	refusal                error
	drop, repeat, holdBack float64

	requested, open bool
	// connection tells an event of this connection from one of an earlier one.
	connection int
	history    []signals.Signal
}

func (s *sim) planStreamFaults() {
	if s.chance(0.1) {
		s.stream.refusal = pick(s, []error{io.EOF, status.Error(codes.Unimplemented, "no stream")})
	}
	if s.chance(0.6) {
		s.stream.drop, s.stream.repeat, s.stream.holdBack = s.rand.Float64()*0.6, s.rand.Float64()*0.4, s.rand.Float64()*0.4
		s.often(25*time.Second, func() { s.breakStream(pick(s, []error{io.EOF, errUnavailable})) })
	}
}

func (s *sim) openStream() {
	if s.stream.requested || !s.config.Evented {
		s.fail(doNoHarm, "", "a second event stream is opened")
	}
	s.stream.requested = true
	s.after(s.upTo(usualLatency), func() {
		s.stream.open = true
		s.stream.connection++
		switch {
		case s.down():
			s.breakStream(errUnavailable)
			return
		case s.stream.refusal != nil:
			s.inputs.News.Opened = true
			s.breakStream(s.stream.refusal)
			return
		}
		s.log("", "the stream opens")
		s.inputs.News.Opened = true
		s.poke()
		if s.chance(0.5) {
			s.tally["replayed events"] += len(s.stream.history)
			for _, signal := range s.stream.history {
				s.sendSignal(signal, s.upTo(usualLatency))
			}
		}
	})
}

func (s *sim) breakStream(err error) {
	if !s.stream.open {
		return
	}
	if s.stream.refusal == nil {
		s.log("", "the stream ends: %v", err)
	}
	s.stream.open, s.stream.requested = false, false
	s.inputs.News.Ended = err
	s.poke()
}

// announce sends the event for the item's new stage. It returns true if that is
// sure to arrive at once.
func (s *sim) announce(item *item) bool {
	kinds := [...]signals.Kinds{
		created: signals.Created, running: signals.Started, exited: signals.Stopped, gone: signals.Deleted,
	}[item.stage]
	if kinds == 0 || !s.config.Evented {
		return false
	}
	signal := signals.Signal{ContainerID: item.id, Kinds: kinds}
	if s.chance(0.8) {
		signal.PodUID = item.pod.uid
	}
	s.stream.history = append(s.stream.history, signal)
	if !s.stream.open || s.runtime.blockedUntil.After(s.now) {
		return false
	}

	if s.chance(s.stream.repeat) {
		s.tally["repeated events"]++
		s.sendSignal(signal, s.upTo(3*time.Second))
	}
	switch {
	case s.chance(s.stream.drop):
		s.tally["dropped events"]++
	case s.chance(s.stream.holdBack):
		s.tally["reordered events"]++
		s.sendSignal(signal, s.upTo(4*time.Second))
	default:
		s.sendSignal(signal, 0)
		return true
	}
	return false
}

func (s *sim) sendSignal(signal signals.Signal, delay time.Duration) {
	connection := s.stream.connection
	deliver := func() {
		if s.stream.open && s.stream.connection == connection {
			s.log(s.node.byID[signal.ContainerID].pod.uid, "signal %04b about %s", signal.Kinds, signal.ContainerID)
			s.inputs.News.Signals = append(s.inputs.News.Signals, signal)
			s.poke()
		}
	}
	if delay == 0 {
		deliver()
	} else {
		s.after(delay, deliver)
	}
}
