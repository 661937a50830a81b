package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// HoldUpdate resizes a running container and holds the "runc update" behind it.
// It returns once the update waits. Until release, containerd holds that
// container's lock: its status and every ListContainers block, and the event
// stream is silent. Release returns the result of the resize.
func (n *Node) HoldUpdate(ctx context.Context, containerID string) (release func() error, err error) {
	flag := n.path("hold", containerID)
	if err := os.WriteFile(flag, nil, 0o600); err != nil {
		return nil, err
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	resized := make(chan error, 1)
	go func() {
		defer stopWaiting()
		// containerd lets go of the lock when the caller gives up.
		_, err := n.Runtime.UpdateContainerResources(context.WithoutCancel(ctx), &runtimeapi.UpdateContainerResourcesRequest{
			ContainerId: containerID,
			Linux:       &runtimeapi.LinuxContainerResources{CpuShares: 512},
		})
		resized <- describe(err, "resize container", containerID)
	}()
	release = sync.OnceValue(func() error {
		if err := os.Remove(flag); err != nil {
			return err
		}
		return <-resized
	})
	if err := poll(waiting, func(context.Context) error { return os.Remove(flag + ".waiting") }); err != nil {
		return nil, errors.Join(fmt.Errorf("runc update was not reached: %w", err), release())
	}
	return release, nil
}

// Exitable is a running container that can be made to exit by itself.
type Exitable struct {
	ID   string
	fifo string
}

// RunExitable creates and starts a container that waits for [Exitable.Exit].
func (n *Node) RunExitable(ctx context.Context, pod *Pod, name string) (*Exitable, error) {
	fifo := n.path("hold", pod.SandboxID+"-"+name)
	if err := makeFIFO(fifo); err != nil {
		return nil, err
	}
	id, err := n.RunContainer(ctx, pod, ContainerSpec{
		Name:    name,
		Command: []string{"sh", "-c", `read code </exit; exit "$code"`},
		Mounts:  []*runtimeapi.Mount{{HostPath: fifo, ContainerPath: "/exit"}},
	})
	if err != nil {
		return nil, err
	}
	return &Exitable{ID: id, fifo: fifo}, nil
}

// Exit tells the container to exit with a code. It makes no call to containerd,
// and so works while that is down or stuck.
func (e *Exitable) Exit(ctx context.Context, code int) error {
	return poll(ctx, func(context.Context) error {
		// This fails until the container has opened its end.
		fifo, err := os.OpenFile(e.fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(fifo, code)
		return errors.Join(err, fifo.Close())
	})
}
