package driver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// observers holds back what the machine observes until its step is over, so that
// an observer may call the generator.
type observers struct {
	mu         sync.Mutex
	registered []registration

	// pending belongs to the machine's goroutine.
	pending []func(*pleg.Observer)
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

// live drops the ended registrations, leaving alone a slice that flush may hold.
func (o *observers) live() []registration {
	ended := func(r registration) bool { return r.ended() != nil }
	if slices.ContainsFunc(o.registered, ended) {
		o.registered = slices.DeleteFunc(slices.Clone(o.registered), ended)
	}
	return o.registered
}

func (o *observers) flush() {
	if len(o.pending) == 0 {
		return
	}
	o.mu.Lock()
	registered := o.live()
	o.mu.Unlock()
	for _, tell := range o.pending {
		for _, r := range registered {
			tell(r.observer)
		}
	}
	o.pending = nil
}

// deferred returns the observer that the machine calls.
func (o *observers) deferred() pleg.Observer {
	return pleg.Observer{
		ListDone:        relay(o, func(to *pleg.Observer) func(pleg.ListTiming) { return to.ListDone }),
		InspectDone:     relay(o, func(to *pleg.Observer) func(pleg.InspectTiming) { return to.InspectDone }),
		InspectTimedOut: relay(o, func(to *pleg.Observer) func(pleg.InspectTiming) { return to.InspectTimedOut }),
		HintReceived:    relay(o, func(to *pleg.Observer) func(time.Duration) { return to.HintReceived }),
		StreamChanged:   relay(o, func(to *pleg.Observer) func(pleg.StreamReport) { return to.StreamChanged }),
		HealthChanged:   relay(o, func(to *pleg.Observer) func(pleg.HealthState) { return to.HealthChanged }),
		EventPublished: func(event pleg.Event, delay time.Duration) {
			o.pending = append(o.pending, func(to *pleg.Observer) {
				if to.EventPublished != nil {
					to.EventPublished(event, delay)
				}
			})
		},
	}
}

func relay[T any](o *observers, field func(*pleg.Observer) func(T)) func(T) {
	return func(value T) {
		o.pending = append(o.pending, func(to *pleg.Observer) {
			if observe := field(to); observe != nil {
				observe(value)
			}
		})
	}
}
