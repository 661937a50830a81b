// Package feed makes the lines of plegctl watch.
//
// The generator's events are the lines, in their order. An informer over the same
// generator completes them with images, PIDs and the exit codes that no status
// showed, and adds lines for what the generator does not tell: a late exit code or
// reason, an exit whose status cannot be read, and a container that came and went
// between two lists.
package feed

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// informerWait is how long after its publication an event waits for the informer
	// to learn a PID or an exit code.
	informerWait = time.Second
	// reviewPeriod is how often the feed looks for what the generator has left unwritten.
	reviewPeriod = 250 * time.Millisecond
)

// Options configures a feed.
type Options struct {
	Filter Filter
	// Processes, if set, is asked for each running container's PID.
	Processes informer.ProcessReader
}

// Feed is the only subscriber of its generator.
type Feed struct {
	gen      pleg.Generator
	filter   Filter
	informer *informer.Informer
	events   <-chan pleg.Event
	// notifications carries the informer's calls to Run, which closes done as it returns.
	notifications chan notification
	done          chan struct{}

	// syncedAt is when Run first found the informer synced.
	syncedAt time.Time
	ready    atomic.Bool
}

// notification is one call of the informer's handler.
type notification struct {
	container *informer.Container
	// initialExit is set for a container that had exited before the first list.
	initialExit bool
	deleted     bool
}

// New returns a feed of gen, which must not be running yet.
func New(ctx context.Context, gen pleg.Generator, options Options) (*Feed, error) {
	f := &Feed{gen: gen, filter: options.Filter, notifications: make(chan notification), done: make(chan struct{})}
	var err error
	f.informer, err = informer.New(gen, informer.Options{Processes: options.Processes, Handler: informer.Handler{
		OnStart:  func(c *informer.Container, _ bool) { f.pass(notification{container: c}) },
		OnExit:   func(c *informer.Container, initial bool) { f.pass(notification{container: c, initialExit: initial}) },
		OnUpdate: func(_, c *informer.Container) { f.pass(notification{container: c}) },
		OnDelete: func(c *informer.Container) { f.pass(notification{container: c, deleted: true}) },
	}})
	if err != nil {
		return nil, err
	}
	f.events = gen.Subscribe(ctx)
	return f, nil
}

// pass waits while the output is blocked. The informer then bounds the backlog.
func (f *Feed) pass(n notification) {
	select {
	case f.notifications <- n:
	case <-f.done:
	}
}

// Run writes lines until ctx ends, the generator stops, or write fails.
func (f *Feed) Run(ctx context.Context, write func(Line) error) error {
	defer close(f.done)
	go func() {
		defer close(f.notifications)
		_ = f.informer.Run(ctx) // It fails only if run twice.
	}()

	out := newPrinter(f.gen.Cache(), f.filter, write)
	var review <-chan time.Time
	for events := f.events; out.err == nil; {
		if review == nil && (out.anyUnwritten() || !f.ready.Load()) {
			review = time.After(reviewPeriod)
		}
		select {
		case event, open := <-events:
			if !open {
				events = nil
				continue
			}
			out.takeEvent(event, f.awaitInformer(event, out))
		case n, open := <-f.notifications:
			if !open {
				// A runtime tells of a removed container only once, so the next run would not.
				out.writeOverdue(time.Now().Add(statusWait))
				return out.err
			}
			out.takeNotification(n)
		case <-review:
			review = nil
			f.review(out)
		}
	}
	return out.err
}

// awaitInformer returns the informer's view of the event's container, or nil.
func (f *Feed) awaitInformer(event pleg.Event, out *printer) *informer.Container {
	if event.Type == pleg.PodSync || event.Container.Sandbox {
		return nil
	}
	timeout := time.NewTimer(time.Until(event.Time.Add(informerWait)))
	defer timeout.Stop()
	for {
		c, found := f.informer.Get(event.Container.ID)
		if !found {
			c = out.lastKnown(event.Container.ID)
		}
		if c != nil && hasCaughtUp(c, event) {
			return c
		}
		select {
		case n, open := <-f.notifications:
			if !open {
				return c
			}
			out.takeNotification(n)
		case <-timeout.C:
			return c
		}
	}
}

func hasCaughtUp(c *informer.Container, event pleg.Event) bool {
	if event.Type == pleg.ContainerStarted && c.State == pleg.StateRunning {
		return true
	}
	return event.Type == pleg.ContainerRemoved || c.State == pleg.StateExited
}

// review goes by the time up to which the generator's events have been written. What
// seems unwritten after that may be among those that wait.
func (f *Feed) review(out *printer) {
	if f.syncedAt.IsZero() && f.informer.HasSynced() {
		f.syncedAt = time.Now()
	}
	report := f.gen.Health()
	writtenUpTo := report.Time.Add(-view.LongestLag(report.Events))
	out.writeOverdue(writtenUpTo)
	if !f.syncedAt.IsZero() && f.syncedAt.Before(writtenUpTo) {
		f.ready.Store(true)
	}
}

// Check passes once the lines of the first list have been written, and until the feed stops.
func (f *Feed) Check(request *http.Request) error {
	if err := f.informer.Check(request); err != nil {
		return err
	}
	if !f.ready.Load() {
		return errors.New("the opening events have yet to be written")
	}
	return nil
}
