package health

import (
	"context"
	"errors"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/lease"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

func (d *diagnoser) tryingStream() bool {
	return d.result.Stream == pleg.StreamConnecting || d.result.Stream == pleg.StreamConnected
}

func (d *diagnoser) openStream(ctx context.Context) {
	runtime, ok := d.runtime.(pleg.EventRuntime)
	if !ok {
		d.result.Stream = pleg.StreamUnsupported
		return
	}
	d.result.Stream = pleg.StreamConnecting
	go func() {
		state, err := d.drain(ctx, runtime)
		d.report(ctx, func() {
			d.result.Stream = state
			d.result.StreamErr = reply.Shorten(err)
		})
	}()
}

// drain reads the stream until it ends, since one that is left unread can hang
// containerd, and says what that end means.
func (d *diagnoser) drain(ctx context.Context, runtime pleg.EventRuntime) (pleg.StreamState, error) {
	holder := lease.NewHolder(runtime, lease.Options{
		AllowShared: d.options.AllowSharedStream,
		Spawn:       func(work func()) { go work() },
	})
	worked := false
	err := holder.Hold(ctx, lease.Handler{
		Opened: func() { d.report(ctx, func() { d.result.Stream = pleg.StreamConnected }) },
		Event:  func(*runtimeapi.ContainerEventResponse) { worked = true },
	})
	switch {
	case errors.Is(err, lease.ErrIdle):
		return pleg.StreamConnected, nil
	case reply.StreamUnsupported(err, worked):
		return pleg.StreamUnsupported, err
	default:
		return pleg.StreamLost, err
	}
}
