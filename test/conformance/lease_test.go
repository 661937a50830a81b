package conformance

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// On containerd 2 the stream is a lease, so that a stopped process cannot hang it.

// The documented times.
const (
	leaseTerm    = 55 * time.Second
	leaseRenewal = 50 * time.Second
	quietLeases  = 240
	untilIdle    = quietLeases * leaseRenewal
)

// rarely keeps a test of many hours from spending its time on lists.
func rarely() pleg.Options { return pleg.Options{Period: time.Minute} }

func (n *node) streams() fake.Counts { return n.Calls(pleg.CallGetContainerEvents) }

// stoppable stands for a process that gets SIGSTOP: it then opens and reads no stream.
type stoppable struct {
	pleg.EventRuntime
	resumed atomic.Pointer[chan struct{}]
}

func (s *stoppable) stop() (resume func()) {
	resumed := make(chan struct{})
	s.resumed.Store(&resumed)
	return sync.OnceFunc(func() { close(resumed) })
}

func (s *stoppable) waitWhileStopped() {
	if resumed := s.resumed.Load(); resumed != nil {
		<-*resumed
	}
}

func (s *stoppable) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	s.waitWhileStopped()
	stream, err := s.EventRuntime.GetContainerEvents(ctx)
	if err != nil {
		return nil, err
	}
	return stoppableStream{stream, s}, nil
}

type stoppableStream struct {
	pleg.EventStream
	process *stoppable
}

func (s stoppableStream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	defer s.process.waitWhileStopped()
	return s.EventStream.Recv()
}

func TestAStoppedProcessLetsThePodsGoOnWithinAMinute(t *testing.T) {
	for name, c := range map[string]struct {
		options pleg.Options
		stopAt  time.Duration
		leases  int
	}{
		"with one lease":         {stopAt: slack, leases: 1},
		"with two":               {stopAt: leaseRenewal + slack, leases: 2},
		"with AllowSharedStream": {stopAt: slack, leases: 1, options: pleg.Options{AllowSharedStream: true}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
				process := &stoppable{EventRuntime: n.watched}
				n.watched = process
				n.start(c.options)
				n.pass(c.stopAt)
				require.Equal(t, c.leases, n.streams().InFlight)

				resume := process.stop()
				defer resume()
				stoppedAt := time.Now()
				pods := n.AddPods(41, 1)
				require.NoError(t, n.removeOverCRI(pods[0].Container("app")))
				assert.Greater(t, time.Since(stoppedAt), leaseRenewal, "the runtime waited for the subscriber")
				assert.Less(t, time.Since(stoppedAt), time.Minute)

				n.pass(10 * time.Minute)
				assert.Zero(t, n.streams().InFlight)
				resume()
				n.pass(period)
				n.requireConverged()
				n.requireStream(pleg.StreamConnected)
				n.requireState(pleg.HealthHealthy)
				assert.EqualValues(t, 1, n.gen.Health().Stream.Failures, "a lapse is no planned end")
			})
		})
	}
}

// removeOverCRI makes a call that waits for room in the event queue.
func (n *node) removeOverCRI(container *fake.Container) error {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Hour)
	defer cancel()
	_, err := runtimeapi.NewRuntimeServiceClient(fakenode.Connect(n.t, n.Runtime)).RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: container.ID()})
	return err
}

