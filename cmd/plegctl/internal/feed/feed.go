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
	// accountWait is how long after its publication an event waits for the informer
	// to learn a PID or an exit code.
	accountWait = time.Second
	// reviewPeriod is how often the feed looks for what the generator has left untold.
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
	// accounts carries the informer's calls to Run, which closes done as it returns.
	accounts chan account
	done     chan struct{}

	// syncedAt is when Run first found the informer synced.
	syncedAt time.Time
	ready    atomic.Bool
}

// account is one call of the informer's handler.
type account struct {
	container *informer.Container
	// initialExit is set for a container that had exited before the first list.
	initialExit bool
	deleted     bool
}

// New returns a feed of gen, which must not be running yet.
func New(ctx context.Context, gen pleg.Generator, options Options) (*Feed, error) {
	f := &Feed{gen: gen, filter: options.Filter, accounts: make(chan account), done: make(chan struct{})}
	var err error
	f.informer, err = informer.New(gen, informer.Options{Processes: options.Processes, Handler: informer.Handler{
		OnStart:  func(c *informer.Container, _ bool) { f.pass(account{container: c}) },
		OnExit:   func(c *informer.Container, initial bool) { f.pass(account{container: c, initialExit: initial}) },
		OnUpdate: func(_, c *informer.Container) { f.pass(account{container: c}) },
		OnDelete: func(c *informer.Container) { f.pass(account{container: c, deleted: true}) },
	}})
	if err != nil {
		return nil, err
	}
	f.events = gen.Subscribe(ctx)
	return f, nil
}

// pass waits while the output is blocked. The informer then bounds the backlog.
func (f *Feed) pass(a account) {
	select {
	case f.accounts <- a:
	case <-f.done:
	}
}

// Run writes lines until ctx ends, the generator stops, or write fails.
func (f *Feed) Run(ctx context.Context, write func(Line) error) error {
	defer close(f.done)
	go func() {
		defer close(f.accounts)
		_ = f.informer.Run(ctx) // It fails only if run twice.
	}()

	told := newStories(f.gen.Cache(), f.filter, write)
	var review <-chan time.Time
	for events := f.events; told.err == nil; {
		if review == nil && (told.anyUntold() || !f.ready.Load()) {
			review = time.After(reviewPeriod)
		}
		select {
		case event, open := <-events:
			if !open {
				events = nil
				continue
			}
			told.takeEvent(event, f.awaitAccount(event, told))
		case a, open := <-f.accounts:
			if !open {
				// A runtime tells of a removed container only once, so the next run would not.
				told.tellOverdue(time.Now().Add(statusWait))
				return told.err
			}
			told.takeAccount(a)
		case <-review:
			review = nil
			f.review(told)
		}
	}
	return told.err
}

// awaitAccount returns the informer's account of the event's container, or nil.
func (f *Feed) awaitAccount(event pleg.Event, told *stories) *informer.Container {
	if event.Type == pleg.PodSync || event.Container.Sandbox {
		return nil
	}
	timeout := time.NewTimer(time.Until(event.Time.Add(accountWait)))
	defer timeout.Stop()
	for {
		c, found := f.informer.Get(event.Container.ID)
		if !found {
			c = told.lastAccount(event.Container.ID)
		}
		if c != nil && hasCaughtUp(c, event) {
			return c
		}
		select {
		case a, open := <-f.accounts:
			if !open {
				return c
			}
			told.takeAccount(a)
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
// seems untold after that may be among those that wait.
func (f *Feed) review(told *stories) {
	if f.syncedAt.IsZero() && f.informer.HasSynced() {
		f.syncedAt = time.Now()
	}
	report := f.gen.Health()
	writtenUpTo := report.Time.Add(-view.LongestLag(report.Events))
	told.tellOverdue(writtenUpTo)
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
