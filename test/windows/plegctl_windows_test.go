package windows

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

// plegctlEnv names a built plegctl.exe, for where there is no Go to build one.
const plegctlEnv = "PLEGKIT_PLEGCTL"

// plegctl is the program as users build it. It has the machine's defaults, so
// every command names its endpoint.
type plegctl string

func TestPlegctl(t *testing.T) {
	program := plegctl(os.Getenv(plegctlEnv))
	if program == "" {
		program = plegctl(filepath.Join(t.TempDir(), "plegctl.exe"))
		output, err := exec.CommandContext(t.Context(), "go", "build", "-o", string(program), "../../cmd/plegctl").CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	t.Run("watch reports exits across a restart", program.testWatch)
	t.Run("doctor names a hung container", program.testDoctor)
	t.Run("three doctors at once", program.testThreeDoctors)
	t.Run("a busy pipe is a runtime that hangs", program.testBusyPipe)
	t.Run("a missing pipe gets its remedy", program.testMissingPipe)
}

func (p plegctl) command(t *testing.T, at pipe, name string) (*exec.Cmd, *clitest.Output) {
	output := new(clitest.Output)
	cmd := exec.CommandContext(t.Context(), string(p), name, "-r", at.endpoint())
	cmd.Stdout, cmd.Stderr = output, output
	return cmd, output
}

// expect runs a command to its end.
func (p plegctl) expect(t *testing.T, at pipe, name string, code int, pattern string) {
	t.Helper()
	cmd, output := p.command(t, at, name)
	err := cmd.Run()
	assert.Equal(t, code, cmd.ProcessState.ExitCode(), "%v\n%s", err, output)
	assert.Regexp(t, pattern, output.String())
}

func (p plegctl) testWatch(t *testing.T) {
	node, at := fake.New(fake.Options{}), newPipe()
	pods := node.AddPods(2, 1)
	stop := at.serve(t, node)
	cmd, output := p.command(t, at, "watch")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test kills it.

	output.Await(t, "ContainerStarted +default/pod-1 +app")
	output.Await(t, "ContainerStarted +default/pod-2 +app")
	pods[0].Container("app").Exit(7)
	output.Await(t, "ContainerDied +default/pod-1 +app .*exit 7")

	stop()
	output.Await(t, `\[Degraded\].*ListFailing`)
	pods[1].Container("app").Exit(8)
	at.serve(t, node)
	output.Await(t, "ContainerDied +default/pod-2 +app .*exit 8")
	output.Await(t, "ListFailing ended")
}

func (p plegctl) testDoctor(t *testing.T) {
	_, app, at := servedNode(t)
	p.expect(t, at, "doctor", 0, "^OK: both lists and 2 status calls answered")
	app.Hang()
	p.expect(t, at, "doctor", 1, "^default/pod-1: StatusStuck")
}

// A pipe has one free instance at a time, so the others find it busy.
func (p plegctl) testThreeDoctors(t *testing.T) {
	_, _, at := servedNode(t)
	for range 10 {
		var doctors sync.WaitGroup
		for range 3 {
			doctors.Go(func() { p.expect(t, at, "doctor", 0, "^OK") })
		}
		doctors.Wait()
	}
}

func (p plegctl) testBusyPipe(t *testing.T) {
	at := newPipe()
	neverAccepts := at.listen(t)
	defer neverAccepts.Close()
	p.expect(t, at, "doctor", 1, "^ListBlocked")
}

func (p plegctl) testMissingPipe(t *testing.T) {
	p.expect(t, newPipe(), "watch", 1, `^plegctl: no socket at \\\\\.\\pipe\\.*; start the runtime`)
}
