package extras

import (
	"context"
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

type streamKey struct{}

// streamCheck is one attempt to open a stream that must not be shared.
type streamCheck struct{ passed atomic.Bool }

// OpenStream opens the runtime's event stream. Unless allowShared is set, it first asks
// for the version, each time, as runtimes are upgraded in place. For a stream that
// would take events from other subscribers, the error matches [pleg.ErrStreamShared].
func OpenStream(ctx context.Context, runtime pleg.EventRuntime, allowShared bool) (pleg.EventStream, error) {
	if allowShared {
		return runtime.GetContainerEvents(ctx)
	}
	ctx = context.WithValue(ctx, streamKey{}, &streamCheck{})
	if versioner, ok := runtime.(Versioner); ok {
		if err := CheckStream(ctx, versioner); err != nil {
			return nil, err
		}
	}
	return runtime.GetContainerEvents(ctx)
}

// ChecksStream reports whether the context is that of a stream that must not be shared.
// A client then waits for the runtime in Version, and not in the stream, which could
// reach another runtime than the one that was asked.
func ChecksStream(ctx context.Context) bool { return ctx.Value(streamKey{}) != nil }

// CheckStream returns an error if the client must not open the stream. Outside
// [OpenStream] it makes no call.
func CheckStream(ctx context.Context, client Versioner) error {
	check, ok := ctx.Value(streamKey{}).(*streamCheck)
	if !ok || check.passed.Load() {
		return nil
	}
	version, err := client.Version(ctx)
	switch traits := runtimes.Of(version); {
	case err != nil && status.Code(err) != codes.Unimplemented:
		return fmt.Errorf("asking for the runtime's version first: %w", err)
	case traits.NoStream:
		return fmt.Errorf("%s %.64q: %w", version.GetRuntimeName(), version.GetRuntimeVersion(), reply.ErrNoStream)
	case traits.SharedStream:
		return fmt.Errorf("%s %.64q: %w", version.GetRuntimeName(), version.GetRuntimeVersion(), pleg.ErrStreamShared)
	}
	check.passed.Store(true)
	return nil
}
