package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
	"github.com/plegkit/plegkit/updateguard"
)

const resizeTimeout = 2 * time.Minute

// resizer resizes containers as a kubelet does, through the update guard.
type resizer struct {
	node         node
	guard        *updateguard.Guard
	conn         *grpc.ClientConn
	longestWedge time.Duration

	resizes atomic.Int64
}

func newResizer(n node, longestWedge time.Duration) (*resizer, error) {
	// Most wedges outlast the allowance, and no pause outlasts the wait for a quiet node.
	guard, err := updateguard.New(updateguard.Options{Allowance: max(longestWedge/8, 100*time.Millisecond), Budget: 0.5})
	if err != nil {
		return nil, err
	}
	conn, err := realnode.Connect(n.endpoint(), grpc.WithUnaryInterceptor(guard.Intercept))
	return &resizer{node: n, guard: guard, conn: conn, longestWedge: longestWedge}, err
}

func (r *resizer) close() error { return r.conn.Close() }

// resize takes one running container. Every fourth resize is wedged for a while.
func (r *resizer) resize(ctx context.Context, random *rand.Rand, cache pleg.Cache) error {
	pauseUpTo(ctx, random, r.longestWedge/2)
	var running []string
	for _, pod := range cache.List() {
		for _, container := range pod.Containers {
			if container.State == pleg.StateRunning {
				running = append(running, container.ID)
			}
		}
	}
	if len(running) == 0 || ctx.Err() != nil {
		return nil
	}
	id, released := pick(random, running), make(chan error, 1)
	if r.resizes.Add(1)%4 != 0 {
		close(released)
	} else {
		release, err := r.node.wedgeUpdates(id)
		if err != nil {
			return fmt.Errorf("wedge the updates of %s: %w", id, err)
		}
		time.AfterFunc(time.Duration(random.Int64N(int64(r.longestWedge))), func() { released <- release() })
	}
	// A cut stays a problem until a retry ends it, so the end of the storm does not stop this.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resizeTimeout)
	defer cancel()
	// Faults and removals make it fail, which the oracle does not mind.
	_, _ = runtimeapi.NewRuntimeServiceClient(r.conn).UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
	})
	return <-released
}
