package health

import (
	"iter"
	"time"

	"github.com/plegkit/plegkit/internal/defaults"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	statusWindow   = defaults.Window
	maxStatusCalls = 128
)

type statusCall struct {
	pleg.InspectTiming
	done     bool
	inWindow bool
}

// statusCalls paces the status calls of a diagnosis, so that those that hang do
// not crowd out the rest, and a runtime that is only slow is not buried.
type statusCalls struct {
	known   map[pleg.ContainerRef]bool
	waiting []*statusCall
	sent    []*statusCall

	inFlight int
	inWindow int
	// lastAnswer is when an answer last came, and newestAnswered is the latest
	// start of a call that has one.
	lastAnswer     time.Time
	newestAnswered time.Time
}

func (s *statusCalls) add(pod pleg.PodRef, container pleg.ContainerRef) {
	if container.ID == "" || s.known[container] {
		return
	}
	s.known[container] = true
	timing := pleg.InspectTiming{Pod: pod, Container: container, Call: reply.StatusCall(container)}
	s.waiting = append(s.waiting, &statusCall{InspectTiming: timing})
}

func (s *statusCalls) busy() bool {
	return s.inFlight > 0 || len(s.waiting) > 0
}

// due yields the calls that there is room to send, and counts them as sent.
func (s *statusCalls) due(now time.Time) iter.Seq[*statusCall] {
	return func(yield func(*statusCall) bool) {
		for len(s.waiting) > 0 && s.inWindow < statusWindow && s.inFlight < maxStatusCalls {
			call := s.waiting[0]
			s.waiting, s.sent = s.waiting[1:], append(s.sent, call)
			call.Start, call.inWindow = now, true
			s.inFlight++
			s.inWindow++
			if !yield(call) {
				return
			}
		}
	}
}

func (s *statusCalls) answered(call *statusCall, took time.Duration, err error) {
	call.done, call.Duration, call.Err = true, took, err
	s.inFlight--
	s.leaveWindow(call)
	s.lastAnswer = call.Start.Add(took)
	if call.Start.After(s.newestAnswered) {
		s.newestAnswered = call.Start
	}
}

// makeRoom frees the window slots of calls that seem to hang: those that much
// later calls have overtaken, and all old ones when nothing answers. A call that
// only waits its turn at a slow runtime keeps its slot.
func (s *statusCalls) makeRoom(now time.Time, patience time.Duration) {
	silent := now.Sub(s.lastAnswer) >= patience
	for _, call := range s.sent {
		if s.newestAnswered.Sub(call.Start) >= patience || silent && now.Sub(call.Start) >= patience {
			s.leaveWindow(call)
		}
	}
}

func (s *statusCalls) leaveWindow(call *statusCall) {
	if call.inWindow {
		call.inWindow = false
		s.inWindow--
	}
}
