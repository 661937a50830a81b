package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/test/realnode"
)

const (
	parallelCalls = 8
	eventTimeout  = time.Minute
)

// Containerd is a real node. Its pods are slow to start, so all trials share it.
type Containerd struct {
	node    *realnode.Node
	version string
	pods    []*Pod
	real    map[*Pod]*realPod
	cancel  context.CancelFunc

	mu       sync.Mutex
	raised   map[eventKey]time.Time
	received chan struct{}
}

type realPod struct {
	*realnode.Pod
	attempt uint32
}

type eventKey struct {
	eventType runtimeapi.ContainerEventType
	id        string
}

// StartContainerd starts a node with so many pods, calling started after each.
func StartContainerd(ctx context.Context, pods int, started func()) (*Containerd, error) {
	// containerd's stats collector polls every shim, which would hide the CPU that a PLEG costs it.
	node, err := realnode.Start(ctx, realnode.Options{NoStatsCollection: true})
	if err != nil {
		return nil, err
	}
	c := &Containerd{node: node, real: map[*Pod]*realPod{}, raised: map[eventKey]time.Time{}, received: make(chan struct{}, 1)}
	ctx, c.cancel = context.WithCancel(ctx)
	if err := c.prepare(ctx, pods, started); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Containerd) prepare(ctx context.Context, pods int, started func()) error {
	if err := c.node.OpenDebugSocket(ctx); err != nil {
		return err
	}
	version, err := c.node.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return err
	}
	release, _, _ := strings.Cut(version.GetRuntimeVersion(), "+")
	c.version = version.GetRuntimeName() + " " + release
	if _, err := cputime.Of(c.node.ContainerdPID()); err != nil {
		return err
	}
	// While this stream is open, containerd keeps no backlog to replay to a side.
	stream, err := c.node.Runtime.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
	if err != nil {
		return err
	}
	go c.noteEvents(stream)

	for i := range pods {
		pod := &Pod{UID: fmt.Sprintf("00000000-0000-4000-8000-%012d", i)}
		c.pods, c.real[pod] = append(c.pods, pod), &realPod{}
	}
	return inParallel(ctx, c.pods, func(ctx context.Context, pod *Pod) error {
		if err := c.runPod(ctx, pod); err != nil {
			return err
		}
		started()
		return nil
	})
}

func (c *Containerd) runPod(ctx context.Context, pod *Pod) error {
	sandbox, err := c.node.RunPod(ctx, realnode.PodSpec{Name: "pod-" + pod.UID[len(pod.UID)-4:], UID: pod.UID})
	if err != nil {
		return err
	}
	c.real[pod].Pod, pod.SandboxID = sandbox, sandbox.SandboxID
	if err := c.runFirstContainer(ctx, pod); err != nil {
		return err
	}
	pod.Containers[1], err = c.node.RunContainer(ctx, sandbox, realnode.ContainerSpec{Name: "app-2"})
	return err
}

func (c *Containerd) runFirstContainer(ctx context.Context, pod *Pod) (err error) {
	state := c.real[pod]
	pod.Containers[0], err = c.node.RunContainer(ctx, state.Pod, realnode.ContainerSpec{Name: "app", Attempt: state.attempt})
	state.attempt++
	return err
}

func (c *Containerd) noteEvents(stream runtimeapi.RuntimeService_GetContainerEventsClient) {
	for {
		event, err := stream.Recv()
		if err != nil {
			return // Whoever waits for an event reports it missing.
		}
		c.mu.Lock()
		c.raised[eventKey{event.GetContainerEventType(), event.GetContainerId()}] = time.Unix(0, event.GetCreatedAt())
		c.mu.Unlock()
		select {
		case c.received <- struct{}{}:
		default:
		}
	}
}

// change waits for an event, and dates the change by containerd's stamp on it.
func (c *Containerd) change(ctx context.Context, eventType runtimeapi.ContainerEventType, id string) (Change, error) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	for {
		c.mu.Lock()
		at, raised := c.raised[eventKey{eventType, id}]
		c.mu.Unlock()
		if raised {
			return Change{ID: id, At: at}, nil
		}
		select {
		case <-c.received:
		case <-ctx.Done():
			return Change{}, fmt.Errorf("wait for containerd's %v of %s: %w", eventType, id, ctx.Err())
		}
	}
}

// Version is containerd's name and version.
func (c *Containerd) Version() string { return c.version }

// Close removes the node with all its pods.
func (c *Containerd) Close() error {
	c.cancel()
	return c.node.Close()
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
