package informer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// longestLag is that of the alert on any subscriber.
const longestLag = time.Minute

// HasSynced reports whether lookups show every container of the first list, and the
// handler has returned from every opening call. A container whose status cannot be read
// is shown as listed, after about 20s at most.
func (i *Informer) HasSynced() bool {
	select {
	case <-i.synced:
		return true
	default:
		return false
	}
}

// WaitForCacheSync waits for [Informer.HasSynced], so a handler must not call it. Its
// error matches the context's if that ends first, and [pleg.ErrStopped] if the informer does.
func (i *Informer) WaitForCacheSync(ctx context.Context) error {
	select {
	case <-i.synced:
	case <-i.observing.Done():
	case <-ctx.Done():
	}
	switch {
	case i.HasSynced():
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", i.whyNotSynced(), ctx.Err())
	default:
		return fmt.Errorf("the informer has not synced: %w", pleg.ErrStopped)
	}
}

// Check is a readiness check, in the form of controller-runtime's healthz.Checker. It
// passes from the sync until the informer stops, unless the handler is over a minute behind.
// It ignores the request. Whether the runtime still answers is for package health to say.
func (i *Informer) Check(*http.Request) error {
	switch backlog := i.queue.describe(); {
	case i.observing.Err() != nil:
		return pleg.ErrStopped
	case !i.HasSynced():
		return i.whyNotSynced()
	case backlog.Lag > longestLag:
		return fmt.Errorf("the informer's handler is %v behind, and %d more calls wait", backlog.Lag.Round(time.Second), backlog.Pending)
	default:
		return nil
	}
}

// ReadyzHandler answers 200 while [Informer.Check] passes, and otherwise 503 with the cause.
func (i *Informer) ReadyzHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := i.Check(request); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write([]byte("ok\n")) // An error means that the client has gone.
	})
}

func (i *Informer) whyNotSynced() error {
	const opening = "the informer has not synced: "
	opened, unread := i.tracker.progress()
	switch {
	case !i.started.Load():
		return errors.New(opening + "it has not been run")
	case !opened:
		return i.withCause(opening + "the generator has yet to list the node")
	case unread > 0:
		return i.withCause(fmt.Sprintf(opening+"%d of the first list's containers have yet to be read", unread))
	default:
		return errors.New(opening + "the handler has yet to return from the opening calls")
	}
}

// withCause adds the generator's own error, or failing that its gravest problem.
func (i *Informer) withCause(text string) error {
	report := i.gen.Health()
	switch {
	case len(report.Problems) == 0:
		return errors.New(text)
	case report.Err != nil:
		return fmt.Errorf("%s: %w", text, report.Err)
	default:
		return fmt.Errorf("%s: %w", text, report.Problems[0].Err)
	}
}
