package containerd

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
	"github.com/plegkit/plegkit/updateguard"
)

const (
	firstLimit  = 256 << 20
	shrunkLimit = 64 << 20
)

// guardedNode has one container, and a client whose guard cuts after a second.
type guardedNode struct {
	*realnode.Node
	guarded subject
	id      string
}

func startGuardedNode(t *testing.T, options realnode.Options) guardedNode {
	node := realnode.ForTest(t, options)
	guard, err := updateguard.New(updateguard.Options{Allowance: time.Second, Budget: 0.5})
	require.NoError(t, err)
	conn, err := realnode.Connect(node.Endpoint(), grpc.WithChainUnaryInterceptor(guard.Intercept))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	id, err := node.RunContainer(t.Context(), runPod(t, node.Pods, "wedged"), realnode.ContainerSpec{
		Name: "app", Resources: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: firstLimit},
	})
	require.NoError(t, err)
	return guardedNode{Node: node, guarded: subject{Pods: realnode.NewPods(conn)}, id: id}
}

func (n guardedNode) shrink(ctx context.Context) error {
	_, err := n.guarded.Runtime.UpdateContainerResources(ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: n.id, Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: shrunkLimit},
	})
	return err
}

// limits returns containerd's memory limit and the kernel's.
func (n guardedNode) limits(t *testing.T) [2]int64 {
	kernel, err := n.MemoryLimit(n.id)
	require.NoError(t, err)
	return [2]int64{n.guarded.containerStatus(t, n.id).GetResources().GetLinux().GetMemoryLimitInBytes(), kernel}
}

func TestTheUpdateGuardHoldsTheCallerAndNotTheNode(t *testing.T) {
	onEachRelease(t, func(t *testing.T, options realnode.Options) {
		t.Parallel()
		n := startGuardedNode(t, options)
		wedge, err := n.WedgeUpdates(n.id)
		require.NoError(t, err)
		var held sync.WaitGroup
		held.Go(func() { assert.NoError(t, n.shrink(t.Context())) })
		require.NoError(t, wedge.Reached(t.Context()))
		held.Go(func() {
			_, err := n.guarded.Runtime.ExecSync(t.Context(), &runtimeapi.ExecSyncRequest{ContainerId: n.id, Cmd: []string{"true"}, Timeout: 30})
			assert.NoError(t, err)
		})

		runContainer(t, n.Pods, runPod(t, n.Pods, "new"), "app")
		// By the end of this one, an exec that was not held would have failed too.
		unheld, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err = n.Runtime.ExecSync(unheld, &runtimeapi.ExecSyncRequest{ContainerId: n.id, Cmd: []string{"true"}})
		require.Error(t, err, "the shim must still be busy")

		require.NoError(t, wedge.Release())
		held.Wait()
		assert.Equal(t, [2]int64{shrunkLimit, shrunkLimit}, n.limits(t))
	})
}

func TestTheUpdateGuardRepairsWhatAnAbandonedRuncApplied(t *testing.T) {
	onEachRelease(t, func(t *testing.T, options realnode.Options) {
		t.Parallel()
		n := startGuardedNode(t, options)
		wedge, err := n.WedgeUpdates(n.id)
		require.NoError(t, err)
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		failed := make(chan error, 1)
		go func() { failed <- n.shrink(ctx) }()
		require.NoError(t, wedge.Reached(t.Context()))
		require.Equal(t, [2]int64{firstLimit, firstLimit}, n.limits(t), "the status answers once the update is cut")
		giveUp()
		require.ErrorIs(t, <-failed, context.Canceled)

		require.NoError(t, wedge.Release())
		for _, kernel := range []int64{shrunkLimit, firstLimit} {
			require.Eventually(t, func() bool {
				limit, err := n.MemoryLimit(n.id)
				return err == nil && limit == kernel
			}, patience, 20*time.Millisecond, "waiting for the kernel's limit to be %d", kernel)
		}
		assert.Equal(t, [2]int64{firstLimit, firstLimit}, n.limits(t))
	})
}
