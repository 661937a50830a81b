package health

import (
	"context"

	"github.com/plegkit/plegkit/internal/extras"
	"github.com/plegkit/plegkit/internal/guard"
	"github.com/plegkit/plegkit/internal/reply"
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
		d.report(ctx, func() { d.result.Stream, d.result.StreamErr = state, err })
	}()
}

// drain reads the stream until it ends, since one that is left unread can hang
// containerd, and says what that end means.
func (d *diagnoser) drain(ctx context.Context, runtime pleg.EventRuntime) (pleg.StreamState, error) {
	stream, err := guard.Result(func() (pleg.EventStream, error) {
		return extras.OpenStream(ctx, runtime, d.options.AllowSharedStream)
	})
	if err == nil && stream == nil {
		err = pleg.ErrInvalidReply
	}
	if err == nil {
		d.report(ctx, func() { d.result.Stream = pleg.StreamConnected })
	}
	worked := false
	for err == nil && ctx.Err() == nil {
		_, err = guard.Result(stream.Recv)
		worked = worked || err == nil
	}
	if reply.StreamUnsupported(err, worked) {
		return pleg.StreamUnsupported, err
	}
	return pleg.StreamLost, err
}
