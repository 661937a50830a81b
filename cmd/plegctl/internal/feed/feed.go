// Package feed makes the lines of plegctl watch. A container's lines are the calls of an
// informer's handler, so watch says what an agent would hear. An informer leaves out
// sandboxes and pods, whose lines are the generator's events.
package feed

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// Options configures a feed.
type Options struct {
	Filter selector.Pods
	// Processes, if set, is asked for each running container's PID.
	Processes informer.ProcessReader
}

// Feed is the only subscriber of its generator.
type Feed struct {
	gen      pleg.Generator
	filter   selector.Pods
	informer *informer.Informer
	events   <-chan pleg.Event
	ready    atomic.Bool
	// lines carries those of the informer's handler to Run, which closes done as it returns.
	lines chan Line
	done  chan struct{}
}

// New returns a feed of gen, which must not be running yet.
func New(ctx context.Context, gen pleg.Generator, options Options) (*Feed, error) {
	f := &Feed{gen: gen, filter: options.Filter, lines: make(chan Line), done: make(chan struct{})}
	var err error
	f.informer, err = informer.New(gen, informer.Options{
		Processes: options.Processes,
		// No line shows resources.
		ResyncPeriod: -1,
		Handler: informer.Handler{
			OnStart:  func(c *informer.Container, initial bool) { f.pass(pleg.ContainerStarted, c, initial) },
			OnExit:   func(c *informer.Container, initial bool) { f.pass(pleg.ContainerDied, c, initial) },
			OnUpdate: f.passLateDetail,
			OnDelete: func(c *informer.Container) { f.pass(pleg.ContainerRemoved, c, false) },
		},
	})
	if err != nil {
		return nil, err
	}
	f.events = gen.Subscribe(ctx)
	return f, nil
}

// Run writes lines until ctx ends, the generator stops, or write fails.
func (f *Feed) Run(ctx context.Context, write func(Line) error) error {
	defer close(f.done)
	go func() {
		defer close(f.lines)
		_ = f.informer.Run(ctx) // It fails only if run twice.
	}()

	labels := sandboxLabels{}
	for events := f.events; ; {
		var line Line
		select {
		case event, open := <-events:
			if !open {
				events = nil
				continue
			}
			if event.Type != pleg.PodSync && !event.Container.Sandbox {
				continue
			}
			line = Line{Event: view.NewEvent(event), Initial: event.Initial, labels: labels.of(event)}
		case ofContainer, open := <-f.lines:
			if !open {
				return nil
			}
			line = ofContainer
		}
		if !f.filter.Matches(line.Namespace, line.Name, line.labels) {
			continue
		}
		if err := write(line); err != nil {
			return err
		}
	}
}

// pass waits while the output is blocked. The informer then bounds the backlog.
func (f *Feed) pass(eventType pleg.EventType, c *informer.Container, initial bool) {
	select {
	case f.lines <- containerLine(eventType, c, initial):
	case <-f.done:
	}
}

// passLateDetail makes a PodSync, as a second ContainerDied would count as a second crash.
func (f *Feed) passLateDetail(old, c *informer.Container) {
	if old.Exit.Code != c.Exit.Code || old.Exit.Known != c.Exit.Known || old.Exit.Reason != c.Exit.Reason {
		f.pass(pleg.PodSync, c, false)
	}
}

// Check passes once the lines of the first list have been written, and then as the informer's does.
func (f *Feed) Check(request *http.Request) error {
	if err := f.informer.Check(request); err != nil || f.ready.Load() {
		return err
	}
	if f.eventsWait() {
		return errors.New("the opening events have yet to be written")
	}
	f.ready.Store(true)
	return nil
}

// eventsWait reports whether an opening event may still be in the subscription.
func (f *Feed) eventsWait() bool {
	subscribers := f.gen.Health().Events.Subscribers
	return len(subscribers) > 0 && subscribers[0].Pending+subscribers[0].FoldedPods > 0
}
