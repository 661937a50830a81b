package conformance

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 7: no silent loss, and no back-pressure.

func TestSubscribersGetTheSameEvents(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		eager, slow := n.subscribe(), n.subscribe()
		eager.read()
		n.churn(rand.New(rand.NewPCG(7, 7)), 60)
		want := n.after(n.nextList())
		require.NotEmpty(t, want)

		// Within its buffer, a slow one loses nothing.
		slow.read()
		synctest.Wait()
		assert.Equal(t, want, eager.take())
		assert.Equal(t, want, slow.take())
	})
}

func TestLateSubscriberStartsFromNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		next := app.Restart()
		sibling.Remove()
		pod.CreateContainer(fake.ContainerSpec{})
		n.pass(n.prompt())

		late := n.subscribe()
		late.read()
		synctest.Wait()
		got := late.take()
		assert.Equal(t, types{started}, got.of(pod.Sandbox()))
		assert.Equal(t, types{died}, got.of(app))
		assert.Equal(t, types{started}, got.of(next))
		assert.Len(t, got, 3)

		next.Exit(0)
		n.pass(n.prompt())
		assert.Equal(t, types{died}, late.take().types())
	})
}

func TestBacklogFoldsPastTheBuffer(t *testing.T) {
	const buffer = 4
	onBoth(t, func(t *testing.T, n *node) {
		pod, exits, goes := n.addPod()
		quiet := n.AddPod(fake.PodSpec{})
		n.settleWith(pleg.Options{SubscriberBuffer: buffer})
		stalled := n.subscribe()
		n.AddPods(2*buffer, 1)
		n.pass(n.prompt())

		exits.Exit(1)
		goes.Remove()
		startsAndExits, comesAndGoes := pod.RunContainer(fake.ContainerSpec{}), quiet.RunContainer(fake.ContainerSpec{})
		n.pass(n.prompt())
		startsAndExits.Exit(2)
		comesAndGoes.Remove()
		n.pass(n.prompt())

		stalled.read()
		synctest.Wait()
		got := stalled.take()
		assert.Equal(t, types{died}, got.of(startsAndExits))
		assert.Empty(t, got.of(comesAndGoes))
		assert.Contains(t, got.inPod(quiet.UID()).types(), podSync)
		report := n.gen.Health().Events
		assert.NotZero(t, report.Folded)
		assert.EqualValues(t, 1, report.Vanished)
		n.requireConverged(stalled)
	})
}

func TestBacklogIsBoundedByTheNodeNotByTime(t *testing.T) {
	const buffer, rounds = 8, 200
	onBoth(t, func(t *testing.T, n *node) {
		n.addPod()
		n.settleWith(pleg.Options{SubscriberBuffer: buffer})
		stalled := n.subscribe()
		for range rounds {
			job, _, _ := n.addPod()
			n.pass(n.prompt())
			job.Remove()
		}
		n.pass(n.prompt())
		backlog := n.gen.Health().Events.Subscribers[1]
		assert.LessOrEqual(t, backlog.Pending, buffer+1)
		assert.LessOrEqual(t, backlog.FoldedPods, buffer)

		stalled.read()
		synctest.Wait()
		assert.Less(t, stalled.count(), 4*buffer)
		n.requireConverged(stalled)
	})
}

func TestSubscriptionEndsWithItsContext(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settle()
		ctx, cancel := context.WithCancel(t.Context())
		unread := n.subscribeUntil(ctx)
		synctest.Wait()
		require.Len(t, n.gen.Health().Events.Subscribers, 2)

		cancel()
		synctest.Wait()
		assert.Len(t, n.gen.Health().Events.Subscribers, 1)
		unread.read()
		synctest.Wait()
		assert.True(t, unread.isClosed())
		n.requireOnTime(pod)
	})
}
