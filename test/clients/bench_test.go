package clients_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

const kubeletsLimit = 16 << 20

// The service is a kubelet's own client, which criservice wraps. The fake's time is included.
func BenchmarkListContainers(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		node := fake.New(fake.Options{})
		node.AddPods(pods, 2)
		conn, err := grpc.NewClient(clitest.Serve(b, node), grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(kubeletsLimit)))
		require.NoError(b, err)
		b.Cleanup(func() { assert.NoError(b, conn.Close()) })
		service := remoteService{runtimeapi.NewRuntimeServiceClient(conn)}
		wrapped, err := criservice.New(service)
		require.NoError(b, err)
		own, err := cri.New(conn, cri.Options{})
		require.NoError(b, err)

		list := func(name string, list func() ([]*runtimeapi.Container, error)) {
			b.Run("client="+name, func(b *testing.B) {
				for b.Loop() {
					containers, err := list()
					require.NoError(b, err)
					require.Len(b, containers, 2*pods)
				}
			})
		}
		list("service", func() ([]*runtimeapi.Container, error) { return service.ListContainers(b.Context(), nil) })
		list("criservice", func() ([]*runtimeapi.Container, error) { return wrapped.ListContainers(b.Context(), nil) })
		list("cri", func() ([]*runtimeapi.Container, error) { return own.ListContainers(b.Context(), nil) })
	})
}
