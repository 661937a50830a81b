package informer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

func TestAStuckHandlerHoldsUpNeitherTheGeneratorNorLookups(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		a := n.startPlain()
		release := a.block()
		n.addContainer()
		pass(noticed)

		app := n.addContainer()
		pass(noticed)
		app.Exit(137)
		pass(noticed)
		app.SetReason("OOMKilled")
		pass(10 * time.Minute)
		assert.Equal(t, pleg.HealthHealthy, a.gen.Health().State)
		assert.Equal(t, informer.ReasonOOMKilled, a.get(app).Exit.Reason)
		app.Remove()
		pass(noticed)
		a.expect(app)

		// What waits is not lost by stopping, either.
		time.AfterFunc(time.Second, release)
		a.stop()
		a.expect(app, "start", "exit 137 OOMKilled", "delete")
	})
}

func TestUpdatesThatWaitAreMerged(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		a := n.startPlain()
		release := a.block()
		for _, ip := range []string{"10.1.0.1", "10.1.0.2", "10.1.0.3", "10.1.0.4"} {
			pod.Sandbox().SetIPs(ip)
			a.gen.RequestReinspect(pod.UID())
			pass(noticed)
		}
		release()
		pass(noticed)
		a.expect(pod.Container("app"), "start initial", "update", "update")
		assert.Equal(t, []string{"10.1.0.4"}, a.told(pod.Container("app")).IPs)
	})
}

// churn has so many containers come, crash and go, slowly enough for lists to see each.
func churn(n *node, containers int) {
	const batch = 100
	for range containers / batch {
		pods := n.AddPods(batch/10, 10)
		pass(noticed)
		for _, pod := range pods {
			pod.Remove()
		}
		pass(noticed)
	}
}

func TestAStuckHandlersBacklogIsBounded(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		known := n.addContainer()
		a := n.startPlain()
		release := a.block()
		known.Exit(1)
		pass(noticed)

		churn(n, 4200)
		assert.EqualValues(t, 4200-4096, a.Dropped())
		held := a.Held()
		churn(n, 300)
		assert.Equal(t, held, a.Held())
		assert.EqualValues(t, 4500-4096, a.Dropped())

		known.Remove()
		survivor := n.addContainer()
		pass(noticed)
		release()
		pass(settled)
		a.expect(known, "start initial", "exit 1", "delete")
		a.expect(survivor, "start")
		assert.Len(t, a.heardAll(), 3*4096+3+1)
		assert.Len(t, a.table, 1, "the handler's table equals the node")

		survivor.Sandbox().Remove()
		known.Sandbox().Remove()
		pass(2 * settled)
		assert.Zero(t, a.Held())
	})
}

func TestWhatOnlyTheStreamTellsIsBoundedWhileListsFail(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 0)[0]
		a := n.startPlain()
		lift := n.Inject(listCalls, fake.Fault{Err: errNotFound})
		const containers, kept = 16400, 16384
		for number := range containers {
			app := pod.RunContainer(fake.ContainerSpec{Name: "job"})
			app.Exit(9)
			app.Remove()
			if (number+1)%20 == 0 {
				pass(time.Millisecond)
			}
		}
		require.Len(t, a.List(), kept)
		lift()
		pass(settled)
		assert.Empty(t, a.List())
		assert.Len(t, a.heardAll(), 2*kept)
		assert.EqualValues(t, containers-kept, a.Dropped())
	})
}

func TestAStuckHandlersLagShows(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		a := n.startPlain()
		release := a.block()
		n.addContainer()
		pass(30 * time.Second)
		assert.NoError(t, a.Check(nil))

		pass(time.Hour)
		assert.ErrorContains(t, a.Check(nil), "the informer's handler is 1h0m")
		assert.Contains(t, readyz(a), "503")
		subscribers := a.gen.Health().Events.Subscribers
		require.Len(t, subscribers, 1)
		assert.Greater(t, subscribers[0].Lag, time.Hour)

		release()
		pass(noticed)
		assert.NoError(t, a.Check(nil))
		assert.Zero(t, a.gen.Health().Events.Subscribers[0].Lag)
	})
}

func TestThousandsOfExitsThatAreReplayedBeforeTheFirstListAreEachToldOnce(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		const containers = 4200
		pods := n.AddPods(containers, 1)
		lift := n.Inject(listCalls, fake.Fault{Hang: true})
		a := n.startPlain()
		for _, pod := range pods {
			pod.Container("app").Exit(3)
			pass(time.Millisecond)
		}
		lift()
		pass(settled)
		assert.Len(t, a.heardAll(), containers)
		assert.Len(t, a.List(), containers)
		a.expect(pods[0].Container("app"), "exit 3 initial")
	})
}
