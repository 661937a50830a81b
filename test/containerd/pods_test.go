package containerd

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/realnode"
)

const (
	// patience bounds each wait for something that must happen. It is no
	// measure of speed: the timings are asserted in fake time elsewhere.
	patience = time.Minute
	tick     = 20 * time.Millisecond
)

// patient returns a context that ends with the test's patience.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func runPod(t *testing.T, pods *realnode.Pods, name string) *realnode.Pod {
	t.Helper()
	pod, err := pods.RunPod(patient(t), realnode.PodSpec{Name: name})
	require.NoError(t, err)
	return pod
}

func createContainer(t *testing.T, pods *realnode.Pods, pod *realnode.Pod, name string) string {
	t.Helper()
	id, err := pods.CreateContainer(patient(t), pod, realnode.ContainerSpec{Name: name})
	require.NoError(t, err)
	return id
}

func runContainer(t *testing.T, pods *realnode.Pods, pod *realnode.Pod, name string) string {
	t.Helper()
	id := createContainer(t, pods, pod, name)
	require.NoError(t, pods.StartContainer(patient(t), id))
	return id
}

func runExitable(t *testing.T, node *realnode.Node, pod *realnode.Pod, name string) *realnode.Exitable {
	t.Helper()
	container, err := node.RunExitable(patient(t), pod, name)
	require.NoError(t, err)
	return container
}

// floodRounds of floodOnce hang a containerd whose event stream is not read.
// The contract suite proves it.
const floodRounds = 150

// floodOnce causes two events, one of them large enough to fill gRPC's buffers.
func floodOnce(ctx context.Context, pods *realnode.Pods, pod *realnode.Pod) error {
	id, err := pods.CreateContainer(ctx, pod, realnode.ContainerSpec{
		Name:        "flood",
		Annotations: map[string]string{"ballast": strings.Repeat("x", 256<<10)},
	})
	if err != nil {
		return err
	}
	return pods.RemoveContainer(ctx, id)
}
