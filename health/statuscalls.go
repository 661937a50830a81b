package health

import (
	"cmp"
	"slices"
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
	// created is set for a container that has yet to be started.
	created   bool
	createdAt time.Time
	// handler is a sandbox's runtime handler.
	handler string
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
	// ticket is nil while the call is held back.
	ticket *limiter.Ticket[*statusCall]
	// alone is set if no other status was out at the same time.
	alone   bool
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
	// Until sideBySide is set, the calls are held back, and go to the limiter one at a time.
	sideBySide bool
	held       []*statusCall
}

const (
	// timedAlone is how many calls give a median of each kind.
	timedAlone = 6
	// fewestAlone is how many it takes for one slow container not to stand for all.
	fewestAlone = 3
)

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
	call := &statusCall{InspectTiming: pleg.InspectTiming{Container: listed.ref, Call: reply.StatusCall(listed.ref)}, subject: listed}
	s.known[listed.ref] = call
	if s.sideBySide {
		s.enqueue(call)
	} else {
		s.held = append(s.held, call)
	}
}

func (s *statusCalls) enqueue(call *statusCall) {
	group := cmp.Or(call.subject.sandboxID, call.subject.ref.ID)
	if s.pods[group] == nil {
		s.pods[group] = &limiter.Pod[*statusCall]{}
	}
	call.ticket = s.limiter.Add(s.pods[group], call, limiter.Routine, s.clock.Now())
}

// timedEnough reports whether the calls have gone alone for long enough: for a number of
// answers, for fewer once they have taken usually, and never for more than atMost.
func (s *statusCalls) timedEnough(usually, atMost time.Duration) bool {
	if len(s.sent) == 0 {
		return len(s.held) == 0
	}
	elapsed := s.clock.Since(s.sent[0].Start)
	if elapsed >= atMost {
		return true
	}
	if s.status().Out > 0 {
		return false
	}
	return len(s.held) == 0 || len(s.sent) >= timedAlone || len(s.sent) >= fewestAlone && elapsed >= usually
}

func (s *statusCalls) goSideBySide() {
	s.sideBySide = true
	for _, call := range s.held {
		s.enqueue(call)
	}
	s.held = nil
}

// releaseOne takes turns between the kinds, and begins with a container's, the costlier.
func (s *statusCalls) releaseOne() {
	wantSandbox := len(s.sent)%2 == 1
	next := max(0, slices.IndexFunc(s.held, func(call *statusCall) bool { return call.Container.Sandbox == wantSandbox }))
	s.enqueue(s.held[next])
	s.held = slices.Delete(s.held, next, next+1)
}

func (s *statusCalls) status() limiter.Status {
	status := s.limiter.Status(s.clock.Now())
	status.Backlog += len(s.held)
	return status
}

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
	if len(s.held) > 0 && s.status().Out == 0 {
		s.releaseOne()
	}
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
	call.alone = !s.sideBySide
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
