package bench_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// A watcher is a running generator with one subscription.
type watcher struct {
	pleg.Generator
	events <-chan pleg.Event
	stop   func()
}

// watch returns once the runtime's pods have all been reported.
func watch(b *testing.B, runtime pleg.Runtime, options pleg.Options, pods int) watcher {
	generator, err := relist.New(runtime, options)
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	w := watcher{Generator: generator, events: generator.Subscribe(ctx), stop: func() { cancel(); running.Wait() }}
	running.Go(func() { assert.NoError(b, generator.Run(ctx)) })
	b.Cleanup(w.stop)
	receive(b, w.events, pods*statusesPerPod)
	return w
}

func receive(b *testing.B, events <-chan pleg.Event, count int) {
	for range count {
		if _, open := <-events; !open {
			b.Error("the subscription closed early")
			return
		}
	}
}

// frozen repeats a runtime's answers at no cost. It ignores filters, as a
// runtime may.
type frozen struct {
	sandboxes         []*runtimeapi.PodSandbox
	containers        []*runtimeapi.Container
	sandboxStatuses   map[string]*runtimeapi.PodSandboxStatus
	containerStatuses map[string]*runtimeapi.ContainerStatus
}

// freeze lists the node and inspects all of it, one call at a time.
func freeze(b *testing.B, runtime pleg.Runtime) *frozen {
	f := &frozen{sandboxStatuses: map[string]*runtimeapi.PodSandboxStatus{}, containerStatuses: map[string]*runtimeapi.ContainerStatus{}}
	var err error
	f.sandboxes, err = runtime.ListPodSandbox(b.Context(), nil)
	require.NoError(b, err)
	f.containers, err = runtime.ListContainers(b.Context(), nil)
	require.NoError(b, err)
	for _, sandbox := range f.sandboxes {
		f.sandboxStatuses[sandbox.GetId()], err = runtime.PodSandboxStatus(b.Context(), sandbox.GetId())
		require.NoError(b, err)
	}
	for _, container := range f.containers {
		f.containerStatuses[container.GetId()], err = runtime.ContainerStatus(b.Context(), container.GetId())
		require.NoError(b, err)
	}
	return f
}

func (f *frozen) ListPodSandbox(context.Context, *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return f.sandboxes, nil
}

func (f *frozen) ListContainers(context.Context, *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return f.containers, nil
}

func (f *frozen) PodSandboxStatus(_ context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	return f.sandboxStatuses[id], nil
}

func (f *frozen) ContainerStatus(_ context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	return f.containerStatuses[id], nil
}

// nodeVariable turns the test binary into a fake runtime with that many pods.
const nodeVariable = "PLEGBENCH_NODE_PODS"

// serveNode prints its endpoint, and serves until stdin closes.
func serveNode(pods string) error {
	count, err := strconv.Atoi(pods)
	if err != nil {
		return err
	}
	served, err := node.NewFake(count)
	if err != nil {
		return err
	}
	fmt.Println(served.Endpoint())
	_, _ = io.Copy(io.Discard, os.Stdin)
	return served.Close(context.Background())
}

func dialNodeProcess(b *testing.B, pods int) *cri.Client {
	executable, err := os.Executable()
	require.NoError(b, err)
	cmd := exec.CommandContext(context.WithoutCancel(b.Context()), executable)
	cmd.Env, cmd.Stderr = append(os.Environ(), nodeVariable+"="+strconv.Itoa(pods)), os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(b, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() {
		assert.NoError(b, stdin.Close())
		assert.NoError(b, cmd.Wait())
	})

	endpoint, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(b, err)
	client, err := cri.Dial(strings.TrimSpace(endpoint))
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, client.Close()) })
	return client
}
