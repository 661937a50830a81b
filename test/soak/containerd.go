package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/test/realnode"
)

// containerdNode is a real containerd that is killed at random moments, in the
// middle of changes too. It makes about one change a second.
type containerdNode struct {
	node   *realnode.Node
	kernel pleg.ProcessWatcher
	// Only change uses these.
	pods  []*realnode.Pod // nil where a pod could not be made
	names int

	// down is locked while containerd is down, so that no change begins then.
	down sync.Mutex

	mu sync.Mutex
	// exitables, one a pod at most, can exit while containerd is down.
	exitables []*realnode.Exitable
}

func startContainerdNode(ctx context.Context, pods int) (node, error) {
	kernel, err := procwatch.New(procwatch.Options{})
	if err != nil {
		return nil, err
	}
	started, err := realnode.Start(ctx, realnode.Options{})
	if err != nil {
		return nil, err
	}
	n := &containerdNode{node: started, kernel: kernel, pods: make([]*realnode.Pod, pods), exitables: make([]*realnode.Exitable, pods)}
	for slot := range pods {
		if err := n.replacePod(ctx, slot); err != nil {
			return nil, errors.Join(err, n.close())
		}
	}
	return n, nil
}

func (n *containerdNode) endpoint() string      { return n.node.Endpoint() }
func (n *containerdNode) concurrentFaults() int { return 1 }
func (n *containerdNode) close() error          { return n.node.Close() }

func (n *containerdNode) processWatcher() pleg.ProcessWatcher {
	return realnode.FromOutside{ProcessWatcher: n.kernel}
}

func (n *containerdNode) wedgeUpdates(containerID string) (release func() error, err error) {
	wedge, err := n.node.WedgeUpdates(containerID)
	return wedge.Release, err
}

func (n *containerdNode) change(ctx context.Context, random *rand.Rand) error {
	defer pauseUpTo(ctx, random, time.Second)
	n.down.Lock()
	slot := random.IntN(len(n.pods))
	n.down.Unlock()
	// The end of the storm must not leave containerd working on a cancelled call.
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	pod, action := n.pods[slot], random.IntN(8)
	switch {
	case pod == nil || action < 3:
		return n.replacePod(callCtx, slot)
	case action == 3:
		return n.node.StopPod(callCtx, pod)
	case action == 4:
		return n.exit(callCtx, slot, random.IntN(100))
	default:
		return n.restartContainer(callCtx, pod)
	}
}

// replacePod also removes the sandboxes that interrupted changes left behind.
func (n *containerdNode) replacePod(ctx context.Context, slot int) error {
	n.pods[slot] = nil
	n.swapExitable(slot, nil)
	listed, err := n.node.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	var removals error
	for _, sandbox := range listed.Items {
		if !slices.ContainsFunc(n.pods, func(p *realnode.Pod) bool { return p != nil && p.SandboxID == sandbox.Id }) {
			removals = errors.Join(removals, n.node.RemovePod(ctx, &realnode.Pod{SandboxID: sandbox.Id}))
		}
	}
	return errors.Join(removals, n.runPod(ctx, slot))
}

func (n *containerdNode) runPod(ctx context.Context, slot int) error {
	pod, err := n.node.RunPod(ctx, realnode.PodSpec{Name: n.newName("pod")})
	if err != nil {
		return err
	}
	n.pods[slot] = pod
	exitable, err := n.node.RunExitable(ctx, pod, n.newName("job"))
	if err != nil {
		return err
	}
	n.swapExitable(slot, exitable)
	_, err = n.node.RunContainer(ctx, pod, realnode.ContainerSpec{Name: n.newName("app")})
	return err
}

func (n *containerdNode) restartContainer(ctx context.Context, pod *realnode.Pod) error {
	filter := &runtimeapi.ContainerFilter{PodSandboxId: pod.SandboxID}
	listed, err := n.node.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	if err != nil {
		return err
	}
	if len(listed.Containers) > 1 {
		if err := n.node.RemoveContainer(ctx, listed.Containers[0].Id); err != nil {
			return err
		}
	}
	_, err = n.node.RunContainer(ctx, pod, realnode.ContainerSpec{Name: n.newName("app")})
	return err
}

func (n *containerdNode) newName(kind string) string {
	n.names++
	return fmt.Sprintf("%s-%d", kind, n.names)
}

func (n *containerdNode) swapExitable(slot int, next *realnode.Exitable) (previous *realnode.Exitable) {
	n.mu.Lock()
	defer n.mu.Unlock()
	previous, n.exitables[slot] = n.exitables[slot], next
	return previous
}

func (n *containerdNode) exit(ctx context.Context, slot, code int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if exitable := n.swapExitable(slot, nil); exitable != nil {
		return exitable.Exit(ctx, code)
	}
	return errors.New("the pod's job has ended already")
}

func (n *containerdNode) disturb(ctx context.Context, random *rand.Rand, hold func()) error {
	n.down.Lock()
	defer n.down.Unlock()
	n.node.KillContainerd()
	// If that job still runs, this is an exit that the stream never reports.
	_ = n.exit(ctx, random.IntN(len(n.exitables)), random.IntN(100))
	hold()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if err := n.node.StartContainerd(ctx); err != nil {
		return fmt.Errorf("restart containerd: %w", err)
	}
	return nil
}
