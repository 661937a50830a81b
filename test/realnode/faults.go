package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Wedge makes "runc update" wait for one container, whoever asks for it.
type Wedge struct{ flag string }

// WedgeUpdates makes every "runc update" of a container wait until
// [Wedge.Release]. While one waits, containerd holds that container's lock.
func (n *Node) WedgeUpdates(containerID string) (*Wedge, error) {
	w := &Wedge{flag: n.path("hold", containerID)}
	return w, os.WriteFile(w.flag, nil, 0o600)
}

// SlowUpdates makes every "runc update" of a container take that much longer.
func (n *Node) SlowUpdates(containerID string, delay time.Duration) error {
	return os.WriteFile(n.path("hold", containerID+".delay"), fmt.Append(nil, delay.Seconds()), 0o600)
}

// Reached waits until an update has begun to wait since the last call.
func (w *Wedge) Reached(ctx context.Context) error {
	if err := poll(ctx, func(context.Context) error { return os.Remove(w.flag + ".waiting") }); err != nil {
		return fmt.Errorf("runc update was not reached: %w", err)
	}
	return nil
}

// Release lets the container's updates go on.
func (w *Wedge) Release() error { return os.Remove(w.flag) }

// HoldUpdate resizes a running container and holds the "runc update" behind it.
// It returns once the update waits. Until release, containerd holds that
// container's lock: its status and every ListContainers block, and the event
// stream is silent. Release returns the result of the resize.
func (n *Node) HoldUpdate(ctx context.Context, containerID string) (release func() error, err error) {
	wedge, err := n.WedgeUpdates(containerID)
	if err != nil {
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
		if err := wedge.Release(); err != nil {
			return err
		}
		return <-resized
	})
	if err := wedge.Reached(waiting); err != nil {
		return nil, errors.Join(err, release())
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
