package informer_test

import (
	"context"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

var errNotFound = status.Error(codes.NotFound, "no such container")

func TestAStuckPodDoesNotHoldUpTheSyncForEver(t *testing.T) {
	for name, test := range map[string]struct {
		exited bool
		fault  fake.Fault
		within time.Duration
		want   string
	}{
		"running":   {false, fake.Fault{Hang: true}, 2 * time.Second, "start initial"},
		"not found": {false, fake.Fault{Err: errNotFound}, 21 * time.Second, "start initial"},
		"exited":    {true, fake.Fault{Hang: true}, 21 * time.Second, "exit unknown initial"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				n.InjectStream(fake.StreamFault{Drop: 1})
				stuck, other := n.addContainer(), n.addContainer()
				if test.exited {
					stuck.Exit(1)
				}
				n.Inject(fake.Match{ID: stuck.ID()}, test.fault)
				a := n.startPlain()
				a.expect(other, "start initial")
				assert.False(t, a.HasSynced())
				pass(test.within)
				assert.True(t, a.HasSynced())
				a.expect(stuck, test.want)
				assert.Equal(t, "pod-1", a.get(stuck).Pod.Name)
			})
		})
	}
}

func TestAContainerThatGoesBeforeItIsReadDoesNotHoldUpTheSync(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		app := n.addContainer()
		app.Hang()
		a := n.startPlain()
		app.Remove()
		pass(noticed)
		assert.True(t, a.HasSynced())
		a.expect(app, "exit unknown", "delete")
	})
}

func TestTheCheckSaysWhatTheSyncWaitsFor(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.addContainer()
		up := n.Down()
		gen := n.generator(pleg.Options{})
		a := newAgent(t, gen, informer.Options{})
		assert.ErrorContains(t, a.Check(nil), "it has not been run")

		n.run(gen.Run, a.Run)
		release := a.block()
		ctx, cancel := context.WithTimeout(t.Context(), settled)
		defer cancel()
		err := a.WaitForCacheSync(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "has yet to list the node")

		up()
		pass(settled)
		assert.ErrorContains(t, a.Check(nil), "the handler has yet to return")
		release()
		require.NoError(t, a.WaitForCacheSync(t.Context()))
		assert.NoError(t, a.Check(nil))
	})
}

func TestAnEmptyNodeSyncs(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) { assert.True(t, n.startPlain().HasSynced()) })
}

func TestStoppingEndsTheWaitAndIsNoSync(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.addContainer().Hang()
		a := n.startPlain()
		time.AfterFunc(time.Second, a.stop)
		assert.ErrorIs(t, a.WaitForCacheSync(t.Context()), pleg.ErrStopped)
		assert.False(t, a.HasSynced())
	})
}

func TestTheCheckGivesTheGeneratorsCause(t *testing.T) {
	t.Run("permission denied", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, n *node) {
			n.Inject(fake.Match{}, fake.Fault{Err: fs.ErrPermission})
			a := n.startPlain()
			pass(noticed)
			assert.ErrorIs(t, a.Check(nil), fs.ErrPermission)
		})
	})
	t.Run("a held lock", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, n *node) {
			app := n.addContainer()
			t.Cleanup(app.HoldLock())
			a := n.startPlain()
			pass(settled)
			assert.ErrorContains(t, a.Check(nil), "pod-1")
		})
	})
}
