package node

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/test/realnode"
)

// A lease is one trial's use of the real node, which it leaves as it found it.
type lease struct {
	containerd *Containerd
	proxy      *realnode.Proxy
	// exited holds each changed pod's exited container.
	exited map[*Pod]string
}

// Lease returns the node for one trial. Only one with faults, which goes
// through a proxy, can delay or hang a call.
func (c *Containerd) Lease(faults bool) (Node, error) {
	l := &lease{containerd: c, exited: map[*Pod]string{}}
	if !faults {
		return l, nil
	}
	dir, err := os.MkdirTemp(c.node.Dir(), "proxy")
	if err != nil {
		return nil, err
	}
	if l.proxy, err = realnode.NewProxy(filepath.Join(dir, "cri.sock"), c.node.Endpoint()); err != nil {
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

func (l *lease) Exit(ctx context.Context, pod *Pod) (Change, error) {
	id := pod.Containers[0]
	l.exited[pod] = id
	if err := l.containerd.node.KillContainer(ctx, id); err != nil {
		return Change{}, err
	}
	return l.containerd.change(ctx, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT, id)
}

func (l *lease) Restart(ctx context.Context, pod *Pod) (Change, error) {
	if err := l.containerd.runFirstContainer(ctx, pod); err != nil {
		return Change{}, err
	}
	return l.containerd.change(ctx, runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT, pod.Containers[0])
}

func (l *lease) DelayStatuses(delay time.Duration) { l.proxy.DelayStatus(delay) }

func (l *lease) Hang(containerID string) { l.proxy.HoldStatus(containerID) }

func (l *lease) CPU() time.Duration {
	used, _ := cputime.Of(l.containerd.node.ContainerdPID()) // If containerd has died, the trial fails anyway.
	return used
}

func (l *lease) Close(ctx context.Context) error {
	if l.proxy != nil {
		l.proxy.Close()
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
