package node

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/test/realnode"
)

// Route is how a trial's side reaches containerd.
type Route int

// The routes. Only through a proxy can a call be delayed or hang.
const (
	Direct Route = iota
	Proxy
	// StreamlessProxy refuses the event stream.
	StreamlessProxy
)

// A lease is one trial's use of the real node, which it leaves as it found it.
type lease struct {
	containerd *Containerd
	proxy      *realnode.Proxy
	// exited holds each changed pod's exited container.
	exited      map[*Pod]string
	releaseLock func() error
}

// Lease returns the node for one trial.
func (c *Containerd) Lease(route Route) (Node, error) {
	l := &lease{containerd: c, exited: map[*Pod]string{}}
	newProxy := realnode.NewProxy
	switch route {
	case Direct:
		return l, nil
	case StreamlessProxy:
		newProxy = realnode.NewStreamlessProxy
	case Proxy:
	}
	dir, err := os.MkdirTemp(c.node.Dir(), "proxy")
	if err != nil {
		return nil, err
	}
	l.proxy, err = newProxy(filepath.Join(dir, "cri.sock"), c.node.Endpoint())
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *lease) Endpoint() string {
	if l.proxy != nil {
		return l.proxy.Endpoint()
	}
	return l.containerd.node.Endpoint()
}

func (l *lease) Pods() []*Pod { return l.containerd.pods }

func (l *lease) StartClient(cmd *exec.Cmd) error { return l.containerd.node.StartWithPIDs(cmd) }

// Kill dates the death from just before the signal.
func (l *lease) Kill(_ context.Context, pod *Pod) (Change, error) {
	id := pod.Containers[0]
	process, err := l.containerd.node.ContainerProcess(id)
	if err != nil {
		return Change{}, err
	}
	l.exited[pod] = id
	now := time.Now()
	return Change{ID: id, At: now, Died: now}, errors.Join(process.Kill(), process.Release())
}

func (l *lease) Exit(ctx context.Context, pod *Pod) (Change, error) {
	death, err := l.Kill(ctx, pod)
	if err != nil {
		return Change{}, err
	}
	change, err := l.containerd.change(ctx, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT, death.ID)
	change.Died = death.Died
	return change, err
}

func (l *lease) Restart(ctx context.Context, pod *Pod) (Change, error) {
	if err := l.containerd.runFirstContainer(ctx, pod); err != nil {
		return Change{}, err
	}
	return l.containerd.change(ctx, runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT, pod.Containers[0])
}

func (l *lease) DelayStatuses(delay time.Duration) { l.proxy.DelayStatus(delay) }

func (l *lease) Hang(containerID string) { l.proxy.HoldStatus(containerID) }

func (l *lease) HoldLock(ctx context.Context, containerID string) (err error) {
	l.releaseLock, err = l.containerd.node.HoldUpdate(ctx, containerID)
	return err
}

func (l *lease) CollectGarbage(ctx context.Context) error {
	return l.containerd.node.CollectGarbage(ctx)
}

func (l *lease) CPU() time.Duration {
	used, _ := cputime.Of(l.containerd.node.ContainerdPID()) // If containerd has died, the trial fails anyway.
	return used
}

func (l *lease) Close(ctx context.Context) error {
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.releaseLock != nil {
		if err := l.releaseLock(); err != nil {
			return err
		}
	}
	return inParallel(ctx, slices.Collect(maps.Keys(l.exited)), func(ctx context.Context, pod *Pod) error {
		if err := l.containerd.node.RemoveContainer(ctx, l.exited[pod]); err != nil {
			return err
		}
		if pod.Containers[0] != l.exited[pod] {
			return nil
		}
		return l.containerd.runFirstContainer(ctx, pod)
	})
}
