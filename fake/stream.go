package fake

import (
	"context"
	"io"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// stream is one subscription to the events.
type stream struct {
	ctx  context.Context
	call *pendingCall
	// opening is true until the first Recv has taken the call through its faults.
	opening     bool
	subscribed  bool
	err         error
	stopWatcher func() bool
}

// GetContainerEvents is the CRI call. As over gRPC, it fails only when the
// runtime is down, and other errors come from Recv.
func (r *Runtime) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	ctx, err := extras.StreamContext(ctx, r)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p, err := r.arrive(ctx, request{call: pleg.CallGetContainerEvents})
	if err != nil {
		p.tallies.countReturn()
		return nil, err
	}
	s := &stream{ctx: ctx, call: p, opening: len(p.hits) > 0}
	s.stopWatcher = context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.end(contextError(ctx))
	})
	if !s.opening {
		s.subscribe()
	}
	return s, nil
}

func (s *stream) subscribe() {
	r := s.call.runtime
	switch {
	case s.err != nil:
	case isClosed(s.call.crashed):
		s.end(errDown())
	case !r.traits.hasStream:
		s.end(r.traits.noStream)
	default:
		r.events.streams = append(r.events.streams, s)
		r.events.buffer.subscribe(s)
		s.subscribed = true
	}
}

func (s *stream) end(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	s.stopWatcher()
	s.call.tallies.countReturn()
	if s.subscribed {
		events := &s.call.runtime.events
		events.streams = without(events.streams, s)
		events.buffer.unsubscribe(s, s.ctx.Err() != nil)
		events.changed.fire()
	}
}

// Recv implements [pleg.EventStream].
func (s *stream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	r := s.call.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.opening {
		s.opening = false
		if err := s.call.sufferFaults(s.ctx); err != nil {
			s.end(err)
		}
		s.subscribe()
	}
	if s.ctx.Err() != nil {
		s.end(contextError(s.ctx))
	}
	for s.err == nil {
		if !r.nodeLocked() {
			if event := r.events.buffer.take(s); event != nil {
				r.events.changed.fire()
				return event, nil
			}
		}
		if err := s.call.wait(s.ctx, true, r.events.changed.next(), nil); err != nil {
			s.end(err)
		}
	}
	return nil, s.err
}

// EndStreams ends the event streams that are open with err, or cleanly if that
// is nil. The events that they had yet to deliver are lost.
func (r *Runtime) EndStreams(err error) {
	if err == nil {
		err = io.EOF
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStreams(err)
}

func (r *Runtime) endStreams(err error) {
	for _, s := range slices.Clone(r.events.streams) {
		s.end(err)
	}
}
