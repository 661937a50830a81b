package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

// binary is plegctl as users build it. It has the machine's defaults, so every
// command names its endpoint.
type binary string

func (b binary) command(t *testing.T, address string, args ...string) *exec.Cmd {
	require.NotEmpty(t, address)
	return exec.CommandContext(t.Context(), string(b), append(args, "-r", address)...)
}

func TestProcess(t *testing.T) {
	t.Parallel()
	// Unlike t.TempDir, another user can reach this.
	dir := filepath.Dir(clitest.SocketPath(t))
	require.NoError(t, os.Chmod(dir, 0o755))
	b := binary(filepath.Join(dir, "plegctl"))
	built, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", string(b), ".").CombinedOutput()
	require.NoError(t, err, string(built))

	t.Run("Ctrl-Z", b.testCtrlZ)
	t.Run("closed stdout", b.testClosedStdout)
	t.Run("blocked stdout", b.testBlockedStdout)
	t.Run("no permission", b.testNoPermission)
}

func isStopped(cmd *exec.Cmd) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", cmd.Process.Pid))
	return strings.Contains(string(stat), ") T ")
}

func (b binary) testCtrlZ(t *testing.T) {
	node := fake.New(fake.Options{})
	pods := node.AddPods(2, 1)
	streams := func() int { return node.Calls(pleg.CallGetContainerEvents).InFlight }
	var stdout clitest.Output
	cmd := b.command(t, clitest.Serve(t, node), "watch")
	cmd.Stdout = &stdout
	// The kernel ignores SIGTSTP in an orphaned process group, which the test's own may be.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())

	for i, pod := range pods {
		stdout.Await(t, fmt.Sprintf("ContainerStarted +default/pod-%d +app", i+1))
		clitest.Eventually(t, func() bool { return streams() == 1 }, "the stream opens")
		require.NoError(t, cmd.Process.Signal(syscall.SIGTSTP))
		clitest.Eventually(t, func() bool { return isStopped(cmd) }, "it stops")

		pod.Container("app").Exit(7)
		require.NoError(t, cmd.Process.Signal(syscall.SIGCONT))
		stdout.Await(t, fmt.Sprintf("ContainerDied +default/pod-%d .*exit 7", i+1))
	}
	assert.NotContains(t, stdout.String(), "StreamLost", "a short stop is within the lease")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
}

func (b binary) testClosedStdout(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	address := clitest.Serve(t, fake.New(fake.Options{}))
	for _, command := range []string{"watch", "doctor"} {
		cmd := b.command(t, address, command)
		cmd.Stdout = writer
		assert.NoError(t, cmd.Run(), command)
	}
	require.NoError(t, writer.Close())
}

func (b binary) testBlockedStdout(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	node := fake.New(fake.Options{})
	// One event of this pod is more than a pipe holds.
	pod := node.AddPod(fake.PodSpec{Name: strings.Repeat("x", 2<<20), Unlabelled: true})
	var stderr clitest.Output
	cmd := b.command(t, clitest.Serve(t, node), "watch", "--listen", "127.0.0.1:0")
	cmd.Stdout, cmd.Stderr = writer, &stderr
	require.NoError(t, cmd.Start())

	url := stderr.Await(t, `http://[\d.:]+`)
	awaitMetric := func(line string) {
		clitest.Eventually(t, func() bool {
			_, body := clitest.Get(t, url+"/metrics")
			return strings.Contains(body, line)
		}, line)
	}
	awaitMetric(`plegkit_events_total{type="ContainerStarted"} 1`)
	pod.Stop()
	awaitMetric(`plegkit_events_total{type="ContainerDied"} 1`)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
	require.NoError(t, reader.Close())
	require.NoError(t, writer.Close())
}

func (b binary) testNoPermission(t *testing.T) {
	address := clitest.Serve(t, fake.New(fake.Options{}))
	require.NoError(t, os.Chmod(strings.TrimPrefix(address, "unix://"), 0))
	cmd := b.command(t, address, "watch")
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	output, _ := cmd.CombinedOutput()
	assert.Regexp(t, "^plegctl: no permission to use .*; run as root.*\n$", string(output))
	assert.Equal(t, exitProblem, cmd.ProcessState.ExitCode())
}
