package fake

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// request is what faults and counters know of a call.
type request struct {
	call pleg.Call
	// id is the container or sandbox that the call names, and podUID its pod.
	id       string
	podUID   string
	filtered bool
	streamed bool
	verbose  bool
	// statsFilter is that of a ListContainerStats call.
	statsFilter *runtimeapi.ContainerFilter
	// announces is true of a call that sends its own event, and so waits until it
	// can. A stop does not: the runtime's exit handler sends that one.
	announces bool
	// locks is true of a call that holds its container's lock while it runs.
	locks bool
}

// pendingCall is one call on its way through the runtime's faults.
type pendingCall struct {
	request
	runtime   *Runtime
	container *Container
	tallies   tallies
	hits      []hit
	holdsLock bool
	crashed   <-chan struct{}
	// serverClosed is nil for a call made in process.
	serverClosed <-chan struct{}
}

// hit is a fault as it applies to one call.
type hit struct {
	*activeFault
	// turn is when a queued call will have been served.
	turn time.Time
}

func errDown() error { return status.Error(codes.Unavailable, "the runtime is down") }

// serve takes a call through its faults and locks, and runs answer under r.mu.
func serve[T any](ctx context.Context, r *Runtime, req request, answer func() (T, error)) (T, error) {
	var reply, none T
	r.mu.Lock()
	defer r.mu.Unlock()
	p, err := r.arrive(ctx, req)
	defer p.tallies.countReturn()
	if err != nil {
		return none, err
	}

	if p.locks && p.container != nil {
		if err := p.takeLock(ctx); err != nil {
			return none, err
		}
		defer p.container.unlock()
	}

	early := p.answersEarly()
	var answerErr error
	if early {
		reply, answerErr = answer()
	}
	if err := p.sufferFaults(ctx); err != nil {
		return none, err
	}
	if err := p.awaitLocks(ctx); err != nil {
		return none, err
	}
	if err := p.awaitShims(ctx); err != nil {
		return none, err
	}
	if !early {
		reply, answerErr = answer()
	}
	if err := p.awaitEventRoom(ctx); err != nil {
		return none, err
	}
	return reply, answerErr
}

// arrive counts a call and picks its faults. It returns a pendingCall even with an error.
func (r *Runtime) arrive(ctx context.Context, req request) (*pendingCall, error) {
	p := &pendingCall{request: req, runtime: r, crashed: r.crashed.next(), serverClosed: serverClosed(ctx)}
	if id, matches := resolve(r.containers, req.id); matches == 1 {
		p.container = r.containers[id]
		p.id = id
		p.podUID = p.container.sandbox.pod.ref.UID
	} else if id, matches := resolve(r.sandboxes, req.id); matches == 1 {
		p.id = id
		p.podUID = r.sandboxes[id].pod.ref.UID
	}
	p.tallies = r.countArrival(&p.request)
	switch {
	case r.invalid != nil:
		return p, r.invalid
	case ctx.Err() != nil:
		return p, contextError(ctx)
	case r.outages > 0:
		return p, errDown()
	}

	for _, fault := range r.faults {
		if !fault.match.selects(&p.request) || (fault.Times > 0 && fault.hits >= fault.Times) {
			continue
		}
		fault.hits++
		if fault.Queue {
			if now := r.clock.Now(); fault.queueEnd.Before(now) {
				fault.queueEnd = now
			}
			fault.queueEnd = fault.queueEnd.Add(fault.Delay)
		}
		p.hits = append(p.hits, hit{activeFault: fault, turn: fault.queueEnd})
	}
	return p, nil
}

// contextError is what a gRPC client returns when ctx has ended.
func contextError(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

func (p *pendingCall) answersEarly() bool {
	for _, h := range p.hits {
		if h.AnswerEarly {
			return true
		}
	}
	return false
}

func (p *pendingCall) sufferFaults(ctx context.Context) error {
	for _, h := range p.hits {
		if err := p.waitOut(ctx, h); err != nil {
			return err
		}
		if h.Err != nil && !isClosed(h.lifted) {
			return h.Err
		}
	}
	return nil
}

func (p *pendingCall) waitOut(ctx context.Context, h hit) error {
	if h.Hang {
		return p.wait(ctx, !h.IgnoreContext, h.lifted, nil)
	}
	clock := p.runtime.clock
	delay := h.Delay
	if h.Queue {
		delay = h.turn.Sub(clock.Now())
	}
	if delay <= 0 {
		return nil
	}
	timer := clock.NewTimer(delay)
	defer timer.Stop()
	return p.wait(ctx, !h.IgnoreContext, h.lifted, timer.C())
}

func (p *pendingCall) awaitLocks(ctx context.Context) error {
	r := p.runtime
	return p.waitWhile(ctx, &r.unlocked, func() bool {
		// To make an event is to list containers, and a sandbox's removal can begin with that.
		lists := p.call == pleg.CallListContainers || (p.call == "RemovePodSandbox" && !r.traits.announcesRemovalLate)
		return (p.container != nil && p.container.locks > 0 && !p.holdsLock) || (lists && r.nodeLocked())
	})
}

func (p *pendingCall) takeLock(ctx context.Context) error {
	if err := p.awaitLocks(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	p.container.lock()
	p.holdsLock = true
	return nil
}

// awaitEventRoom holds a call that has taken effect until its events can go out.
func (p *pendingCall) awaitEventRoom(ctx context.Context) error {
	r := p.runtime
	return p.waitWhile(ctx, &r.events.changed, func() bool {
		return p.announces && (r.nodeLocked() || r.events.buffer.congested())
	})
}

// waitWhile waits as a runtime does for a lock: cancelling frees the caller,
// which in process is the call itself, but never a server's handler.
func (p *pendingCall) waitWhile(ctx context.Context, changed *signal, blocked func() bool) error {
	for blocked() {
		if err := p.wait(ctx, p.serverClosed == nil, changed.next(), nil); err != nil {
			return err
		}
	}
	return nil
}

// wait lets go of the runtime's mutex until woken or timed out.
func (p *pendingCall) wait(ctx context.Context, heedContext bool, wake <-chan struct{}, timeout <-chan time.Time) error {
	var cancelled <-chan struct{}
	if heedContext {
		cancelled = ctx.Done()
	}
	p.runtime.mu.Unlock()
	var err error
	select {
	case <-wake:
	case <-timeout:
	case <-p.crashed:
	case <-p.serverClosed:
		err = errDown()
	case <-cancelled:
		err = contextError(ctx)
	}
	p.runtime.mu.Lock()
	if err == nil && isClosed(p.crashed) {
		return errDown()
	}
	return err
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
