package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantee 5: a stuck pod answers, and recovers by itself.

func TestStuckPodAnswersWithItsBestStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		app.Hang()
		sibling.Exit(1)

		got := n.readNow(pod.UID(), time.Minute)
		assert.InDelta(t, inspectTimeout, got.took, float64(slack))
		assert.InDelta(t, inspectTimeout, n.requireBlames(got.err, pod, app), float64(slack))
		require.ErrorIs(t, got.err, pleg.ErrStuck)
		assert.Equal(t, pleg.StateExited, n.in(got.status, sibling).State)
		assert.NotNil(t, n.in(got.status, app).Status, "the last good status is kept")

		// The age runs on past the cancelled call, and later readers do not wait.
		n.pass(5 * time.Minute)
		got = n.readNow(pod.UID(), time.Minute)
		assert.LessOrEqual(t, got.took, slack)
		assert.Greater(t, n.requireBlames(got.err, pod, app), 5*time.Minute)
		_, err := n.gen.Cache().Get(pod.UID())
		n.requireBlames(err, pod, app)
	})
}

func TestStuckPodsErrorKeepsItsCause(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		n.stick(pod, app.ID(), fake.Fault{Err: fmt.Errorf("shim: %w", errBroken)})

		err := n.readNow(pod.UID(), time.Minute).err
		n.requireBlames(err, pod, app)
		require.ErrorIs(t, err, errBroken)
		assert.Equal(t, codes.Internal, status.Code(err))
	})
}

func TestReaderMayWaitOnAStuckPod(t *testing.T) {
	onBothForEach(t, waysToStick, func(t *testing.T, n *node, fault fake.Fault) {
		pod, app, _ := n.addPod()
		n.settle()
		lift := n.stick(pod, app.ID(), fault)
		app.Exit(9)
		patient := n.beginRead(n.gen.Cache().WaitNewerThan, pod.UID(), time.Hour)

		hasty := <-n.beginRead(n.gen.Cache().WaitNewerThan, pod.UID(), 20*time.Second)
		require.ErrorIs(t, hasty.err, context.DeadlineExceeded)
		n.requireBlames(hasty.err, pod, app)
		require.Empty(t, patient)

		lift()
		got := <-patient
		require.NoError(t, got.err)
		assert.EqualValues(t, 9, n.in(got.status, app).Status.GetExitCode())
	})
}

func TestRecoveryWakesThePodWorker(t *testing.T) {
	type recovery struct {
		exitedBefore bool
		end          func(app *fake.Container, lift func())
		want         types
	}
	answer := func(_ *fake.Container, lift func()) { lift() }
	remove := func(app *fake.Container, _ func()) { app.Remove() }
	for name, fault := range waysToStick {
		t.Run(name, func(t *testing.T) {
			onBothForEach(t, map[string]recovery{
				"unchanged":           {end: answer, want: types{podSync}},
				"exited":              {end: func(app *fake.Container, lift func()) { app.Exit(1); lift() }, want: types{died}},
				"removed running":     {end: remove, want: types{died, removed}},
				"removed when exited": {exitedBefore: true, end: remove, want: types{removed, podSync}},
			}, func(t *testing.T, n *node, c recovery) {
				pod, app, _ := n.addPod()
				if c.exitedBefore {
					app.Exit(1)
				}
				n.settle()
				lift := n.stick(pod, app.ID(), fault)
				n.after(time.Minute)
				n.requireState(pleg.HealthDegraded)

				c.end(app, lift)
				assert.Subset(t, n.after(maxBackoff+slack).types(), c.want)
				n.fresh(pod.UID())
				n.requireState(pleg.HealthHealthy)
				n.requireConverged()
			})
		})
	}
}

func TestLateAnswerIsUsed(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Delay: 45 * time.Second})
		app.Exit(1)
		// Every call takes far longer than InspectTimeout, so only a late answer can tell.
		assert.Equal(t, types{died}, n.after(45*time.Second+n.prompt()+inspectTimeout).of(app))
	})
}

func TestHungCallIsCancelledAndSentAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		n.settle()
		calls := n.Count(fake.Match{ID: app.ID()})
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Hang: true, Times: 1})
		app.Exit(1)

		assert.Empty(t, n.after(callTimeout-period).of(app))
		assert.Equal(t, fake.Counts{Total: 1, InFlight: 1, Peak: 1}, calls())
		assert.Equal(t, types{died}, n.after(maxBackoff).of(app))
	})
}
