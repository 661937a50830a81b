// Package dispatch owns every call that waits or is out, but for the list and the stream.
// It sends them as the limiter allows, applies their deadlines, and hands each answer to the
// owner that asked.
package dispatch

import (
	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// callsPerTimeout is the fewest calls that a queue in the runtime is expected to answer within
// one CallTimeout. By default that is one in 15 s.
const callsPerTimeout = 8

// Caller is an owner's side of one call. After Cancel it is told nothing.
type Caller interface {
	// Sending returns what to ask, at the moment that the call goes out.
	Sending() step.Call
	// Stuck says that the call has passed InspectTimeout. It stays out: cancelling does not
	// free a handler that waits on a lock, and a retry would only join it there.
	Stuck()
	// TimedOut says that it has been cancelled for want of an answer.
	TimedOut(err *step.StuckError)
	Answered(answer *step.Answer)
}

// Call is a call that waits or is out.
type Call = limiter.Ticket[Request]

// Pod groups the calls that take turns as one.
type Pod = limiter.Pod[Request]

// Request is what the dispatcher keeps with a call.
type Request struct {
	// ID is zero until the call is sent.
	ID step.CallID
	// caller is nil from Cancel on.
	caller  Caller
	verbose bool
}

// Dispatcher is one generator's call budget.
type Dispatcher struct {
	step    *step.Step
	options *pleg.Options
	limiter *limiter.Limiter[Request]
	// out holds each call until it returns, even if it was cancelled.
	out map[step.CallID]*Call
}

// New returns a dispatcher with no calls.
func New(s *step.Step, options *pleg.Options) *Dispatcher {
	patience := max(options.InspectTimeout, options.CallTimeout/callsPerTimeout)
	limits := limiter.Limits{
		Window:      options.Window,
		MaxCalls:    options.MaxCalls,
		StuckAfter:  options.InspectTimeout,
		Patience:    patience,
		NarrowAfter: patience,
	}
	return &Dispatcher{step: s, options: options, limiter: limiter.New[Request](limits), out: map[step.CallID]*Call{}}
}

// Add queues a call.
func (d *Dispatcher) Add(pod *Pod, caller Caller, priority limiter.Priority) *Call {
	return d.limiter.Add(pod, Request{caller: caller}, priority, d.step.Now)
}

// SetCritical says whether the pod's calls go first under a backlog.
func (d *Dispatcher) SetCritical(pod *Pod, critical bool) {
	d.limiter.SetCritical(pod, critical, d.step.Now)
}

// Cancel ends its caller's interest in a call. It ignores one that has ended, and nil.
//
// A call that may be in the runtime's queue stays out for as long as that is so. It would keep
// its place there anyway, and without its answer the queue would seem to have stopped.
func (d *Dispatcher) Cancel(call *Call) {
	if call == nil {
		return
	}
	call.Value.caller = nil
	switch {
	case call.State == limiter.Waiting:
		d.limiter.Cancel(call)
	case call.State != limiter.Pending && call.State != limiter.Stuck:
	case !d.limiter.MayBeQueued(call, d.step.Now):
		d.step.Cancel(call.Value.ID)
		d.limiter.Cancel(call)
	}
}

// Take hands an answer to its caller. That of a cancelled call is dropped, as it could roll
// back a newer one.
func (d *Dispatcher) Take(answer *step.Answer) {
	call := d.out[answer.ID]
	if call == nil {
		return
	}
	delete(d.out, answer.ID)
	d.limiter.Done(call, d.step.Now, answer.RuntimeAnswered())
	if caller := call.Value.caller; caller != nil {
		caller.Answered(answer)
	}
}

// Expire applies the two deadlines. The second waits for a queue that moves.
func (d *Dispatcher) Expire() {
	for _, call := range d.limiter.Expire(d.step.Now) {
		if caller := call.Value.caller; caller != nil {
			caller.Stuck()
		}
	}
	for _, call := range d.limiter.Stuck() {
		switch {
		case call.Value.caller == nil:
			d.Cancel(call)
		case call.Value.verbose:
			d.expireVerbose(call)
		default:
			d.expirePlain(call)
		}
	}
}

// expireVerbose gives a verbose status up as soon as it is stuck, as a plain one may answer.
func (d *Dispatcher) expireVerbose(call *Call) {
	if caller := call.Value.caller; !d.limiter.InMovingQueue(call, d.step.Now) {
		d.Cancel(call)
		caller.TimedOut(&step.StuckError{CancelledAfter: d.options.InspectTimeout})
	}
}

func (d *Dispatcher) expirePlain(call *Call) {
	deadline := d.limiter.GiveUpAt(call, d.options.CallTimeout)
	if !d.step.Reached(deadline) {
		d.step.WakeAt(deadline)
		return
	}
	caller := call.Value.caller
	call.Value.caller = nil
	d.step.Cancel(call.Value.ID)
	d.limiter.GiveUp(call, d.step.Now)
	caller.TimedOut(&step.StuckError{CancelledAfter: d.options.CallTimeout})
}

// Send sends as many of the waiting calls as the limiter allows.
func (d *Dispatcher) Send() {
	now := d.step.Now
	for call := d.limiter.Send(now); call != nil; call = d.limiter.Send(now) {
		request := call.Value.caller.Sending()
		call.Value.ID = d.step.Start(request)
		call.Value.verbose = request.Verbose
		call.Trivial = request.Kind == step.ReadVersion
		d.out[call.Value.ID] = call
	}
	d.step.WakeAt(d.limiter.NextChange(now))
}

// WasSlow reports whether a call that has just answered took over half of InspectTimeout.
func (d *Dispatcher) WasSlow(call *Call) bool { return d.step.Now.Sub(call.SentAt) > d.limiter.Slow() }

// Status returns how the calls are doing.
func (d *Dispatcher) Status() limiter.Status { return d.limiter.Status(d.step.Now) }
