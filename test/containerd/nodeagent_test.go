package containerd

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/realnode"
)

// TestNodeagentReportsEachCrashOnceAcrossARestart runs the example as a program.
func TestNodeagentReportsEachCrashOnceAcrossARestart(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	program, state := filepath.Join(t.TempDir(), "nodeagent"), t.TempDir()
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../examples/nodeagent").CombinedOutput()
	require.NoError(t, err, "%s", output)

	node := realnode.ForTest(t, realnode.Options{})
	loops, out := newCrashLoops(t, node, 4), new(clitest.Output)
	// As a kubelet does, keep each pod's last dead container and remove the one before.
	replace := func(ctx context.Context, previous, id string) error {
		if err := loops.awaitExit(ctx, id); err != nil || previous == "" {
			return err
		}
		return node.RemoveContainer(ctx, previous)
	}
	keep := func(ctx context.Context, _, id string) error { return loops.awaitExit(ctx, id) }
	start := func() (stop func()) {
		cmd := exec.CommandContext(t.Context(), program, "-endpoint", node.Endpoint(), "-listen", "127.0.0.1:0", "-state", state)
		cmd.Stdout = out
		require.NoError(t, cmd.Start())
		return func() {
			assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			assert.NoError(t, cmd.Wait())
		}
	}
	awaitReports := func(count int) {
		assert.Eventually(t, func() bool { return strings.Count(out.String(), "exitCode=") >= count }, patience, tick)
	}

	stop := start()
	loops.crash(1, 16, replace)
	awaitReports(16)

	// The agent stops while containers crash. These stay, since an event that is on its
	// way to an agent that stops is lost.
	crashed := make(chan struct{})
	go func() {
		defer close(crashed)
		loops.crash(17, 40, keep)
	}()
	awaitReports(24)
	stop()
	<-crashed

	// Only containerd's kept events can tell of most of these.
	loops.crash(41, 56, replace)
	stop = start()
	loops.crash(57, 72, replace)
	awaitReports(72)
	stop()

	var want []string
	for code := 1; code <= 72; code++ {
		want = append(want, fmt.Sprintf(`crash: container="crash-%d" exitCode=%d`, code, code))
	}
	var got []string
	for _, report := range regexp.MustCompile(`(?m)^(.*:) pod=\S+( .*)$`).FindAllStringSubmatch(out.String(), -1) {
		got = append(got, report[1]+report[2])
	}
	assert.ElementsMatch(t, want, got)
}
