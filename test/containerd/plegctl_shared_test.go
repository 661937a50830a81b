package containerd

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/test/realnode"
)

// sharedStream is a containerd 1.7 whose stream already has a subscriber, as when
// its kubelet has EventedPLEG on.
type sharedStream struct {
	t       *testing.T
	plegctl string
	node    *realnode.Node
	pod     *realnode.Pod
	kubelet *realnode.Subscriber
}

func newSharedStream(t *testing.T, plegctl string) sharedStream {
	node := realnode.ForTest(t, realnode.Options{Release: realnode.Containerd17})
	pod := runPod(t, node.Pods, "web")
	return sharedStream{t: t, plegctl: plegctl, node: node, pod: pod, kubelet: joinStream(t.Context(), t, node.Pods, pod)}
}

// heardOf20 causes 20 events, and returns how many of them the kubelet got.
func (s sharedStream) heardOf20(when string) int {
	s.t.Helper()
	heard := finalCount(s.t, s.node.Pods, s.pod, s.kubelet, causeEvents(s.t, s.node.Pods, s.pod, 20))
	s.t.Logf("measured: %s, the other subscriber got %d of 20 events", when, heard)
	return heard
}

// watch returns all that plegctl prints, and the function that ends it.
func (s sharedStream) watch(flags ...string) (output *clitest.Output, stop func()) {
	output = new(clitest.Output)
	cmd := exec.CommandContext(s.t.Context(), s.plegctl, append([]string{"watch", "-r", s.node.Endpoint()}, flags...)...)
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(s.t, cmd.Start())
	return output, func() {
		require.NoError(s.t, cmd.Process.Signal(os.Interrupt))
		require.NoError(s.t, cmd.Wait(), "%s", output)
	}
}

// doctor leaves the verdict to other tests: on a busy machine it may be a timeout.
func (s sharedStream) doctor(flags ...string) string {
	args := append([]string{"doctor", "--events", "-r", s.node.Endpoint()}, flags...)
	output, err := exec.CommandContext(patient(s.t), s.plegctl, args...).CombinedOutput()
	s.t.Logf("doctor ended with %v:\n%s", err, output)
	return string(output)
}

func sharedStreamIsLeftAlone(t *testing.T, plegctl string) {
	s := newSharedStream(t, plegctl)
	app := runExitable(t, s.node, s.pod, "app")

	output, stop := s.watch()
	output.Await(t, "would take events from the kubelet")
	output.Await(t, "ContainerStarted +default/web +app")
	assert.Equal(t, 20, s.heardOf20("beside watch"))
	require.NoError(t, app.Exit(patient(t), 7))
	output.Await(t, "ContainerDied +default/web +app.*exit 7")
	stop()
	assert.Equal(t, 20, s.heardOf20("after watch"))

	assert.Regexp(t, `Event stream:.*1\.7\..*is shared`, s.doctor())
	assert.Equal(t, 20, s.heardOf20("after doctor --events"))
}

func sharedStreamIsOpenedOnRequest(t *testing.T, plegctl string) {
	s := newSharedStream(t, plegctl)

	assert.Regexp(t, "Event stream: +Connected", s.doctor("--allow-shared-stream"))
	assert.Equal(t, 19, s.heardOf20("after doctor --events --allow-shared-stream"))

	output, stop := s.watch("--allow-shared-stream", "--debug")
	output.Await(t, "The event stream is connected")
	assert.Less(t, s.heardOf20("beside watch --allow-shared-stream"), 20)
	stop()
}
