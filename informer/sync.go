package informer

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/plegkit/plegkit/pleg"
)

// HasSynced reports whether lookups show every container of the first list, and the
// handler has returned from every opening call. A container whose status cannot be read
// is shown as listed, after about 20s at most.
func (i *Informer) HasSynced() bool { return isClosed(i.synced) }

// WaitForCacheSync waits for [Informer.HasSynced], so a handler must not call it. Its
// error matches the context's if that ends first, and [pleg.ErrStopped] if the informer does.
func (i *Informer) WaitForCacheSync(ctx context.Context) error {
	select {
	case <-i.synced:
	case <-i.stopped:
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
// passes from the sync until the informer stops, and ignores the request. Whether the
// runtime still answers is for package health to say.
func (i *Informer) Check(*http.Request) error {
	switch {
	case isClosed(i.stopped):
		return pleg.ErrStopped
	case i.HasSynced():
		return nil
	default:
		return i.whyNotSynced()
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
		return errors.New(opening + "the generator has yet to list the node")
	case unread > 0:
		return fmt.Errorf(opening+"%d of the first list's containers have yet to be read", unread)
	default:
		return errors.New(opening + "the handler has yet to return from the opening calls")
	}
}
