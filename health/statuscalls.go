package health

import (
	"cmp"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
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
	subject subject
	ticket  *limiter.Ticket[*statusCall]
	state   pleg.State
	failure failure
}

// statusCalls holds the status calls of a diagnosis. They pass a limiter as a generator's do,
// so those that hang do not crowd out the rest, and a runtime that is only slow is not buried.
type statusCalls struct {
	clock   clock.PassiveClock
	limiter *limiter.Limiter[*statusCall]
	// pods groups the calls by sandbox, so that a slow runtime has time for some of each kind.
	pods  map[string]*limiter.Pod[*statusCall]
	known map[pleg.ContainerRef]*statusCall
	// sent is in that order.
	sent []*statusCall
}

func newStatusCalls(clock clock.PassiveClock, stuckAfter time.Duration) statusCalls {
	return statusCalls{
		clock:   clock,
		limiter: sidebyside.NewLimiter[*statusCall](defaults.Window, stuckAfter),
		pods:    map[string]*limiter.Pod[*statusCall]{},
		known:   map[pleg.ContainerRef]*statusCall{},
	}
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
	group := cmp.Or(listed.sandboxID, listed.ref.ID)
	if s.pods[group] == nil {
		s.pods[group] = &limiter.Pod[*statusCall]{}
	}
	call := &statusCall{InspectTiming: pleg.InspectTiming{Container: listed.ref, Call: reply.StatusCall(listed.ref)}, subject: listed}
	call.ticket = s.limiter.Add(s.pods[group], call, limiter.Routine, s.clock.Now())
	s.known[listed.ref] = call
}

func (s *statusCalls) status() limiter.Status { return s.limiter.Status(s.clock.Now()) }

func (s *statusCalls) busy() bool {
	status := s.status()
	return status.Out > 0 || status.Backlog > 0
}

// settled reports whether all that is left are calls that seem to hang.
func (s *statusCalls) settled() bool {
	status := s.status()
	return status.Pending+status.Queued+status.Backlog == 0
}

// takeDue returns the calls that there is room to send, and counts them as sent.
func (s *statusCalls) takeDue() []*statusCall {
	now := s.clock.Now()
	before := len(s.sent)
	s.limiter.Expire(now)
	for ticket := s.limiter.Send(now); ticket != nil; ticket = s.limiter.Send(now) {
		ticket.Value.Start = now
		s.sent = append(s.sent, ticket.Value)
	}
	return s.sent[before:]
}

func (s *statusCalls) answered(call *statusCall, took time.Duration, state pleg.State, err error) {
	s.limiter.Done(call.ticket, call.Start.Add(took), err == nil)
	call.Duration = took
	call.state = state
	call.Err = err
	if err != nil {
		call.failure = failureUnconfirmed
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
