package fake

import (
	"time"
)

// Fault is what goes wrong with a call. It first waits, as Delay or Hang say,
// and then fails with Err or is answered.
type Fault struct {
	// Delay is how long each call waits.
	Delay time.Duration
	// Queue has the calls take their Delay one at a time, in order of arrival,
	// as on a saturated runtime. A call that is cancelled keeps its place.
	Queue bool
	// Hang has each call wait until the fault is lifted.
	Hang bool

	// IgnoreContext has a call wait on after its context has ended. In process,
	// that keeps the caller. Behind a [Server], it keeps only the handler.
	IgnoreContext bool
	// AnswerEarly has the call take effect and make its answer on arrival, so
	// that the answer may be out of date when the wait is over.
	AnswerEarly bool

	// Err is what a call fails with, unless the fault was lifted while it waited.
	// Use gRPC's status.Error to choose the code that clients of a [Server] see.
	Err error

	// Times, if positive, limits the fault to that many calls.
	Times int
}

type activeFault struct {
	Fault
	match  Match
	lifted chan struct{}
	hits   int
	// queueEnd is when the last call in the queue will have been served.
	queueEnd time.Time
}

// Inject applies a fault to the matching calls that arrive from now on. Lifting
// it lets the calls that it holds go on at once, and may be done more than once.
// A call that meets several faults takes them in the order of their injection.
//
// A fault on GetContainerEvents applies to the opening of the stream, and shows
// at the first Recv. An Err of io.EOF there is a clean end.
func (r *Runtime) Inject(match Match, fault Fault) (lift func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	active := &activeFault{Fault: fault, match: match.clone(), lifted: make(chan struct{})}
	r.faults = append(r.faults, active)
	return r.undo(func() {
		r.faults = without(r.faults, active)
		close(active.lifted)
	})
}

// Hang has the container's calls hang until the fault is lifted or their
// contexts end. It is short for [Runtime.Inject].
func (c *Container) Hang() (lift func()) {
	return c.runtime.Inject(Match{ID: c.id}, Fault{Hang: true})
}

// HoldLock holds the container's lock, as a resize that is stuck in runc does.
// Calls that name the container wait for it. On containerd so do every
// container list, filtered or not, the event stream, and the calls that create,
// start or remove.
//
// A caller whose context ends stops waiting, but behind a [Server] its handler
// does not.
//
// An UpdateContainerResources call holds the same lock while a [Fault] makes it
// wait, and lets go when its caller gives up. Use that for a stall that the code
// under test causes, and HoldLock for somebody else's.
func (c *Container) HoldLock() (release func()) {
	r := c.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	c.lock()
	return r.undo(c.unlock)
}

func (c *Container) lock() {
	c.locks++
	c.runtime.locks++
}

func (c *Container) unlock() {
	r := c.runtime
	c.locks--
	r.locks--
	r.unlocked.fire()
	r.events.changed.fire()
}

// nodeLocked says whether a held lock blocks container lists and events.
func (r *Runtime) nodeLocked() bool { return r.locks > 0 && r.traits.lockBlocksAll }

// Down takes the runtime down until up is called. Calls in flight, event streams
// and new calls fail with Unavailable, and a [Server] drops its connections.
// Containers live on and can be changed, but no event will ever tell of that.
// Faults and locks stay in place.
func (r *Runtime) Down() (up func()) {
	r.mu.Lock()
	r.outages++
	r.crashed.fire()
	r.endStreams(errDown())
	r.events.buffer = r.newEventBuffer()
	conns := r.conns
	r.conns = map[*trackedConn]struct{}{}
	r.mu.Unlock()

	for conn := range conns {
		_ = conn.Close() // The peer may have closed it first.
	}
	return r.undo(func() { r.outages-- })
}

// Restart takes the runtime down and brings it straight back.
func (r *Runtime) Restart() { r.Down()() }

// RestartAs restarts the runtime with other options, as when it is upgraded in
// place. Its pods, faults and clock stay, and a [Server] keeps its cap on messages.
func (r *Runtime) RestartAs(options Options) {
	defer r.Down()()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traits, r.invalid = options.traits()
	r.events.buffer = r.newEventBuffer()
}
