// Package lease holds the event stream so that a stopped process cannot hang containerd
// for good. containerd enforces a stream's gRPC deadline by itself. So each stream is a
// lease with a deadline, and the next is opened before the last one ends.
//
// Leases run in real time and not by a generator's clock, as the runtime ends them by its own.
package lease

import (
	"context"
	"errors"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// term is how long a lease lasts. A process may be stopped just as it has taken
	// one, and the node must be going again within a minute.
	term = 55 * time.Second
	// overlap is how long before a lease ends the next is opened.
	overlap = 5 * time.Second
	// minOverlap is the least in which the old lease can be trusted to deliver what
	// came before the new one.
	minOverlap = time.Second
	// maxQuiet bounds the ended subscriptions that containerd holds. It forgets
	// them only at its next event.
	maxQuiet = 240
)

// ErrIdle ends a stream that has long brought no event. It is no failure. Hold the
// stream again only after a change, whose event makes containerd forget the old leases.
var ErrIdle = errors.New("closed until the next change, as the node has been quiet for hours")

var errLapsed = errors.New("the lease was not renewed in time, as when this process is stopped")

// Options configures a [Holder].
type Options struct {
	// AllowShared and Disable are pleg.Options' AllowSharedStream and DisableStreamLease.
	AllowShared bool
	Disable     bool
	// Spawn runs work in a new goroutine, which the caller may want to wait for.
	Spawn func(work func())
}

// Handler is told of the stream as if it were one. Its functions run on Hold's
// goroutine and must be quick, since a slow reader hangs containerd.
type Handler struct {
	Opened func()
	Event  func(*runtimeapi.ContainerEventResponse)
}

// Holder holds a runtime's event stream, for one call of Hold at a time.
type Holder struct {
	runtime pleg.EventRuntime
	terms   extras.StreamOptions
	spawn   func(work func())
	// quiet counts the leases opened since the last event. It outlasts a failure
	// of the stream, as the ended subscriptions do.
	quiet int
}

// NewHolder returns a holder that has opened nothing yet.
func NewHolder(runtime pleg.EventRuntime, options Options) *Holder {
	terms := extras.StreamOptions{AllowShared: options.AllowShared}
	if !options.Disable {
		terms.Lease = term
	}
	return &Holder{runtime: runtime, terms: terms, spawn: options.Spawn}
}

// Hold opens the stream and reads it until it ends or ctx does, and returns why. Where
// the runtime needs no lease, the first stream has no deadline and is the only one.
func (h *Holder) Hold(ctx context.Context, handler Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &chain{
		holder:  h,
		handler: handler,
		opener:  extras.NewOpener(h.runtime, h.terms),
		opened:  make(chan opened),
		events:  make(chan received),
		ended:   make(chan ended),
	}
	return c.run(ctx)
}
