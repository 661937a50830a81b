package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Faults seen in the field, in the event stream.

// k8s#94437.
func TestFieldDeleteMessageIsLost(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		app.Exit(0)
		n.settle()
		n.earnMaxPeriod()
		lift := n.InjectStream(fake.StreamFault{Drop: 1})
		app.Remove()
		lift()
		assert.Equal(t, types{removed}, n.after(n.nextList()).types())
		n.requireConverged()
	})
}

// wrapping adds context to errors, as a careful Runtime would.
type wrapping struct{ pleg.EventRuntime }

func (w wrapping) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	status, err := w.EventRuntime.ContainerStatus(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return status, nil
}

// k8s#94437.
func TestFieldWrappedNotFound(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.watched = wrapping{n.spy}
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Delay: 500 * time.Millisecond})
		n.gen.RequestReinspect(pod.UID())
		n.pass(slack)
		n.inject(sandboxLists, fake.Fault{Delay: 500 * time.Millisecond})
		app.Remove()

		require.NoError(t, n.readNow(pod.UID(), time.Minute).err)
		assert.Equal(t, types{died, removed}, n.after(5*time.Second).of(app))
		assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
	})
}

// cri-o#7164.
func TestFieldStreamEndsCleanlyAtOnce(t *testing.T) {
	onBothWith(t, fake.Options{Profile: fake.CRIO, NoEventStream: true}, func(_ *testing.T, n *node) {
		n.requirePollingQuietly()
	})
}

// containerd#7318.
func TestFieldAnotherSubscriberTakesHalf(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 1)
		n.settle()
		n.earnMaxPeriod()
		n.InjectStream(fake.StreamFault{Drop: 0.5})
		for i, pod := range pods {
			app := pod.Container("app")
			app.Exit(1)
			require.Equal(t, types{died}, n.after(n.nextList()+3*time.Second).of(app))
			if taken := i%2 == 1; taken {
				n.requirePeriod(period)
			}
		}
		if n.evented {
			assert.EqualValues(t, 5, n.gen.Health().Stream.Missed)
		}
	})
}

// containerd#8892.
func TestFieldOldEventsReplayOnSubscribing(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(20, 1)
		for range 28 {
			for _, pod := range pods {
				old := pod.Container("app")
				old.Restart()
				old.Remove()
			}
			n.pass(10 * time.Second)
		}
		subscribe := n.inject(only(pleg.CallGetContainerEvents), hang)
		n.settle()
		calls := n.Count(fake.Match{})
		n.inject(fake.Match{}, fake.Fault{Delay: time.Millisecond})

		subscribe()
		assert.Empty(t, n.after(5*time.Second))
		if n.evented {
			require.EqualValues(t, 2320, n.spy.received.Load(), "replayed events, nearly all about containers that are long gone")
		}
		assert.Less(t, calls().Total, 200, "coalesced")
		n.requireConverged()
		n.requireOnTime(pods[0])
	})
}
