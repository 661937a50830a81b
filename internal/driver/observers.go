package driver

import (
	"context"
	"slices"
	"sync"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// observers are told of a step once it is over, so that they may call the generator.
type observers struct {
	mu         sync.Mutex
	registered []registration
}

type registration struct {
	ended    func() error
	observer *pleg.Observer
}

func (o *observers) add(ctx context.Context, observer pleg.Observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.registered = append(o.live(), registration{ended: ctx.Err, observer: &observer})
}

// live drops the ended registrations, leaving alone a slice that tell may hold.
func (o *observers) live() []registration {
	ended := func(r registration) bool { return r.ended() != nil }
	if slices.ContainsFunc(o.registered, ended) {
		o.registered = slices.DeleteFunc(slices.Clone(o.registered), ended)
	}
	return o.registered
}

func (o *observers) tell(ready *step.Ready) {
	o.mu.Lock()
	registered := o.live()
	o.mu.Unlock()
	for _, r := range registered {
		Tell(r.observer, ready)
	}
}

// Tell passes a step's outputs to one observer.
func Tell(to *pleg.Observer, ready *step.Ready) {
	each(to.ExitSeen, ready.Exits)
	each(to.HintReceived, ready.SignalAges)
	each(to.StreamChanged, ready.StreamChanges)
	each(to.InspectDone, ready.Inspected)
	each(to.ListDone, ready.Listed)
	each(to.InspectTimedOut, ready.TimedOut)
	for i := 0; to.EventPublished != nil && i < len(ready.Pods); i++ {
		for _, event := range ready.Pods[i].Events {
			to.EventPublished(event, ready.Pods[i].Delay)
		}
	}
	if to.HealthChanged != nil && ready.Health != "" {
		to.HealthChanged(ready.Health)
	}
}

func each[T any](observe func(T), values []T) {
	for i := 0; observe != nil && i < len(values); i++ {
		observe(values[i])
	}
}
