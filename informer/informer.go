package informer

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// Informer keeps a table of a node's containers, and tells a handler of its changes. Its
// methods are safe for concurrent use. Any number of informers may share a generator.
type Informer struct {
	gen     pleg.Generator
	handler Handler
	cgroups CgroupIndex
	clock   clock.Clock
	store   *store
	queue   *queue
	tracker *tracker

	started atomic.Bool
	synced  chan struct{}
	// observing is ended, by stop, when the generator has stopped or Run's context has ended.
	observing context.Context
	stop      context.CancelFunc
}

// New returns an informer that follows gen from now on, and calls its handler once it is
// run. An option that makes no sense gives a [*pleg.OptionError].
func New(gen pleg.Generator, options Options) (*Informer, error) {
	if gen == nil {
		return nil, errors.New("the generator is nil: make one with evented.New or relist.New")
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	filter, err := options.filter()
	if err != nil {
		return nil, err
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}

	observing, stop := context.WithCancel(context.Background())
	t := newTracker(gen, filter, options)
	i := &Informer{
		gen: gen, handler: options.Handler, cgroups: options.Cgroups, clock: options.Clock,
		store: t.store, queue: t.queue, tracker: t,
		synced: make(chan struct{}), observing: observing, stop: stop,
	}

	observer := t.observer()
	observer.HealthChanged = func(state pleg.HealthState) {
		if state == pleg.HealthStopped {
			stop()
		}
	}
	gen.Observe(extras.WithInformer(observing, t.hooks(options)), observer)
	if options.Processes != nil && t.engine.RequestProcess == nil {
		stop()
		return nil, &pleg.OptionError{Option: "Processes", Problem: "it needs one of plegkit's generators, or a wrapper that passes Observe's context on"}
	}
	report := gen.Health()
	t.update(func() { t.catchUp(report) })
	observer.HealthChanged(report.State)
	return i, nil
}

// Run calls the handler until ctx ends or the generator stops. It then makes the calls
// that still wait, since a runtime tells of a removed container only once, and returns
// nil. Lookups keep their last state. A second call returns [pleg.ErrAlreadyStarted].
//
// Run does not run the generator. It logs to the klog logger in ctx.
func (i *Informer) Run(ctx context.Context) error {
	if i.started.Swap(true) {
		return pleg.ErrAlreadyStarted
	}
	defer context.AfterFunc(ctx, i.stop)()
	context.AfterFunc(i.observing, i.tracker.close)

	var logged uint64
	for next := i.queue.pop(); next != nil; next = i.queue.pop() {
		i.deliver(next)
		if dropped := i.Dropped(); dropped > 2*logged {
			klog.FromContext(ctx).Error(nil, "The informer's handler is too slow, and has missed containers", "dropped", dropped)
			logged = dropped
		}
	}
	return nil
}

func (i *Informer) deliver(c *call) {
	switch h := i.handler; {
	case c.kind == callStart && h.OnStart != nil:
		h.OnStart(c.container, c.initial)
	case c.kind == callExit && h.OnExit != nil:
		h.OnExit(c.container, c.initial)
	case c.kind == callUpdate && h.OnUpdate != nil:
		h.OnUpdate(c.old, c.container)
	case c.kind == callDelete && h.OnDelete != nil:
		h.OnDelete(c.container)
	case c.kind == callSynced:
		close(i.synced)
	}
}

// Dropped counts the containers of which the handler never heard. That happens only to
// one that comes and goes while 4,096 deleted containers already wait for the handler, or
// while lists fail and the stream has already told of 16,384 that no list has shown.
func (i *Informer) Dropped() uint64 { return i.queue.droppedSoFar() }
