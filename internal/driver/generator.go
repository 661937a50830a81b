// Package driver runs an engine.Machine against a real runtime and clock. One
// goroutine steps the machine and never waits on I/O. Every call has a goroutine
// of its own, and its result comes back through the mailbox.
package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/options/validate"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

type generator struct {
	clock       clock.Clock
	critical    func(*pleg.PodStatus) bool
	mailbox     *mailbox
	caller      *caller
	cache       pleg.Cache
	cacheWriter *cache.Writer
	hub         *fanout.Hub
	subscribers *subscribers
	observers   *observers
	started     atomic.Bool

	// mu lets reports be read between steps.
	mu      sync.Mutex
	machine *engine.Machine
	history history
}

// New returns a generator. It is evented if events, the same runtime, is not nil.
func New(runtime pleg.Runtime, events pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
	if err := validate.Runtime(runtime); err != nil {
		return nil, err
	}
	config, err := engine.NewConfig(options, events != nil)
	if err != nil {
		return nil, err
	}

	g := &generator{clock: config.Clock, critical: config.Critical, mailbox: newMailbox(), observers: &observers{}}
	g.caller = newCaller(runtime, events, config, g.mailbox)
	g.caller.subjects = g.subjects
	g.cache, g.cacheWriter = cache.New(cache.Options{
		Clock: config.Clock,
		OnWait: func(podUID string, t time.Time) {
			g.mailbox.request(engine.Request{PodUID: podUID, ReaderWaits: true, NewerThan: t})
		},
	})
	g.hub = fanout.NewHub(config.SubscriberBuffer)
	g.subscribers = newSubscribers(g.hub)
	g.machine = engine.New(config)
	return g, nil
}

func (g *generator) Run(ctx context.Context) error {
	if g.started.Swap(true) {
		return pleg.ErrAlreadyStarted
	}
	g.caller.begin(ctx)
	defer g.stop()

	timer := g.clock.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		wake := g.step(ctx)
		timer.Stop()
		if !wake.IsZero() {
			timer.Reset(wake.Sub(g.clock.Now()))
			// A fake clock may have jumped between those two calls.
			if !g.clock.Now().Before(wake) {
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-timer.C():
		case <-g.mailbox.ready:
		}
	}
	return nil
}

func (g *generator) step(ctx context.Context) time.Time {
	inputs := g.mailbox.take()
	// Calls fail once ctx has ended, and that says nothing about the runtime.
	if ctx.Err() != nil {
		return time.Time{}
	}
	g.caller.release(inputs)
	g.caller.informers.addWishes(inputs)
	inputs.OnThisHost = g.caller.finder.OnThisHost()
	ready := g.advance(inputs)
	// The rest is the embedder's code. If it blocks, health still answers.
	logger := klog.FromContext(ctx)
	logStep(logger, ready)
	g.rank(logger, ready.Ranks)
	g.observers.tell(ready)
	return times.Earlier(ready.Wake, g.caller.informers.tell(ready.Processes, g.clock.Now))
}

// rank puts each pod to the Critical option, and tells the machine of a new answer.
func (g *generator) rank(logger klog.Logger, ranks []step.Rank) {
	for _, rank := range ranks {
		pod := rank.Pod
		critical, err := safely.Result(func() (bool, error) { return g.critical(pod), nil })
		if err != nil {
			logger.Error(err, "The Critical option panicked", "pod", klog.KRef(pod.Namespace, pod.Name), "podUID", pod.UID)
		}
		if critical != rank.Critical {
			g.mailbox.post(func(in *engine.Inputs) { in.Ranks = append(in.Ranks, step.Rank{Pod: pod, Critical: critical}) })
		}
	}
}

// advance holds the lock throughout, so that a report never runs ahead of the cache.
func (g *generator) advance(inputs *engine.Inputs) *step.Ready {
	g.mu.Lock()
	defer g.mu.Unlock()
	ready := g.machine.Step(g.clock.Now(), inputs)
	g.history.add(ready)
	Publish(ready, g.cacheWriter, g.hub.Publish)
	for _, call := range ready.Calls {
		g.caller.do(call)
	}
	return ready
}

func (g *generator) subjects() ([]blame.Container, []pleg.Problem) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.machine.Subjects(g.clock.Now())
}

func (g *generator) traits() runtimes.Traits {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.machine.Traits()
}

func (g *generator) stop() {
	g.mu.Lock()
	g.machine.Stop(g.clock.Now())
	g.mu.Unlock()
	g.mailbox.close()
	g.cacheWriter.Close()
	g.subscribers.close()
	g.observers.tell(&step.Ready{Health: pleg.HealthStopped})
	g.caller.end()
}

func (g *generator) Subscribe(ctx context.Context) <-chan pleg.Event {
	return g.subscribers.open(ctx, g.clock.Now())
}

func (g *generator) Cache() pleg.Cache { return g.cache }

func (g *generator) Healthy() (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.machine.Verdict(g.clock.Now())
	return err == nil, err
}

func (g *generator) Health() pleg.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	report := g.machine.Report(g.clock.Now())
	g.history.describe(&report)
	g.hub.Describe(report.Time, &report.Events)
	g.caller.informers.describe(&report.Events)
	return report
}

func (g *generator) Observe(ctx context.Context, observer pleg.Observer) {
	if informer := extras.InformerOf(ctx); informer != nil {
		g.caller.informers.add(ctx, informer, g.traits)
	}
	if workers := extras.PodWorkersOf(ctx); workers != nil {
		workers.SetSyncing = g.setSyncing
	}
	g.observers.add(ctx, observer)
}

func (g *generator) setSyncing(podUID string, syncing bool) {
	g.mailbox.post(func(in *engine.Inputs) { in.Syncs = append(in.Syncs, engine.Sync{PodUID: podUID, Begins: syncing}) })
}

func (g *generator) RequestRelist(podUID string) {
	g.mailbox.request(engine.Request{PodUID: podUID, Relist: true})
}

func (g *generator) RequestReinspect(podUID string) {
	g.mailbox.request(engine.Request{PodUID: podUID, Relist: true, Reinspect: true})
}
