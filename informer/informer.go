package informer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/options/validate"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// Informer keeps a table of a node's containers, and tells a handler of its changes. Its
// methods are safe for concurrent use. Any number of informers may share a generator.
type Informer struct {
	handler Handler
	store   *store
	queue   *queue
	tracker *tracker

	started atomic.Bool
	synced  chan struct{}
	// stopped is closed, by stop, when the generator has stopped or Run's context has ended.
	stopped <-chan struct{}
	stop    context.CancelFunc
}

// New returns an informer that follows gen from now on, and calls its handler once it is
// run. An option that makes no sense gives a [*pleg.OptionError].
func New(gen pleg.Generator, options Options) (*Informer, error) {
	if gen == nil {
		return nil, errors.New("the generator is nil: make one with evented.New or relist.New")
	}
	if validate.NilPointer(options.Processes) {
		return nil, &pleg.OptionError{Option: "Processes", Problem: "it holds a nil pointer"}
	}
	filter, err := newFilter(options)
	if err != nil {
		return nil, err
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}

	observing, stop := context.WithCancel(context.Background())
	i := &Informer{
		handler: options.Handler, store: newStore(), queue: &queue{ready: newSignal()},
		synced: make(chan struct{}), stopped: observing.Done(), stop: stop,
	}
	t := &tracker{
		cache: gen.Cache(), clock: options.Clock, filter: filter, store: i.store, queue: i.queue, deadlineSet: newSignal(),
		records: map[string]*record{}, pods: map[string]*pleg.PodStatus{}, waiting: map[*record]hold{},
		opening: map[*record]struct{}{}, tombstones: newTombstones(),
	}
	if options.Processes != nil {
		observing = extras.WithPIDClient(observing, t.pidClient(options.Processes))
	}
	i.tracker = t

	observer := t.observer()
	observer.HealthChanged = func(state pleg.HealthState) {
		if state == pleg.HealthStopped {
			stop()
		}
	}
	gen.Observe(observing, observer)
	if options.Processes != nil && t.requestProcess == nil {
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
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	helpers.Go(func() { i.tracker.runExpiry(ctx) })
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-i.stopped:
		}
		i.stop()
		i.tracker.close()
	})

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
// one that comes and goes while 4,096 deleted containers already wait for the handler.
func (i *Informer) Dropped() uint64 { return i.queue.droppedSoFar() }
