package updateguard_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/realnode"
	"github.com/plegkit/plegkit/updateguard"
)

func TestBystandersGoOnWithinFifteenSeconds(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		crashing, err := n.client.RunPod(n.ctx, realnode.PodSpec{Name: "crashing"})
		require.NoError(t, err)
		crashed, err := n.client.RunContainer(n.ctx, crashing, realnode.ContainerSpec{Name: "first"})
		require.NoError(t, err)
		deleted, err := n.client.RunPod(n.ctx, realnode.PodSpec{Name: "deleted"})
		require.NoError(t, err)
		n.Inject(updatesOf(n.app), hang)

		start := time.Now()
		n.keepResizing(time.Second, n.app)
		time.Sleep(time.Second)
		var bystanders sync.WaitGroup
		for name, finish := range map[string]func(){
			"restart": func() {
				n.Container(crashed).Exit(1)
				n.fresh(crashing.UID)
				n.runContainer(crashing, "second")
			},
			"new pod": func() { n.runPod("new") },
			"deletion": func() {
				assert.NoError(t, n.client.StopPod(n.ctx, deleted))
				assert.NoError(t, n.client.RemovePod(n.ctx, deleted))
				assert.Empty(t, n.fresh(deleted.UID).Sandboxes)
			},
		} {
			bystanders.Go(func() {
				finish()
				assert.WithinRange(t, time.Now(), start.Add(10*time.Second), start.Add(15*time.Second), name)
			})
		}
		bystanders.Wait()
	})
}

func TestAHeldResizeCompletesAfterItsRelease(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		const hold = 6 * time.Minute
		release, blocked := n.Inject(updatesOf(n.app), hang), n.monitor()
		done := n.keepResizing(time.Second, n.app)

		time.Sleep(hold)
		assert.InDelta(t, 10+25+62.5, blocked().Seconds(), 1, "the fake's shim does not wait for runc")
		require.Len(t, n.held(), 1)

		release()
		n.awaitDone(done, 10*time.Minute)
		assert.Empty(t, n.held())
		status, err := n.ContainerStatus(n.ctx, n.app.ID())
		require.NoError(t, err)
		assert.EqualValues(t, 512, status.GetResources().GetLinux().GetCpuShares())
	})
}

func TestTheBudgetHoldsInTheLongRun(t *testing.T) {
	options := updateguard.Options{Allowance: time.Second, MaxAllowance: 4 * time.Second, Budget: 0.25}
	onNode(t, fake.Containerd, options, func(t *testing.T, n node) {
		n.Inject(updatesOf(n.app), hang)
		blocked := n.monitor()
		n.keepResizing(time.Second, n.app)
		time.Sleep(5 * time.Minute)
		assert.InDelta(t, 0.245, blocked().Minutes()/5, 0.01)
	})
}

func TestAResizeThatNeedsTwentySecondsCompletes(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		n.Inject(updatesOf(n.app), fake.Fault{Delay: 20 * time.Second})
		blocked := n.monitor()
		require.NoError(t, n.resize(n.app))
		assert.LessOrEqual(t, blocked(), 35*time.Second)
		assert.EqualValues(t, 1, n.gen.Health().UpdateCuts)
	})
}

func TestASlowUpdateThatBlocksNoListIsNeverCut(t *testing.T) {
	onNode(t, fake.CRIO, updateguard.Options{}, func(t *testing.T, n node) {
		n.Inject(updatesOf(n.app), fake.Fault{Delay: 100 * time.Second})
		updates := n.Count(updatesOf(n.app))
		assert.Equal(t, 100*time.Second, timed(func() { require.NoError(t, n.resize(n.app)) }))
		assert.Equal(t, 1, updates().Total)
		assert.Zero(t, n.gen.Health().UpdateCuts)
	})
}

func TestAnotherContainersResizeIsNotHeldUp(t *testing.T) {
	onContainerd(t, func(t *testing.T, n node) {
		other := n.addContainer()
		n.Inject(updatesOf(n.app), hang)
		n.keepResizing(time.Second, n.app)
		// These span the first stall, its pause and the first retry.
		for range 70 {
			time.Sleep(time.Second)
			assert.Zero(t, timed(func() { require.NoError(t, n.resize(other)) }))
		}
		assert.EqualValues(t, 2, n.gen.Health().UpdateCuts)
	})
}
