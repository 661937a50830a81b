package containerd

import (
	"context"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/realnode"
)

// This waits out one real lease, and is idle for nearly all of that time.
func TestAStoppedWatchLetsThePodsGoOnWithinAMinute(t *testing.T) {
	// hung is far longer than containerd takes to create and remove a container.
	const hung = 20 * time.Second
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := buildPlegctl(t)
	node := realnode.ForTest(t, realnode.Options{})
	pod := runPod(t, node.Pods, "web")
	app := runExitable(t, node, pod, "app")
	// Only the stream can tell of a container that has gone, so its row shows that the stream is open.
	gone := runContainer(t, node.Pods, pod, "gone")
	require.NoError(t, node.KillContainer(patient(t), gone))
	require.NoError(t, node.RemoveContainer(patient(t), gone))

	table := new(clitest.Output)
	watch := exec.CommandContext(t.Context(), string(plegctl), "watch", "-r", node.Endpoint())
	watch.Stdout = table
	require.NoError(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() }) // The end of the test kills it.
	table.Await(t, "ContainerDied +default/web +gone")
	require.NoError(t, watch.Process.Signal(syscall.SIGSTOP))
	stoppedAt := time.Now()

	// containerd's blocked calls ignore their deadlines, but the client's end at them.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var slowest time.Duration
	for round := 0; round < floodRounds && slowest < hung; round++ {
		start := time.Now()
		require.NoError(t, floodOnce(ctx, node.Pods, pod), "round %d, %v after SIGSTOP", round, time.Since(stoppedAt))
		slowest = max(slowest, time.Since(start))
	}
	require.Greater(t, slowest, hung, "the flood must fill the subscriber's buffers")
	t.Logf("measured: containerd went on %v after SIGSTOP, having hung for %v", time.Since(stoppedAt), slowest)

	runPod(t, node.Pods, "later")
	require.NoError(t, app.Exit(patient(t), 7))
	require.NoError(t, watch.Process.Signal(syscall.SIGCONT))
	table.Await(t, "ContainerStarted +default/later")
	assert.Contains(t, table.Await(t, "ContainerDied +default/web +app .*\n"), "exit 7")
	table.Await(t, "StreamLost ended")
}