func TestThePlannedEndOfALeaseIsNoFailure(t *testing.T) {
	onEachPath(t, fake.Options{}, func(t *testing.T, n *node) {
		n.settle()
		n.pass(30 * time.Second)
		before := n.gen.Health().Stream
		var changes atomic.Int64
		n.gen.Observe(t.Context(), pleg.Observer{StreamChanged: func(pleg.StreamReport) { changes.Add(1) }})
		lists := n.Count(sandboxLists)
		n.pass(10 * leaseRenewal)

		assert.Equal(t, fake.Counts{Total: 11, InFlight: 1, Peak: 2}, n.streams())
		assert.Equal(t, before, n.gen.Health().Stream)
		assert.Zero(t, changes.Load())
		assert.InDelta(t, int(10*leaseRenewal/maxPeriod), lists().Total, 2, "the period stays stretched")
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

func TestOverlappingLeasesTellEachExitOnce(t *testing.T) {
	onEachPath(t, fake.Options{}, func(t *testing.T, n *node) {
		const step = 500 * time.Millisecond
		n.start(pleg.Options{})
		pods := n.AddPods(15, 1)
		n.pass(leaseRenewal - 2*step)
		var hints, notices atomic.Int64
		n.gen.Observe(t.Context(), pleg.Observer{
			HintReceived: func(time.Duration) { hints.Add(1) },
			ExitSeen: func(notice pleg.ExitNotice) {
				if notice.Source == pleg.ExitSeenByStream {
					notices.Add(1)
				}
			},
		})
		n.events.take()

		// The exits fall before, in and after the overlap, and on both of its edges.
		for _, pod := range pods {
			app := pod.Container("app")
			app.Exit(1)
			require.Equal(t, types{died}, n.after(step).of(app))
		}
		n.pass(2 * maxPeriod)
		assert.EqualValues(t, len(pods), notices.Load())
		assert.EqualValues(t, len(pods), hints.Load())
		assert.Zero(t, n.gen.Health().Stream.Missed)
	})
}

func TestALeaseThatCannotBeRenewedIsALostStream(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		n.settle()
		lift := n.inject(only(pleg.CallGetContainerEvents), fake.Fault{Err: errBroken})
		n.pass(leaseTerm)
		assert.ErrorIs(t, n.problem(pleg.ReasonStreamLost).Err, errBroken)

		lift()
		n.pass(5 * time.Second)
		n.requireState(pleg.HealthHealthy)
		assert.Equal(t, 1, n.streams().InFlight)
	})
}

func TestOneStreamIsHeldForGoodWhereNoLeaseIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		runtime fake.Options
		options pleg.Options
	}{
		"DisableStreamLease":   {options: pleg.Options{DisableStreamLease: true}},
		"a patched containerd": {runtime: fake.Options{Version: "2.4.2+plegkit"}},
		"containerd 1.7":       {runtime: fake.Options{Profile: fake.Containerd17}, options: pleg.Options{AllowSharedStream: true}},
		"CRI-O":                {runtime: fake.Options{Profile: fake.CRIO}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, true, c.runtime, func(t *testing.T, n *node) {
				n.settleWith(c.options)
				n.pass(3 * leaseTerm)
				assert.Equal(t, fake.Counts{Total: 1, InFlight: 1, Peak: 1}, n.streams())
			})
		})
	}
}

func TestAQuietDayLeavesUnder300EndedSubscriptions(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		n.start(rarely())
		// containerd keeps the ended subscriptions over a failure of the stream too.
		for range 24 {
			n.pass(time.Hour)
			n.EndStreams(errBroken)
		}

		assert.Equal(t, fake.Counts{Total: quietLeases, Peak: 2}, n.streams())
		n.requireState(pleg.HealthHealthy)
	})
}

func TestAnEventRestartsTheCountOfQuietLeases(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(_ *testing.T, n *node) {
		n.start(rarely())
		n.pass(untilIdle - time.Minute)
		n.addPod()
		n.pass(untilIdle - time.Minute)
		n.requireStream(pleg.StreamConnected)
	})
}

func TestAnIdleStreamPollsUntilAListSeesAChange(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		_, app, sibling := n.addPod()
		n.settle()
		n.pass(untilIdle + time.Minute)
		n.requireStream(pleg.StreamOff)
		n.requirePeriod(period)
		assert.Zero(t, n.streams().InFlight)

		// On containerd, the ended subscriptions take this event with them.
		lift := n.InjectStream(fake.StreamFault{Drop: 1})
		app.Exit(1)
		lift()
		assert.Equal(t, types{died}, n.after(period).of(app))

		n.pass(time.Minute)
		n.requireStream(pleg.StreamConnected)
		n.requirePeriod(maxPeriod)
		sibling.Exit(1)
		assert.Equal(t, types{died}, n.after(slack).of(sibling))
		assert.Zero(t, n.gen.Health().Stream.Failures)
		assert.Zero(t, n.gen.Health().Stream.Missed)
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

func TestAnIdleStreamThatCannotBeReopenedIsLost(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(_ *testing.T, n *node) {
		n.start(rarely())
		n.pass(untilIdle + time.Minute)
		n.inject(only(pleg.CallGetContainerEvents), fake.Fault{Err: errBroken})
		n.addPod()
		n.pass(2 * time.Minute)
		n.requireStream(pleg.StreamLost)
	})
}

func TestAnIdleStreamIsReopenedOnceContainerdIsPatched(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(_ *testing.T, n *node) {
		n.start(rarely())
		n.pass(untilIdle + time.Minute)
		n.requireStream(pleg.StreamOff)
		n.RestartAs(fake.Options{Version: "2.4.2+plegkit"})
		n.pass(2 * time.Minute)
		n.requireStream(pleg.StreamConnected)
	})
}
