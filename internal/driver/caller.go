package driver

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/lease"
	"github.com/plegkit/plegkit/pleg"
)

// returnGrace is how long Run waits for cancelled calls to return. It is real
// time, as nobody steps a fake clock while stopping.
const returnGrace = 500 * time.Millisecond

// caller gives each of the machine's calls a goroutine and a context. Its methods run on
// the machine's goroutine, but for those that a call's goroutine is given.
type caller struct {
	runtime   pleg.Runtime
	stream    *lease.Holder
	finder    *extras.Finder
	informers *informers
	config    engine.Config
	mailbox   *mailbox
	host      *evidence.Host
	// subjects is the machine's method, under the generator's lock.
	subjects func() ([]blame.Container, []pleg.Problem)

	// ctx is Run's, from which every call descends.
	ctx       context.Context
	cancelAll context.CancelFunc
	// cancels holds one for each call, until the machine cancels it or is told of its end.
	cancels map[step.CallID]context.CancelFunc
	// streamCall is the latest OpenStream.
	streamCall step.CallID
	// running counts the goroutines of calls, and one more until end. Unlike a
	// WaitGroup, it can be given up on without leaving a goroutine behind.
	running atomic.Int64
	// returned is closed when running reaches zero.
	returned chan struct{}
}

func newCaller(runtime pleg.Runtime, events pleg.EventRuntime, config engine.Config, mailbox *mailbox) *caller {
	finder := extras.NewFinder(runtime, config.Client)
	c := &caller{
		runtime:   runtime,
		finder:    finder,
		informers: &informers{finder: finder, mailbox: mailbox},
		config:    config,
		mailbox:   mailbox,
		host:      evidence.ThisHost(config.Clock),
		cancels:   map[step.CallID]context.CancelFunc{},
		returned:  make(chan struct{}),
	}
	c.stream = lease.NewHolder(events, lease.Options{AllowShared: config.AllowSharedStream, Disable: config.DisableStreamLease, Spawn: c.spawn})
	return c
}

func (c *caller) begin(ctx context.Context) {
	c.ctx, c.cancelAll = context.WithCancel(ctx)
	c.running.Store(1)
}

// end cancels every call and waits for those that heed it.
func (c *caller) end() {
	c.cancelAll()
	c.leave()
	grace := time.NewTimer(returnGrace)
	defer grace.Stop()
	select {
	case <-c.returned:
	case <-grace.C:
	}
}

func (c *caller) leave() {
	if c.running.Add(-1) == 0 {
		close(c.returned)
	}
}

func (c *caller) spawn(work func()) {
	c.running.Add(1)
	go func() {
		defer c.leave()
		work()
	}()
}

func (c *caller) do(call step.Call) {
	if call.Kind == step.Cancel {
		c.cancel(call.ID)
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.cancels[call.ID] = cancel
	switch call.Kind {
	case step.List:
		c.spawn(func() { c.list(ctx, call) })
	case step.OpenStream:
		c.streamCall = call.ID
		c.spawn(func() { c.holdStream(ctx) })
	case step.Examine:
		c.spawn(func() { c.examine(ctx, call) })
	case step.Watch:
		c.spawn(func() { c.watch(ctx, call) })
	default:
		c.spawn(func() { c.ask(ctx, call) })
	}
}

func (c *caller) cancel(id step.CallID) {
	if cancel := c.cancels[id]; cancel != nil {
		cancel()
		delete(c.cancels, id)
	}
}

// release frees the contexts of the calls that have ended.
func (c *caller) release(inputs *engine.Inputs) {
	for i := range inputs.Answers {
		c.cancel(inputs.Answers[i].ID)
	}
	for i := range inputs.Lists {
		c.cancel(inputs.Lists[i].ID)
	}
	if inputs.Examination != nil {
		c.cancel(inputs.Examination.ID)
	}
	if inputs.News.Ended != nil {
		c.cancel(c.streamCall)
	}
}
