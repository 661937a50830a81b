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

// flight is one call on its way through the runtime's faults.
type flight struct {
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
	f, err := r.arrive(ctx, req)
	defer f.tallies.countReturn()
	if err != nil {
		return none, err
	}

	if f.locks && f.container != nil {
		if err := f.takeLock(ctx); err != nil {
			return none, err
		}
		defer f.container.unlock()
	}

	early := f.answersEarly()
	var answerErr error
	if early {
		reply, answerErr = answer()
	}
	if err := f.sufferFaults(ctx); err != nil {
		return none, err
	}
	if err := f.awaitLocks(ctx); err != nil {
		return none, err
	}
	if err := f.awaitShims(ctx); err != nil {
		return none, err
	}
	if !early {
		reply, answerErr = answer()
	}
	if err := f.awaitEventRoom(ctx); err != nil {
		return none, err
	}
	return reply, answerErr
}

// arrive counts a call and picks its faults. It returns a flight even with an error.
func (r *Runtime) arrive(ctx context.Context, req request) (*flight, error) {
	f := &flight{request: req, runtime: r, crashed: r.crashed.next(), serverClosed: serverClosed(ctx)}
	if id, matches := resolve(r.containers, req.id); matches == 1 {
		f.container = r.containers[id]
		f.id = id
		f.podUID = f.container.sandbox.pod.ref.UID
	} else if id, matches := resolve(r.sandboxes, req.id); matches == 1 {
		f.id = id
		f.podUID = r.sandboxes[id].pod.ref.UID
	}
	f.tallies = r.countArrival(&f.request)
	switch {
	case r.invalid != nil:
		return f, r.invalid
	case ctx.Err() != nil:
		return f, contextError(ctx)
	case r.outages > 0:
		return f, errDown()
	}

	for _, fault := range r.faults {
		if !fault.match.selects(&f.request) || (fault.Times > 0 && fault.hits >= fault.Times) {
			continue
		}
		fault.hits++
		if fault.Queue {
			if now := r.clock.Now(); fault.queueEnd.Before(now) {
				fault.queueEnd = now
			}
			fault.queueEnd = fault.queueEnd.Add(fault.Delay)
		}
		f.hits = append(f.hits, hit{activeFault: fault, turn: fault.queueEnd})
	}
	return f, nil
}

// contextError is what a gRPC client returns when ctx has ended.
func contextError(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

func (f *flight) answersEarly() bool {
	for _, h := range f.hits {
		if h.AnswerEarly {
			return true
		}
	}
	return false
}

func (f *flight) sufferFaults(ctx context.Context) error {
	for _, h := range f.hits {
		if err := f.waitOut(ctx, h); err != nil {
			return err
		}
		if h.Err != nil && !isClosed(h.lifted) {
			return h.Err
		}
	}
	return nil
}

func (f *flight) waitOut(ctx context.Context, h hit) error {
	if h.Hang {
		return f.wait(ctx, !h.IgnoreContext, h.lifted, nil)
	}
	clock := f.runtime.clock
	delay := h.Delay
	if h.Queue {
		delay = h.turn.Sub(clock.Now())
	}
	if delay <= 0 {
		return nil
	}
	timer := clock.NewTimer(delay)
	defer timer.Stop()
	return f.wait(ctx, !h.IgnoreContext, h.lifted, timer.C())
}

func (f *flight) awaitLocks(ctx context.Context) error {
	r := f.runtime
	return f.waitWhile(ctx, &r.unlocked, func() bool {
		// To make an event is to list containers, and a sandbox's removal can begin with that.
		lists := f.call == pleg.CallListContainers || (f.call == "RemovePodSandbox" && !r.traits.announcesRemovalLate)
		return (f.container != nil && f.container.locks > 0 && !f.holdsLock) || (lists && r.nodeLocked())
	})
}

func (f *flight) takeLock(ctx context.Context) error {
	if err := f.awaitLocks(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	f.container.lock()
	f.holdsLock = true
	return nil
}

// awaitEventRoom holds a call that has taken effect until its events can go out.
func (f *flight) awaitEventRoom(ctx context.Context) error {
	r := f.runtime
	return f.waitWhile(ctx, &r.events.changed, func() bool {
		return f.announces && (r.nodeLocked() || r.events.buffer.congested())
	})
}

// waitWhile waits as a runtime does for a lock: cancelling frees the caller,
// which in process is the call itself, but never a server's handler.
func (f *flight) waitWhile(ctx context.Context, changed *signal, blocked func() bool) error {
	for blocked() {
		if err := f.wait(ctx, f.serverClosed == nil, changed.next(), nil); err != nil {
			return err
		}
	}
	return nil
}

// wait lets go of the runtime's mutex until woken or timed out.
func (f *flight) wait(ctx context.Context, heedContext bool, wake <-chan struct{}, timeout <-chan time.Time) error {
	var cancelled <-chan struct{}
	if heedContext {
		cancelled = ctx.Done()
	}
	f.runtime.mu.Unlock()
	var err error
	select {
	case <-wake:
	case <-timeout:
	case <-f.crashed:
	case <-f.serverClosed:
		err = errDown()
	case <-cancelled:
		err = contextError(ctx)
	}
	f.runtime.mu.Lock()
	if err == nil && isClosed(f.crashed) {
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
