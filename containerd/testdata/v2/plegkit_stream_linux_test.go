package server

import (
	"context"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// eventFlood is more events than a subscriber may leave unread.
const eventFlood = 10000

// stubStream is a subscriber. A send to it waits until the test reads it.
type stubStream struct {
	grpc.ServerStream
	ctx   context.Context
	leave context.CancelFunc
	// numbers gets the number of each event.
	numbers chan int64
	// ended gets the result of GetContainerEvents.
	ended <-chan error
}

func (s *stubStream) Context() context.Context { return s.ctx }

func (s *stubStream) Send(event *runtime.ContainerEventResponse) error {
	select {
	case s.numbers <- event.GetCreatedAt():
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// subscribe returns a stream that is known to be open: it has read event 0 of the backlog.
func (f fixture) subscribe() *stubStream {
	f.t.Helper()
	s := &stubStream{numbers: make(chan int64)}
	s.ctx, s.leave = context.WithCancel(f.t.Context())
	s.ended = inGoroutine(func() error { return f.cri.GetContainerEvents(&runtime.GetEventsRequest{}, s) })
	require.Zero(f.t, receive(f.t, s.numbers, "the first event"))
	return s
}

// send sends the events numbered from first to last.
func (f fixture) send(first, last int64) {
	f.t.Helper()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for n := first; n <= last; n++ {
			f.cri.containerEventsQ.Send(&runtime.ContainerEventResponse{CreatedAt: n})
		}
	}()
	receive(f.t, sent, "the events to be sent")
}

func TestCuredSubscriberThatFallsBehindIsCutOff(t *testing.T) {
	f := newFixture(t)
	f.send(0, 0)
	slow := f.subscribe()

	f.send(1, eventFlood)

	for want := int64(1); ; want++ {
		select {
		case got := <-slow.numbers:
			require.Equal(t, want, got, "no event is skipped before the error")
		case err := <-slow.ended:
			assert.ErrorIs(t, err, errdefs.ErrResourceExhausted)
			assert.Greater(t, want, int64(4000))
			return
		}
		require.Less(t, want, int64(eventFlood), "the subscriber was not cut off")
	}
}

func TestCuredLongBacklogNeitherWaitsNorCutsOff(t *testing.T) {
	f := newFixture(t)
	f.send(0, eventFlood)
	late := f.subscribe()

	f.send(eventFlood+1, eventFlood+1)

	for want := int64(1); want <= eventFlood+1; want++ {
		require.Equal(t, want, receive(t, late.numbers, "the backlog"))
	}
}

func TestCuredDepartedSubscriberTakesNoEvent(t *testing.T) {
	f := newFixture(t)
	f.send(0, 0)
	departed := f.subscribe()

	departed.leave()
	assert.ErrorIs(t, receive(t, departed.ended, "the subscription's end"), context.Canceled)

	// The next subscriber finds this in the backlog.
	f.send(0, 0)
	f.subscribe()
}
