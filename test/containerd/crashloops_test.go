package containerd

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// crashLoops is pods in which containers crash, side by side.
type crashLoops struct {
	t    *testing.T
	node *realnode.Node
	pods []*realnode.Pod
}

func newCrashLoops(t *testing.T, node *realnode.Node, pods int) crashLoops {
	loops := crashLoops{t: t, node: node}
	for n := range pods {
		pod, err := node.RunPod(patient(t), realnode.PodSpec{Name: fmt.Sprint("loop-", n), HostNetwork: true})
		require.NoError(t, err)
		loops.pods = append(loops.pods, pod)
	}
	return loops
}

// crash runs a container "crash-N" that exits with N, for each N from first to last, and
// returns the codes by id. After each start it calls then, with the pod's container before it.
func (l crashLoops) crash(first, last int, then func(ctx context.Context, previous, id string) error) map[string]int32 {
	var mu sync.Mutex
	var loops sync.WaitGroup
	codes := map[string]int32{}
	for offset, pod := range l.pods {
		loops.Go(func() {
			previous := ""
			for code := first + offset; code <= last; code += len(l.pods) {
				ctx := patient(l.t)
				spec := realnode.ContainerSpec{Name: fmt.Sprint("crash-", code), Command: []string{"sh", "-c", fmt.Sprint("exit ", code)}}
				id, err := l.node.RunContainer(ctx, pod, spec)
				if !assert.NoError(l.t, err) || !assert.NoError(l.t, then(ctx, previous, id)) {
					return
				}
				mu.Lock()
				codes[id], previous = int32(code), id
				mu.Unlock()
			}
		})
	}
	loops.Wait()
	return codes
}

func (l crashLoops) awaitExit(ctx context.Context, id string) error {
	return spinUntil(ctx, func() bool {
		reply, _ := l.node.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
		return reply.GetStatus().GetState() == exited
	})
}

// spinUntil polls far more often than a tick, so that what follows comes at once.
func spinUntil(ctx context.Context, condition func() bool) error {
	for !condition() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}
