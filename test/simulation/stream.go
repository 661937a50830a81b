package simulation

import (
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/lease"
)

// stream is the runtime's event stream.
type stream struct {
	// refusal is how a runtime without a stream ends it.
	refusal                error
	drop, repeat, holdBack float64

	// call is the latest OpenStream.
	call      step.CallID
	requested bool
	open      bool
	// silent is set if this subscription sends nothing any more, and does not end.
	silent bool
	// idle is set from the end of the leases on a quiet node until it is opened again.
	idle bool
	// connection tells an event of this connection from one of an earlier one.
	connection int
	history    []signals.Signal
}

func (s *sim) planStreamFaults() {
	if s.stream.refusal == nil && s.chance(0.1) {
		s.stream.refusal = pick(s, []error{io.EOF, status.Error(codes.Unimplemented, "no stream")})
	}
	if s.chance(0.6) {
		s.stream.drop = s.rand.Float64() * 0.6
		s.stream.repeat = s.rand.Float64() * 0.4
		s.stream.holdBack = s.rand.Float64() * 0.4
		s.often(25*time.Second, func() { s.breakStream(pick(s, []error{io.EOF, errUnavailable})) })
	}
	if s.chance(0.1) {
		s.after(s.upTo(activeFor), s.goSilent)
	}
	if s.runtime.traits.SubscriberCanHang && s.chance(0.2) {
		s.after(s.upTo(activeFor), s.endLeases)
	}
}

// goSilent leaves the subscription open, and expects that not to outlast several lists with changes.
func (s *sim) goSilent() {
	if !s.stream.open {
		return
	}
	s.log("", "the stream goes silent")
	s.stream.silent = true
	s.watchSilence(s.stream.connection, 0, s.machine.Report(s.now).Stream.Missed)
}

func (s *sim) watchSilence(connection, rounds int, missed uint64) {
	// The first misses may be of changes from before the silence.
	const enoughRounds = 6
	s.after(period, func() {
		if !s.stream.silent || s.stream.connection != connection {
			s.tally["silent streams ended"]++
			return
		}
		now := s.machine.Report(s.now).Stream.Missed
		if now > missed {
			rounds++
		}
		if rounds == enoughRounds {
			s.fail(convergence, "", "a silent subscription has missed changes %d times, and is still open", rounds)
		}
		s.watchSilence(connection, rounds, now)
	})
}

// endLeases is the end of a node's long quiet, as the engine sees it.
func (s *sim) endLeases() {
	if s.stream.open && s.stream.refusal == nil {
		s.tally["idle streams"]++
		s.stream.idle = true
		s.breakStream(lease.ErrIdle)
	}
}

// announceExitEarly has the stream tell of an exit before any status shows it.
func (s *sim) announceExitEarly(item *item) {
	if !s.streamDelivers() || !item.cachedRunning || item.announcedEarly {
		return
	}
	s.tally["early events"]++
	item.announcedEarly = true
	s.allowCalls(item.pod, chaseCalls)
	s.sendSignal(signals.Signal{ContainerID: item.id, Kinds: signals.Stopped}, 0)
	s.after(s.upTo(period), func() {
		if item.stage == running {
			s.advance(item, exited)
		}
	})
}

func (s *sim) streamDelivers() bool {
	return s.stream.open && !s.stream.silent && !s.runtime.blockedUntil.After(s.now)
}

// goesWithItsSandbox is true of the removals that CRI-O does not announce.
func goesWithItsSandbox(item *item) bool { return item.stage == gone && item.sandbox }

func (s *sim) openStream(id step.CallID) {
	if s.stream.requested || !s.config.Evented {
		s.fail(doNoHarm, "", "a second event stream is opened")
	}
	s.stream.call = id
	s.stream.requested = true
	s.stream.idle = false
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
	s.stream.open = false
	s.stream.requested = false
	s.stream.silent = false
	s.inputs.News.Ended = err
	s.poke()
}

// announce sends the event for the item's new stage. It returns true if that is
// sure to arrive at once.
func (s *sim) announce(item *item) bool {
	kinds := [...]signals.Kinds{
		created: signals.Created, running: signals.Started, exited: signals.Stopped, gone: signals.Deleted,
	}[item.stage]
	if kinds == 0 || !s.config.Evented || s.runtime.traits.SilentPodRemoval && goesWithItsSandbox(item) {
		return false
	}
	if item.announcedEarly && item.stage == exited && !item.hasBeen(unknown) {
		return true
	}
	signal := signals.Signal{ContainerID: item.id, Kinds: kinds}
	if s.chance(0.8) {
		signal.PodUID = item.pod.uid
	}
	s.stream.history = append(s.stream.history, signal)
	if !s.streamDelivers() {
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
		if s.stream.open && !s.stream.silent && s.stream.connection == connection {
			s.allowCalls(s.node.byID[signal.ContainerID].pod, 1)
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
