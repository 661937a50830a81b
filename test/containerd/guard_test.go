package containerd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
	"github.com/plegkit/plegkit/updateguard"
)

func TestTheUpdateGuardEndsTheStallForAnyClient(t *testing.T) { on24And17(t, updateGuardEndsTheStall) }

func updateGuardEndsTheStall(t *testing.T, options realnode.Options) {
	t.Parallel()
	node := realnode.ForTest(t, options)
	guard, err := updateguard.New(updateguard.Options{Budget: 0.5})
	require.NoError(t, err)
	conn, err := realnode.Connect(node.Endpoint(), grpc.WithChainUnaryInterceptor(guard.Intercept))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	guarded := subject{Pods: realnode.NewPods(conn)}
	id := runContainer(t, guarded.Pods, runPod(t, guarded.Pods, "wedged"), "app")
	wedge, err := node.WedgeUpdates(id)
	require.NoError(t, err)
	resize := func() error {
		_, err := guarded.Runtime.UpdateContainerResources(t.Context(), &runtimeapi.UpdateContainerResourcesRequest{
			ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
		})
		return err
	}

	require.ErrorIs(t, resize(), updateguard.ErrCut)
	require.ErrorContains(t, resize(), "not sent")
	runContainer(t, guarded.Pods, runPod(t, guarded.Pods, "new"), "app")

	require.NoError(t, wedge.Release())
	require.Eventually(t, func() bool { return resize() == nil }, patience, time.Second)
	assert.EqualValues(t, 512, guarded.containerStatus(t, id).GetResources().GetLinux().GetCpuShares())
}
