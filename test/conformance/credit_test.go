package conformance

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// The stream gets no credit that it has not earned.

// behindItsStream shows containers as they were, for a while after their events have gone out.
type behindItsStream struct {
	pleg.EventRuntime

	mu     sync.Mutex
	until  time.Time
	listed []*runtimeapi.Container
	status map[string]*runtimeapi.ContainerStatus
}

func (b *behindItsStream) freeze(t *testing.T, lag time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var err error
	b.listed, err = b.EventRuntime.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	b.status = map[string]*runtimeapi.ContainerStatus{}
	for _, container := range b.listed {
		b.status[container.GetId()], err = b.EventRuntime.ContainerStatus(t.Context(), container.GetId())
		require.NoError(t, err)
	}
	b.until = time.Now().Add(lag)
}

func (b *behindItsStream) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.until) {
		return b.status[id], nil
	}
	return b.EventRuntime.ContainerStatus(ctx, id)
}

func (b *behindItsStream) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.until) {
		return slices.Clone(b.listed), nil
	}
	return b.EventRuntime.ListContainers(ctx, filter)
}

func TestAnEventThatComesBeforeItsStatusIsFollowedUp(t *testing.T) {
	for name, lag := range map[string]time.Duration{"5ms": 5 * time.Millisecond, "300ms": 300 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
				runtime := &behindItsStream{EventRuntime: n.spy}
				n.watched = runtime
				pod, app, _ := n.addPod()
				waiting := pod.CreateContainer(fake.ContainerSpec{})
				n.settle()
				n.earnMaxPeriod()

				runtime.freeze(t, lag)
				app.Exit(1)
				assert.Equal(t, types{died}, n.after(period).of(app))

				runtime.freeze(t, lag)
				waiting.Start()
				assert.Equal(t, types{started}, n.after(period).of(waiting))

				runtime.freeze(t, lag)
				added := pod.RunContainer(fake.ContainerSpec{})
				assert.Equal(t, types{started}, n.after(period).of(added))
			})
		})
	}
}

// firstStreamSilent has a first subscription that never sends, and never ends by itself.
type firstStreamSilent struct {
	pleg.EventRuntime
	opened atomic.Int64
}

type silentStream struct{ ctx context.Context }

func (s silentStream) Recv() (*runtimeapi.ContainerEventResponse, error) {
	<-s.ctx.Done()
	return nil, s.ctx.Err()
}

func (f *firstStreamSilent) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	if f.opened.Add(1) == 1 {
		return silentStream{ctx}, nil
	}
	return f.EventRuntime.GetContainerEvents(ctx)
}

func TestASilentSubscriptionIsNamedAndReopened(t *testing.T) {
	inBubble(t, true, fake.Options{}, func(t *testing.T, n *node) {
		runtime := &firstStreamSilent{EventRuntime: n.spy}
		n.watched = runtime
		pods := n.AddPods(4, 1)
		n.settleWith(pleg.Options{DisableStreamLease: true})
		n.pass(time.Hour)
		require.EqualValues(t, 1, runtime.opened.Load(), "silence alone is no fault")

		for _, pod := range pods[:3] {
			pod.Container("app").Exit(1)
			require.Equal(t, types{died}, n.after(n.nextList()).of(pod.Container("app")))
		}
		n.pass(5 * time.Second)

		assert.EqualValues(t, 2, runtime.opened.Load())
		assert.NotEmpty(t, n.logged("silent while the node changed"))
		n.requireState(pleg.HealthHealthy)
		n.requireOnTime(pods[3])
	})
}
