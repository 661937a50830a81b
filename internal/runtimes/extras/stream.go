package extras

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// ErrLeavingCanPanic is why the stream is left closed on CRI-O 1.28 to 1.32. It matches
// [pleg.ErrStreamShared], by which callers know a stream that AllowSharedStream opens.
var ErrLeavingCanPanic error = leavingCanPanicError{}

type leavingCanPanicError struct{}

func (leavingCanPanicError) Error() string {
	return "it can panic when a subscriber leaves its event stream, which CRI-O 1.33 fixes"
}

func (leavingCanPanicError) Is(target error) bool { return target == pleg.ErrStreamShared }

// StreamOptions says on what terms a stream is opened.
type StreamOptions struct {
	// AllowShared opens the stream whatever the runtime's version says against it.
	AllowShared bool
	// Lease is how long a stream lasts on a runtime that a subscriber can hang.
	// Zero means for good.
	Lease time.Duration
}

// Stream is an open event stream.
type Stream struct {
	pleg.EventStream
	// Deadline is when the runtime will end it, in real time. Zero means never.
	Deadline time.Time
}

// Opener opens event streams on the terms that the runtime's version calls for. It asks
// for the version once. Runtimes are upgraded in place, so an Opener may be used again
// only while one of its streams is still open.
type Opener struct {
	runtime pleg.EventRuntime
	options StreamOptions
	// traits is nil until the runtime's version has allowed a stream.
	traits atomic.Pointer[runtimes.Traits]
}

// opening is one call of Open. It reaches the client in the context.
type opening struct {
	opener *Opener
	// deadline is nil unless the stream has been given one.
	deadline atomic.Pointer[time.Time]
}

type openingKey struct{}

// NewOpener returns an opener that has not asked for the version yet.
func NewOpener(runtime pleg.EventRuntime, options StreamOptions) *Opener {
	return &Opener{runtime: runtime, options: options}
}

// Open opens a stream, which lasts until ctx ends or its deadline passes. For one that
// only AllowShared would open, the error matches [pleg.ErrStreamShared].
func (o *Opener) Open(ctx context.Context) (Stream, error) {
	call := &opening{opener: o}
	if versionMatters := !o.options.AllowShared || o.options.Lease > 0; versionMatters {
		ctx = context.WithValue(ctx, openingKey{}, call)
	}
	if versioner, ok := o.runtime.(Versioner); ok {
		var err error
		ctx, err = StreamContext(ctx, versioner)
		if err != nil {
			return Stream{}, err
		}
	}
	events, err := o.runtime.GetContainerEvents(ctx)
	if err != nil {
		return Stream{}, err
	}
	if events == nil {
		return Stream{}, pleg.ErrInvalidReply
	}
	stream := Stream{EventStream: events}
	if deadline := call.deadline.Load(); deadline != nil {
		stream.Deadline = *deadline
	}
	return stream, nil
}

// ChecksStream reports whether the context is that of a stream that depends on the
// runtime's version. A client then waits for the runtime in Version, and not in the
// stream, which could reach another runtime than the one that was asked.
func ChecksStream(ctx context.Context) bool { return ctx.Value(openingKey{}) != nil }

// StreamContext returns the context in which the client must open the stream, or the
// error of [CheckStream]. On a runtime that a subscriber can hang, it has a deadline.
func StreamContext(ctx context.Context, client Versioner) (context.Context, error) {
	call, ok := ctx.Value(openingKey{}).(*opening)
	if !ok {
		return ctx, nil
	}
	if err := CheckStream(ctx, client); err != nil {
		return nil, err
	}
	lease := call.opener.options.Lease
	if lease == 0 || !call.opener.traits.Load().SubscriberCanHang {
		return ctx, nil
	}
	// Each layer of a wrapped client may come here. The first sets the deadline.
	deadline := time.Now().Add(lease)
	call.deadline.CompareAndSwap(nil, &deadline)
	leased, cancel := context.WithDeadline(ctx, *call.deadline.Load())
	context.AfterFunc(leased, cancel)
	return leased, nil
}

// CheckStream returns an error if the client must not open the stream. Outside
// [Opener.Open] it makes no call.
func CheckStream(ctx context.Context, client Versioner) error {
	call, ok := ctx.Value(openingKey{}).(*opening)
	if !ok || call.opener.traits.Load() != nil {
		return nil
	}
	version, err := client.Version(ctx)
	if err != nil && status.Code(err) != codes.Unimplemented {
		return fmt.Errorf("asking for the runtime's version first: %w", err)
	}
	traits := runtimes.Of(version)
	if cause := RuledOut(traits); cause != nil && !call.opener.options.AllowShared {
		return fmt.Errorf("%s %.64q: %w", version.GetRuntimeName(), version.GetRuntimeVersion(), cause)
	}
	call.opener.traits.Store(&traits)
	return nil
}

// RuledOut returns why such a runtime's stream stays closed by default, or nil.
func RuledOut(traits runtimes.Traits) error {
	switch {
	case traits.NoStream:
		return reply.ErrNoStream
	case traits.SharedStream:
		return pleg.ErrStreamShared
	case traits.LeavingCanPanic:
		return ErrLeavingCanPanic
	default:
		return nil
	}
}
