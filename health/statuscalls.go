package health

import (
	"cmp"
	"iter"
	"time"

	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	statusWindow   = defaults.Window
	maxStatusCalls = 128
)

// subject is a container or a sandbox, as it was listed.
type subject struct {
	pod       pleg.PodRef
	ref       pleg.ContainerRef
	sandboxID string
	running   bool
}

// failure is what is known of a status call's error. Runtimes disagree on the code
// for a removed container, so only a later list tells whether the error counts.
type failure int

const (
	noFailure failure = iota
	// failureUnconfirmed waits for a list to be sent.
	failureUnconfirmed
	// failureConfirming waits for that list's answer.
	failureConfirming
	// failureConfirmed is of something that is still listed.
	failureConfirmed
	// failureOfNode came as the runtime went down: the later list failed too.
	failureOfNode
)

type statusCall struct {
	pleg.InspectTiming
	subject  subject
	state    pleg.State
	failure  failure
	done     bool
	inWindow bool
}

// statusCalls paces the status calls of a diagnosis, so that those that hang do
// not crowd out the rest, and a runtime that is only slow is not buried.
type statusCalls struct {
	known map[pleg.ContainerRef]*statusCall
	sent  []*statusCall
	// The two kinds take turns, so that a slow runtime has time for some of each.
	waitingSandboxes  []*statusCall
	waitingContainers []*statusCall

	inFlight int
	inWindow int
	// lastAnswer is when an answer last came, and newestAnswered is the latest
	// start of a call that has one.
	lastAnswer     time.Time
	newestAnswered time.Time
}

func (s *statusCalls) add(listed subject) {
	if listed.ref.ID == "" {
		return
	}
	if call := s.known[listed.ref]; call != nil {
		// The statistics of the whole node do not tell a container's sandbox.
		call.subject.sandboxID = cmp.Or(call.subject.sandboxID, listed.sandboxID)
		return
	}
	call := &statusCall{InspectTiming: pleg.InspectTiming{Container: listed.ref, Call: reply.StatusCall(listed.ref)}, subject: listed}
	s.known[listed.ref] = call
	if listed.ref.Sandbox {
		s.waitingSandboxes = append(s.waitingSandboxes, call)
	} else {
		s.waitingContainers = append(s.waitingContainers, call)
	}
}

func (s *statusCalls) backlog() int {
	return len(s.waitingSandboxes) + len(s.waitingContainers)
}

func (s *statusCalls) busy() bool {
	return s.inFlight > 0 || s.backlog() > 0
}

// settled reports whether all that is left are calls that seem to hang.
func (s *statusCalls) settled() bool {
	return s.inWindow == 0 && s.backlog() == 0
}

// due yields the calls that there is room to send, and counts them as sent.
func (s *statusCalls) due(now time.Time) iter.Seq[*statusCall] {
	return func(yield func(*statusCall) bool) {
		for s.backlog() > 0 && s.inWindow < statusWindow && s.inFlight < maxStatusCalls {
			queue := &s.waitingContainers
			if len(*queue) == 0 || len(s.sent)%2 == 1 && len(s.waitingSandboxes) > 0 {
				queue = &s.waitingSandboxes
			}
			call := (*queue)[0]
			*queue, s.sent = (*queue)[1:], append(s.sent, call)
			call.Start, call.inWindow = now, true
			s.inFlight++
			s.inWindow++
			if !yield(call) {
				return
			}
		}
	}
}

func (s *statusCalls) answered(call *statusCall, took time.Duration, state pleg.State, err error) {
	call.done, call.Duration, call.state, call.Err = true, took, state, err
	if err != nil {
		call.failure = failureUnconfirmed
	}
	s.inFlight--
	s.leaveWindow(call)
	s.lastAnswer = call.Start.Add(took)
	if call.Start.After(s.newestAnswered) {
		s.newestAnswered = call.Start
	}
}

// failed returns the calls of one kind whose failure is at that stage.
func (s *statusCalls) failed(kind pleg.Call, stage failure) (calls []*statusCall) {
	for _, call := range s.sent {
		if call.Call == kind && call.failure == stage {
			calls = append(calls, call)
		}
	}
	return calls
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
